import json

import pytest

from loop_ledger.commands.record.hooks.cleaning import clean
from loop_ledger.commands.record.hooks.masking import mask
from loop_ledger.commands.record.hooks.settings import Settings

# Put together here, so that no scanner takes this file for a leak.
BODY = "Zq7Xw2Kp9Lm4Vb8Nc3Rt6Yh1Gd5Fs0Ja7Ue2"
PREFIXES = (
    "ghp_ ghs_ github_pat_ glpat- sk- sk-ant-api03- sk_live_ whsec_ AIza ya29. xoxb- npm_ hf_"
)
KEY = "PRIVATE KEY-----"
SECRETS = [
    *(prefix + BODY for prefix in PREFIXES.split()),
    "pypi-Ag" + BODY,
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
    masked = [" before", "+[masked]", *["[masked]"] * 3, " after"]
    assert clean({"output": {"lines": lines}}, Settings()) == {"output": {"lines": masked}}


def test_a_cut_never_leaves_half_a_secret():
    url, key = f"https://app:{BODY}@db ", f"-----BEGIN {KEY}{'A' * 4500}-----END {KEY}"
    for shift in range(0, 700, 7):
        for start in ("." * (500 + shift), key + "." * shift):
            assert not leaks(clean({"text": start + url * 200}, Settings(max_text=1000)))


def test_a_team_can_add_patterns():
    settings = Settings(secrets=(r"ACME-\d+", r"pin (?P<secret>\d+)"))
    assert clean({"text": "ACME-12, pin 34"}, settings) == {"text": "[masked], pin [masked]"}
