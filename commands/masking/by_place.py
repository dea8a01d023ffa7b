"""Finds secrets by where they stand: in a URL, a command's arguments or a store's answer."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from loop_ledger.commands.masking.text import QUOTE, Span, Text, compiled, is_harmless, value_at


class _Place(NamedTuple):
    """`pattern` is tried where `word` stands. Its group `secret`, or else the next value, goes."""

    word: bytes
    pattern: str
    before: str = ""  # What the line must end in, up to `word`.


def _after(programs: str) -> str:
    return rf"(?:\b|(?<=\\n))(?:{programs})\b[^|;&]*\Z"


def _flag(flag: str, programs: str, gap: str = "[ =]?") -> _Place:
    return _Place(f" {flag}".lower().encode(), f" {flag}{gap}(?!-)", _after(programs))


_ARGUMENTS = r"(?:[^\n|;&]|(?<=\\)\n){0,300}?"
_SLASHES = r":\\{0,2}/\\{0,2}/"
_USER = rf"""{_SLASHES}[^\s/:?#"'\\]{{0,256}}+:"""
_IN_URL = (
    rf"""{_USER}(?P<secret>[^\s/"\\]{{1,1024}}(?=@)|(?![\d$]\w*+[/?#])[^\s"\\@]{{1,128}}+(?=@))"""
)
_WEBHOOK = (
    r"://(?:hooks\.slack\.com/\w{1,20}|discord(?:app)?\.com/api/webhooks|hooks\.zapier\.com/hooks"
    r"|[\w-]{1,60}\.webhook\.office\.com/\w{1,20})/(?P<secret>[\w/@-]{20,})"
)
_PIPED = (
    rf"(?=\| ?(?:sudo -S|(?:sudo )?chpasswd|{_ARGUMENTS}"
    r"(?:--password-stdin|--with-token|passwd --stdin|secrets? (?:set|put|create|versions add)\b)))"
)
_PLACES = (
    _Place(b"://", _IN_URL),
    _Place(b":\\", _IN_URL),
    _Place(b"://", r"://(?P<secret>[\w-]{20,256}+)@"),
    _Place(b"://", _WEBHOOK),
    _Place(b"bearer ", r"(?i)bearer (?=[\w.~+/-]{0,64}[\d_])(?P<secret>[\w.~+/-]{8,}+=*)"),
    _Place(b"private-lines:", r"Private-Lines: \d+(?P<secret>(?:(?:\s|\\[nr])++[\w+/=]++(?!-))++)"),
    _Place(b"password ", r"password ", r"\blogin \S+\s+\Z"),  # In `.netrc`.
    _Place(b"password ", r"password ", _after("mysqladmin")),
    _Place(
        b"password ",
        rf"(?i)password (?:for \S{{1,80}} = )?(?=E?{QUOTE})",
        r"(?i)\b(?:user|role|with|login|encrypted|set)\b.*\Z",
    ),
    _Place(b"pass:", r"pass:", r" -pass\w* \Z"),
    _Place(b"identified ", r"(?i)identified (?:with \w{1,40} )?by (?=\\*[\"']|\S{0,40}\d)"),
    _Place(
        b"auth", rf"(?i)auth ?=? ?\( ?{QUOTE}[^\n,]{{1,80}}+, ?(?={QUOTE})"
    ),  # A user and a password.
    _Place(b"auth ", r"(?i)auth (?:default )?", _after("redis-cli|valkey-cli")),
    _Place(b"passwd -", r"passwd -(?=\w{0,5}b)(?:\w{0,5}n\w{0,5}|\w+ \S{1,200}) \S{1,80} "),
    _Place(b"vault login ", r"vault login (?![-\w]{1,40}=|-)"),
    _Place(b"rabbitmqctl ", r"rabbitmqctl (?:add_user|change_password) \S{1,80} "),
    _Place(b"sqlplus ", r"sqlplus (?:-\w{1,9} )?\w{1,80}/(?P<secret>[^\s@]{1,200})"),
    _Place(b" -u", rf" -u ?(?:{QUOTE})?[^\s:\"']{{0,256}}+:", _after("curl")),
    _Place(b" --user", rf" --user[ =](?:{QUOTE})?[^\s:\"']{{0,256}}+:", _after("curl")),
    _Place(b" -u", rf" -U ?(?:{QUOTE})?[^\s%]{{1,80}}+%", _after("smbclient|rpcclient")),
    _Place(
        b" --from-literal", rf" --from-literal[ =](?:{QUOTE})?[\w.-]{{1,80}}=", _after("secret")
    ),
    _flag("-p", r"mysql\w*|mariadb[\w-]*|7z[az]?|rar|unrar", gap=""),
    _Place(b" -p", r" -p ?", r"\bsshpass\Z"),
    _flag("-p", r"\w+ login|mongo(?:sh|dump|restore|import|export)?|cqlsh|cypher-shell|useradd"),
    _flag("-P", r"sqlcmd|bcp|[io]sql|zip|unzip|mosquitto_[ps]ub|ipmitool|ssh-keygen"),
    _flag("-a", "redis-cli|redis-benchmark|valkey-cli", gap=" "),
    _flag("--pass", "redis-cli|valkey-cli", gap=" "),
    _flag("-w", r"ldap[a-z]+|add-(?:generic|internet)-password", gap=" "),
    _flag("-k", "openssl", gap=" "),
    _flag("-N", "ssh-keygen", gap=" "),
    _flag("-b", "secret set", gap=" "),
    _flag("--body", "secret set"),
    _flag("--value", "secret set|put-parameter"),
)
# Only these are searched for. Each place's word holds one of them, or is a flag.
_ROOTS = (
    *(b"://", b":\\", b"bearer ", b"private-lines:", b"pass", b"identified ", b"auth"),
    *(b"vault ", b"rabbitmqctl ", b"sqlplus "),
)
# A text with none of these, in lower case, has no secret that is found here.
PLACE_CUES = (*_ROOTS, b" -", b"?", b"&", b"@tcp(", b"|", b"sec")
_BY_ROOT = {
    root: [
        (place.word.index(root), place)
        for place in _PLACES
        if root in place.word.partition(b" -")[0]
    ]
    for root in _ROOTS
}
_FLAGS = [place for place in _PLACES if place.word.startswith(b" -")]
# Searches that start with a plain character, which `re` skips to quickly.
_FLAG_START = r"-(?<= -)(?:[uUpPawkNb]|-(?:user|from-literal|pass|body|value))"
_IN_QUERY = r"=(?:(?<=[?&]sig=)|(?<=[?&-][Ss]ignature=)|(?<=[?&]key=)(?=[\w-]{16}))"
_ECHOED = rf"""(?:echo|printf)(?: -n| ['"]%s(?:\\n)?['"])? (?=[^|\n]{{1,300}}+{_PIPED})"""
_SETTING_PAIRS = r"(?:vault (?:kv (?:put|patch)|write)|secrets set) [^\n|;&]{1,2000}+"
_KUBERNETES_DATA = (
    r"""(?m)^[ \t]{0,40}+"?(?:data|stringData)"?: ?\{?((?:\r?\n[ \t]++"?[\w.-]++"?: \S++)++)"""
)

_STORE_READERS = (
    r"secretsmanager (?:batch-)?get-secret-value|get-parameters?\b.{0,300}--with-decryption"
    r"|get-login-password|secrets versions access|print-(?:access|identity)-token"
    r"|keyvault secret show|get-access-token|\b(?:vault|bao) (?:kv get|read)|kubectl.{0,100} get"
    r" secrets?\b.{0,200} (?:-o|--output|--template)|\bop (?:read|item get)|\b(?:go)?pass show"
    r"|\bbw get|gh auth token|find-(?:generic|internet)-password|secret-tool lookup|keyring get"
    r"|(?:doppler|infisical) secrets|heroku (?:config|auth:token)|sops (?:-d|--decrypt|decrypt)"
    r"|ansible-vault view|printenv \w{0,60}(?:TOKEN|SECRET|PASSWORD|KEY)\b"
    r"|echo \"?\$\{?\w{0,60}(?:TOKEN|SECRET|PASSWORD|KEY)\b|\bcat /run/secrets/"
)
_STORE_WORDS = ("secret", "get", "token", "read", "show", "heroku", "sops", "vault", "pass", "key")
# A line that is one word, or one name and one word.
_STORED_VALUE = (
    r"""(?m)^[ \t│]{0,64}+(?:(?:Output: )?|"?(?P<name>[\w.-]{1,80}+)"?(?:: |=|[ \t│]{2,80}+))"""
    r""""?(?P<secret>[^\s"]{4,}+)"?,?[ \t│]{0,200}+\r?$"""
)
_ABOUT_A_SECRET = r"(?i).*(?:name|arn|id|time|date|version|type|kind|namespace|stamp)|key|-+"


def placed_secrets(text: Text) -> list[Span]:
    spans: list[Span] = []
    lowered = text.lowered
    for root, places in _BY_ROOT.items():
        at = lowered.find(root)
        while at >= 0:
            following = at + 1
            for offset, place in places:
                if lowered.startswith(place.word, at - offset) and (
                    span := _secret_at(text, at - offset, place)
                ):
                    spans.append(span)
                    following = max(following, span[1])
            at = lowered.find(root, following)
    for flag in compiled(_FLAG_START).finditer(text.whole):
        at = flag.start() - 1
        flagged = (place for place in _FLAGS if lowered.startswith(place.word, at))
        if not spans or not spans[-1][0] <= at < spans[-1][1]:
            spans += filter(None, (_secret_at(text, at, place) for place in flagged))
    for parameter in compiled(_IN_QUERY).finditer(text.whole) if b"?" in lowered else ():
        spans += filter(None, [value_at(text, parameter.end())])
    if b"@" in lowered and b"@tcp(" in lowered:
        spans += (
            m.span(1) for m in compiled(r"""\w:([^\s:"']{1,128})@tcp\(""").finditer(text.whole)
        )
    if b"|" in lowered and (b"echo " in lowered or b"printf " in lowered):
        echoes = compiled(_ECHOED).finditer(text.whole)
        spans += filter(None, (value_at(text, echo.end()) for echo in echoes))
    return [*spans, *_in_stores(text)]


def reads_a_secret_store(command: str) -> bool:
    lowered = command.lower()
    if not any(word in lowered for word in _STORE_WORDS):
        return False
    return compiled(_STORE_READERS).search(command) is not None


def stored_values(output: str) -> Iterator[Span]:
    """Find the values that a secret store printed. Sentences, as of a later command, stay."""
    for line in compiled(_STORED_VALUE).finditer(output):
        is_about = line["name"] and compiled(_ABOUT_A_SECRET).fullmatch(line["name"])
        if not is_about and not is_harmless(line["secret"]):
            yield line.span("secret")


def _secret_at(text: Text, at: int, place: _Place) -> Span | None:
    found = compiled(place.pattern).match(text.whole, at)
    if found is None or (place.before and not _ends_in(text.line_before(at), place.before)):
        return None
    if "secret" not in found.re.groupindex:
        return value_at(text, found.end())
    return None if is_harmless(found["secret"]) else found.span("secret")


@lru_cache(maxsize=256)
def _ends_in(line: str, pattern: str) -> bool:
    return compiled(pattern).search(line) is not None


def _in_stores(text: Text) -> Iterator[Span]:
    whole = text.whole
    if "vault " in whole or "secrets set " in whole:
        for command in compiled(_SETTING_PAIRS).finditer(whole):
            names = compiled(r" \w[\w.-]{0,80}+=(?!@)").finditer(whole, *command.span())
            yield from filter(None, (value_at(text, name.end()) for name in names))
    has_secret = "Sec" in whole
    if has_secret and ("kind: Secret" in whole or '"kind": "Secret"' in whole):
        for data in compiled(_KUBERNETES_DATA).finditer(whole):
            values = compiled(r': "?([^\s"]++)').finditer(whole, *data.span(1))
            yield from (value.span(1) for value in values if not is_harmless(value[1]))
    if (has_secret and "SecureString" in whole) or "vault.azure.net/secrets/" in whole:
        names = compiled(r'"[Vv]alue\\*": ?').finditer(whole)
        yield from filter(None, (value_at(text, name.end()) for name in names))
