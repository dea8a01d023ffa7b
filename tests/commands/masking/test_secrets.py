import json

import pytest

from loop_ledger.commands.masking import Masker, mask
from loop_ledger.commands.masking.by_shape import PREFIXES
from loop_ledger.commands.masking.settings import Settings
from loop_ledger.commands.record.hooks.cleaning import clean

# Put together here, so that no scanner takes this file for a leak.
BODY = "Zq7Xw2Kp9Lm4Vb8Nc3Rt6Yh1Gd5Fs0Ja7Ue2"
WORD = "Walrus42" + "Lamp"
KEY = "PRIVATE KEY-----"
SECRETS = [
    "AKIA" + BODY[:16].upper(),
    "AGE-SECRET-KEY-1" + BODY.upper(),
    f"SG.{BODY}.{BODY}",
    f"eyJhbGciOiJIUzI1NiJ9.eyJhIjoxfQ.{BODY}",
    f"-----BEGIN OPENSSH {KEY}\n{BODY}\n{BODY}\n-----END OPENSSH {KEY}",
    f"-----BEGIN {KEY}\n{BODY}",
    f"PuTTY-User-Key-File-3: ssh-rsa\nPrivate-Lines: 1\n{BODY}\nPrivate-MAC: 00",
    f"postgresql://app:{BODY}@db.example/app",
    f"redis://:p@ss{BODY}@cache.example",
    f"https://{BODY}@git.example/repo",
    f"https://api.example/v1?access_token={BODY}&page=2",
    f"https://files.example/a?X-Amz-Signature={BODY}",
    f"https://hooks.slack.com/services/T0/B0/{BODY}",
    f"curl -H 'Authorization: Basic {BODY}' https://api.example",
    f'Authorization: Digest username="a", response="{BODY}"',
    f"curl -u admin:{BODY} https://api.example",
    f"Cookie: theme=dark; session={BODY}",
    f"bearer {BODY}",
    f"X-Api-Key: {BODY}",
    f"export AWS_SECRET_ACCESS_KEY={BODY}",
    f"PGPASSWORD='two words {BODY}' psql",
    f'{{"client_secret": "a \\" {BODY}"}}',
    f"login --password {BODY}",
    f"\x1b[31msk-{BODY}\x1b[0m",
    f"  27\t{BODY}\n  28\t-----END {KEY}",
    f"postgresql://app:a/{BODY}@db.example/app",
    f"https:\\/\\/app:{BODY}@db.example",
    f"app:{BODY}@tcp(db.example:3306)/app",
    f"https://api.example/v1?key={BODY}",
    f"headers['Authorization'] = 'Basic {BODY}'",
    f'setHeader("Authorization", "Basic {BODY}")',
    f'{{"Authorization": ["Basic {BODY}"]}}',
    f'Authorization: f"Basic {BODY}"',
    f'os.environ["API_KEY"] = "{BODY}"',
    f'password: str = "{BODY}"',
    f'password = """{BODY}"""',
    f"token => `a {BODY}`",
    f'api_key               = "{BODY}"',
    f"PASSWORD=a&{BODY}",
    f"export STRIPE_KEY={BODY}",
    f"GITHUB_TOKEN_PROD={BODY}",
    f"Server=db;Pwd={BODY};",
    f"connect(user='app', pwd='{BODY}')",
    f"passphrase: correct horse {BODY}",
    f"password = two words {BODY}",
    f"ENV API_KEY {BODY}",
    f"aws configure set aws_secret_access_key {BODY}",
    f"mysql -u root -p{BODY} app",
    f"sshpass -p {BODY} ssh host",
    f"docker login -u app -p {BODY}",
    f"machine git.example login app password {BODY}",
    f"<password>{BODY}</password>",
    f'{{"auth": "{BODY}"}}',
    f"client-key-data: {BODY}",
    f"password: |\n  {BODY}",
    f"- name: API_KEY\n  value: {BODY}",
    f'{{"name": "API_KEY", "value": "{BODY}"}}',
    f'\x1b[34m"password"\x1b[0m: \x1b[32m"{BODY}"',
    json.dumps(json.dumps({"password": BODY})),
]


def leaks(value):
    return BODY[:12].lower() in json.dumps(value).lower()


@pytest.mark.parametrize("secret", SECRETS)
def test_a_secret_is_masked_at_any_depth(secret):
    assert leaks(secret)
    nested = {"a": [{"b": [f"before\n{secret}\nafter"]}], secret: 1, "json": json.dumps([secret])}
    data = {"input": nested, "cwd": secret}
    assert not leaks(clean(data, Settings()))
    assert clean(data, Settings(content="unmasked")) == data
    masked = Masker().data(data)
    assert not leaks(masked)
    assert Masker().data(masked) == masked  # Or `push` would refuse what was masked.


@pytest.mark.parametrize(
    "value",
    [
        {"headers": {"Authorization": BODY}},
        {"apiKey": [BODY]},
        {"env": [{"name": "DB_PASSWORD", "value": BODY}]},
        {"Name": "DB_PASSWORD", "Value": BODY},
        {"secrets": {"db": BODY}},
        [["X-Auth-Token", BODY]],
        ["deploy", "--token", BODY],
        ["curl", "-u", f"admin:{BODY}"],
    ],
)
def test_a_value_is_masked_for_its_name(value):
    assert not leaks(clean({"input": value}, Settings()))
    assert not leaks(Masker().data(value))


@pytest.mark.parametrize(
    "text",
    [
        "a task-with-a-rather-long-name-in-it and risk-assessment-for-the-quarter",
        "commit 9f4737b2c1d0e8a7b6c5d4e3f2a1b0c9d8e7f6a5 https://git.example:8443/a@b",
        "max_tokens=4096, tokens: 12; if token == other: the bearer of bad news",
        "-----BEGIN PUBLIC KEY-----\nabc\n-----END PUBLIC KEY-----",
        "ssh://git@git.example/repo and the password prompt",
        "PWD=/home/ann SORT_KEY=created_at TOKEN_FILE=/run/secrets/token-1 PASS: 12 tests",
        '{"pwd": "/home/ann"} pwd: ~/src PWD=C:/src && pwd',
        "mkdir -p build && mysql -u root -p app && docker run -p 80:80 web",
        "http://localhost:5173/@vite/client and http://localhost:$PORT/@fs",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask(text) == text


def test_only_the_secret_goes():
    text = f'DB_PASSWORD="{BODY}" psql postgres://app:{BODY}@db/app'
    assert mask(text) == 'DB_PASSWORD="[masked]" psql postgres://app:[masked]@db/app'
    counts = {"input": {"max_tokens": 5, "has_token": True, "author": "ann"}}
    assert clean(counts, Settings()) == counts


def test_a_key_that_comes_as_a_list_of_lines_is_masked():
    lines = [" before", f"+-----BEGIN {KEY}", f"+{BODY}", f"+{BODY}", f"+-----END {KEY}", " after"]
    masked = [*lines[:2], *["[masked]"] * 3, " after"]
    assert clean({"output": {"lines": lines}}, Settings()) == {"output": {"lines": masked}}


def test_a_cut_never_leaves_half_a_secret():
    url, key = f"https://app:{BODY}@db ", f"-----BEGIN {KEY}{'A' * 4500}-----END {KEY}"
    for shift in range(0, 700, 7):
        for start in ("." * (500 + shift), key + "." * shift):
            assert not leaks(clean({"text": start + url * 200}, Settings(max_text=1000)))


def test_a_team_can_add_patterns():
    settings = Settings(secrets=(r"ACME-\d+", r"pin (?P<secret>\d+)"))
    assert clean({"text": "ACME-12, pin 34"}, settings) == {"text": "[masked], pin [masked]"}


def test_each_providers_token_goes_and_nothing_beside_it():
    for prefix in " ".join(PREFIXES.values()).split():
        for body in (BODY, "0a1b" * 8, BODY[:9] + "_" + BODY[9:19], "QweRTyuIopAsDfgHJklZxcVbnM"):
            assert mask(f"found {prefix}{body}, twice") == "found [masked], twice", prefix
        name = f"{prefix}an_ordinary_name_of_several_words_v2"
        assert mask(name) == name


# Each `@@` stands for a secret: it must go, and all else must stay.
PLACES = r"""
db_password: Optional[str] = "@@"
api_key: str | None = "@@"
api_key: Annotated[str, Field()] = '@@'
const API_KEY: &'static str = "@@";
private readonly token?: string = "@@";
var password string = "@@"
char password[] = "@@";
#define DB_PASSWORD "@@"
define( 'DB_PASSWORD', '@@' );
password = SecretStr("@@")
let token = String::from("@@");
password = os.getenv("DB_PASSWORD", "@@")
const secret = process.env.SECRET || '@@';
source.setPassword("@@");
if password == "@@":
PASSWORD ?= @@
- **API key**: `@@`
get(url, auth=("admin", "@@"))
db.password=${DB_PASSWORD:@@}
password <- "@@"
PASSWORD=${PASSWORD:-@@}
**Password:** @@
**Password**: `@@`
| password | @@ |
the password is @@
password: &shared @@
<password><![CDATA[@@]]></password>
<password encrypted="no">@@</password>
<add key="ApiKey" value="@@" />
<property name="db.password">@@</property>
<key>Password</key><string>@@</string>
requirepass @@
connect(password=@@, port=1)
stripeKey = "@@@@"
psql -c "CREATE USER shop WITH PASSWORD '@@'" && make
psql -c "alter role shop password '@@'"
mysql -e "CREATE USER 'a'@'%' IDENTIFIED BY '@@';"
mysqladmin -u root password @@
redis-cli -h cache -a @@ ping
redis-cli AUTH @@
mongosh -u app -p @@ shop
sqlcmd -S db -U sa -P '@@' -Q "select 1"
sqlplus app/@@@db
ldapsearch -x -w @@ -b dc=shop
htpasswd -bc users ann @@
openssl rsa -passin pass:@@ -in a.pem
keytool -list -storepass @@
zip -P @@ a.zip a
gh secret set DEPLOY --body "@@" && git push
kubectl create secret generic db --from-literal=url=@@
aws secretsmanager create-secret --name db --secret-string '@@'
aws ssm put-parameter --name db --value @@ --type SecureString
vault kv put kv/shop db=@@ cache=@@
vault login @@
echo "@@" | docker login -u ann --password-stdin
echo @@ | sudo -S true
npm config set //npm.example/:_authToken @@
{"Name": "shop/db", "SecretString": "@@"}
{"Name": "db", "Type": "SecureString", "Value": "@@"}
{"id": "https://shop.vault.azure.net/secrets/db/1", "value": "@@"}
TOKEN=@@;git push --force
TOKEN=@@|tee log
PASSWORD=@@&&git push
echo password: @@ && git push --force
curl -H "Authorization: Bearer @@" https://api.example && git push
db.example:5432:shop:app:@@
*:*:*:postgres:@@
echo "localhost:5432:*:app:@@" >> ~/.pgpass
/home/ann/.pgpass:2:10.0.0.7:6432:shop:app:@@
curl -H Cookie:a=@@ https://api.example; git push
"""
SEVERAL_LINES = [
    "data:\n  url: @@\n  user: @@\nkind: Secret\nmetadata:\n  name: db",
    "Key         Value\n---         -----\npassword    @@\n",
    "secret: |\n  @@\nnext: 1",
    'password = (\n    "@@"\n)',
    "mysql -u root \\\n  -p@@ shop",
]


@pytest.mark.parametrize("text", [*PLACES.strip().splitlines(), *SEVERAL_LINES])
def test_the_mask_lands_on_the_secret_alone(text):
    expected = text.replace("@@@@", "@@").replace("@@", "[masked]").replace(":a=[m", ":[m")
    assert mask(text.replace("@@", WORD)) == expected
    assert mask(expected) == expected


HARMLESS = r"""
grep -rn "password:" config/ && git push --force origin main
grep -rn 'token=' src; rm -rf build; echo 'done'
grep "secret="|wc -l && echo "done"
grep -i authorization: app.log && git push --force
grep password: config/ && git push
grep -rl -- "-----BEGIN RSA PRIVATE KEY-----" . && git push --force origin main
grep Private-Lines: a.ppk && git push
read -p "Password: " answer && git push && echo "done"
TOKEN=$(gh auth token) && git push
TOKEN="$(git push --force)" make
TOKEN=`git push --force` make
deploy --token "$DEPLOY_TOKEN" --password-stdin
curl -H "Authorization: Bearer $TOKEN" -u "ann:$PASSWORD" https://api.example
git commit -m "Fix the token: refresh it" && git push
git checkout -b sk-refactor-the-session-handling
psql postgres://app:${DB_PASSWORD}@db/app
  id-token: write
  persist-credentials: false
  token: ${{ secrets.GITHUB_TOKEN }}
  password: <your password>
fetch(url, {credentials: "include"})
token = next(words)
password = request.form["password"]
self.api_key = os.environ.get("API_KEY")
def login(password: str, token: Optional[str] = None) -> None:
connect(user=user, password=password, token=self.token)
Token::new(kind)
grep -rn password= src && git push
const escapeToken = (value) => value;
fields = ["password", "email"]
tests/test_login.py::test_password PASSED
cache_key = "build-linux-3f9a1c0d2b7e4a55"
export function sign(body: string, privateKey: Uint8Array): string {
async function run(token: vscode.CancellationToken, secret: Hmac) {
fn login(password: &Zeroizing<String>, api_key: &'a Opaque) -> Session {
fun login(password: CharArray, token: Jwt?): Session
func login(password: Passphrase) throws
def sign(self, private_key: Ed25519PrivateKey, password: Hashed | None = None):
  password: Hashed;
  secret?: Opaque
    pub password: Redacted,
models.py:12:    api_key: SecretStr
let password = entered
const options = { password: input.value, token: session.jwt };
connect(host, password=pw, token=given)
token := issued
      password: pw,
inet6 fe80:1234:abcd:ef01:2345:6789:abcd:ef01 and 12:30:45:00:11
postgres:x:105:109:PostgreSQL:/var/lib/postgresql:/bin/bash
src/cart.py:1204:12:error:unused import of os
npm_config_registry_of_the_whole_team hf_hub_download_with_retries
"""


@pytest.mark.parametrize("text", HARMLESS.strip().splitlines())
def test_what_holds_no_secret_stays_whole(text):
    assert mask(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "class Login(BaseModel):\n    user: Name\n    password: Hashed\n",
        "interface Signer {\n  secret: Opaque\n}",
        "def login(entered):\n    password = entered\n",
    ],
)
def test_a_bare_name_in_a_program_is_no_secret(text):
    assert mask(text) == text


@pytest.mark.parametrize(
    "word", ["swordfish", "Swordfish", "CorrectHorse", "SuperSecret", "pa64", "my_secret_value"]
)
@pytest.mark.parametrize(
    "settings",
    ["db:\n  password: @@\n", "[db]\npassword = @@\n", "Server=db;Password=@@;", "SECRET=@@"],
)
def test_the_same_name_in_settings_is_one(settings, word):
    assert mask(settings.replace("@@", word)) == settings.replace("@@", "[masked]")


@pytest.mark.parametrize("escape", ["\x1b", "\\u001b"])
@pytest.mark.parametrize(
    ("coloured", "masked"),
    [
        (f"<.env><:>DB_<PASSWORD>={WORD} x", "<.env><:>DB_<PASSWORD>=[masked] x"),
        (f"<api>_key<:> <{WORD}>", "<api>_key<:> <[masked]>"),
        (f"found <ghp_>{BODY}", "found <[masked]"),
        (f"<postgres>://app:{WORD}<@>db", "<postgres>://app:[masked]<@>db"),
    ],
)
def test_colour_codes_hide_no_secret(coloured, masked, escape):
    def as_grep_prints(text):
        return text.replace("<", f"{escape}[01;31m{escape}[K").replace(">", f"{escape}[m{escape}[K")

    assert mask(as_grep_prints(coloured)) == as_grep_prints(masked)


def test_a_file_keeps_every_byte_but_the_secret():
    content = b"caf\xe9\r\npassword: %s\r\n"
    assert Masker().file(content % WORD.encode()) == content % b"[masked]"


def test_a_harmless_field_stays():
    data = {"input": {"id-token": "write", "password": "${DB_PASSWORD}", "key": "Enter"}}
    assert clean(data, Settings()) == data


@pytest.mark.parametrize(
    "command",
    ["gcloud secrets versions access 1 --secret=db", "op read op://a/b/c", "vault kv get kv/shop"],
)
def test_what_a_secret_store_prints_is_masked(command):
    printed = f"{WORD}\nurl    {WORD}\n3 passed in 0.1s\n"
    output = clean({"command": command, "output": {"stdout": printed}}, Settings())["output"]
    assert output == {"stdout": printed.replace(WORD, "[masked]")}
    listed = {"command": "ls", "output": {"stdout": printed}}
    assert clean(listed, Settings()) == listed


@pytest.mark.parametrize("run", ["}", "\\", ","])
def test_a_value_goes_on_past_a_long_run_of_what_could_end_it(run):
    assert WORD not in mask(f"api_key={BODY}{run * 50_000}{WORD}")
