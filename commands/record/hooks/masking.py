"""Finds secrets in text by their shape, or by the name that they stand under."""

import re
from collections.abc import Iterable
from functools import cache

MASK = "[masked]"

# A name that ends like this holds a secret: `DB_PASSWORD`, `apiKey`, but not `max_tokens`.
_NAME = (
    r"(?=[acekmpst_;-])"  # The first letters of what follows: checking them speeds up a search.
    r"(?:pass(?:word|wd|phrase)|[_-]pass|[_;-]pwd|secret|token|credentials?|authorization|cookie"
    r"|(?:api|access|secret|private|account|signing|encryption|master|subscription)[_-]?key"
    r"|secret_key_base|key-data|_auth)"
)
_NAME_HINTS = ("pass", "pwd", "secret", "token", "credential", "auth", "cookie", "key")
_GAP = r"(?:[ \t]|(?:\x1b|\\u001b)\[[\d;]{0,12}m){0,64}+"  # Spaces, and a terminal's colour codes.
_NAME_END = rf"""\\{{0,7}}["']?\]?{_GAP}"""  # As in `environ["API_KEY"] =`.
_IS = rf"{_NAME_END}(?:: ?\w{{1,20}}+ =|=>|:=|[:=]){_GAP}"
_BREAK = r"(?:\r?\n|\\n)[ \t]{0,64}+"
# What may stand before a string's last opening quote: a list's bracket, a prefix, more quotes.
_OPENING = (
    rf"""(?:\[?(?:{_BREAK})?[bfru$]{{0,2}}(?:(?:\\?["']){{2}}|(?:\\\\){{1,3}})?(?=\\?["'`]))?"""
)
_QUOTED = r"""\\"(?:[^"\\\n]|\\\\\\.|\\[^"\n])*+|"(?:[^"\\\n]|\\.)*+|'[^'\n]*+|`[^`\n]*+"""
_BARE = r"""[^\s"'&=](?:[^\s"'&]|&(?![\w.-]{1,64}=|[&\s]))*+"""  # Up to a URL's next parameter.
_VALUE = rf"{_OPENING}(?P<secret>{_QUOTED}|{_BARE})"
_LONG_VALUE = r"(?P<secret>[\w+][\w+/=.-]{15,}+)"  # For names that often hold no secret.
_URL_USER = r""":\\{0,2}/\\{0,2}/[^\s/:?#"'\\]{0,256}+:"""
_KEY_EDGE = r"[A-Z0-9 ]{0,40}PRIVATE KEY[A-Z ]{0,10}-----"
# A word starts here, also after a JSON escape or a terminal's colour code.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=\dm))"

# Each rule has words of which one must be in the text, in lower case, for its pattern to be tried.
# Compiling them all would take longer than the rest of a hook. The group `secret`, or else the
# whole match, is masked. No pattern may take more than linear time: a web page can be the input.
_RULES: tuple[tuple[tuple[str, ...], str], ...] = (
    (("private key",), rf"(?s)-----BEGIN {_KEY_EDGE}.*?(?:-----END {_KEY_EDGE}|\Z)"),
    (("private key",), rf"(?s)(?<![\w+/])[\w+/]{{20,}}+(?=.{{0,3300}}-----END {_KEY_EDGE})"),
    (("putty-user-key",), r"(?s)Private-Lines:.*?(?:Private-MAC: \w+|\Z)"),
    (("age-secret-key-",), r"AGE-SECRET-KEY-1[0-9A-Z]{20,}"),
    (("://", ":\\"), rf"""{_URL_USER}(?P<secret>[^\s/"\\]{{1,1024}})@"""),
    (("://", ":\\"), rf"""{_URL_USER}(?![\d$]\w*+[/?#])(?P<secret>[^\s"\\@]{{1,128}}+)@"""),
    (("@tcp(",), r"""\w:(?P<secret>[^\s:"']{1,128})@tcp\("""),
    (("://",), r"://(?P<secret>[\w-]{20,256}+)@"),
    (
        ("authorization", "cookie"),
        rf"""(?i)(?:authorization|cookie)(?:{_IS}|\\?["'], ?(?=[bf]?\\?["'`]))"""
        rf"(?:{_BREAK}(?=basic |token ))?{_OPENING}"
        rf"""(?P<secret>{_QUOTED}|(?:[^\r\n"'\\]|(?<==)\\?"[^"\s]*+")++)""",
    ),
    (("bearer ",), r"(?i)bearer (?=[\w.~+/-]{0,64}[\d_])(?P<secret>[\w.~+/-]{8,}+=*)"),
    (
        ("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"),
        r"gh[pousr]_\w{20,}|github_pat_\w{20,}",
    ),
    (("glpat-", "gldt-", "glrt-", "glptt-"), r"gl(?:pat|dt|rt|ptt)-[\w.-]{20,}"),
    (("sk-",), _START + r"sk-[\w-]{20,}"),
    (("k_live_", "k_test_", "whsec_"), r"(?:[sr]k_(?:live|test)|whsec)_\w{16,}"),
    (("akia", "asia"), r"A[KS]IA[0-9A-Z]{16}"),
    (("aiza", "ya29.", "gocspx-"), r"(?:AIza|ya29\.|GOCSPX-)[\w.-]{20,}"),
    (("xox", "xapp-"), r"(?:xox[a-z]|xapp)-[\w-]{10,}"),
    (("hooks.slack.com/",), r"hooks\.slack\.com/\w{1,20}/(?P<secret>[\w/]{20,})"),
    (("npm_", "hf_", "gsk_", "xai-"), _START + r"(?:npm_|hf_|gsk_|xai-)[A-Za-z0-9]{30,}"),
    (("pypi-", "dop_v1_", "hvs.", "dckr_pat_"), r"(?:pypi-Ag|dop_v1_|hvs\.|dckr_pat_)[\w-]{20,}"),
    (("sg.",), r"SG\.[\w-]{16,64}+\.[\w-]{16,}"),
    (("eyj",), _START + r"eyJ[\w-]{8,2000}+\.[\w-]{2,}+(?:\.[\w-]*+)*"),
    (("sig=", "signature="), r"(?i)[?&](?:sig|[\w-]{0,10}signature)=(?P<secret>[^\s&\"'\\]++)"),
    (("curl",), r"""\s(?:-u|--user)[ =]?["']?[^\s:"']{1,256}+:(?P<secret>[^\s"']++)"""),
    (("mysql", "mariadb"), rf"(?:mysql|mariadb)[^\n|;&]{{0,200}}? -p{_VALUE}"),
    (("sshpass", " login "), rf"(?:sshpass|\w login(?: [^\n|;&]{{0,200}}?)?) -p ?{_VALUE}"),
    (("machine ",), r"\slogin \S{1,256}+\s{1,16}password (?P<secret>\S++)"),  # In `.netrc`.
    (("</",), rf"(?i){_NAME}>(?P<secret>[^<\n]{{1,1024}}+)</"),
    (
        ("value:", 'value"', "value\\"),
        rf"""(?i){_NAME}\\?["']?,?(?:{_BREAK}| )?\\?["']?\bvalue{_IS}{_VALUE}""",
    ),
    (("?key=", "&key="), rf"[?&]key={_LONG_VALUE}"),
    (('"auth',), rf'"auth{_IS}\\?"{_LONG_VALUE}'),  # In Docker's `config.json`.
    (
        ("_key", "token", "secret", "pass"),
        r"(?:_KEY|TOKEN|SECRET|PASS(?:WORD)?)(?:_[A-Z0-9]{1,20}+){0,3}+"
        rf"""{_NAME_END}[:=]{_GAP}\\?["']?(?=\S{{0,64}}\d){_LONG_VALUE}""",
    ),
    (_NAME_HINTS, rf"(?i){_NAME}{_IS}(?:[|>]-?{_BREAK})?{_VALUE}"),
    # In YAML or an INI file, the value that the last rule masked goes on to the end of the line.
    (("pass",), r"""(?i)pass(?:word|wd|phrase)(?::| =) ++(?P<secret>\[masked\] [^\r\n"\\]++)"""),
    (("pwd",), rf"""(?i)\bpwd{_IS}(?![\\"']{{0,8}}+(?:[/~$.]|[a-z]:[/\\])){_VALUE}"""),  # No path.
    (_NAME_HINTS, rf"(?i)--(?=\w)(?:\w{{1,20}}+-){{0,4}}\w{{0,20}}?{_NAME} ++(?!-){_VALUE}"),
    (("env ", "configure set "), rf"(?:\bENV|configure set) \w{{0,40}}?(?i:{_NAME}) ++{_VALUE}"),
)


def mask(text: str, further: Iterable[str] = ()) -> str:
    for pattern in further:
        text = _compiled(pattern).sub(_masked, text)
    if len(text) >= 8:
        lowered = text.lower()
        for hints, pattern in _RULES:
            for hint in hints:
                if hint in lowered:
                    text = _compiled(pattern).sub(_masked, text)
                    break
    return text


def names_a_secret(name: str) -> bool:
    """Whether a key, a header or a flag of this name has a secret as its value."""
    lowered = name[-40:].lower()
    if not any(hint in lowered for hint in _NAME_HINTS):
        return False
    if lowered in ("pass", "auth", "secrets", "passwords"):
        return True
    return _compiled(_NAME + r"\Z").search(lowered) is not None


def is_in_key_after(line: str, was_in_key: bool) -> bool:
    """For a text that comes as a list of lines, as a patch does: whether a private key goes on."""
    edges = _compiled(f"-----(BEGIN|END) {_KEY_EDGE}").findall(line) if "KEY" in line else ()
    return edges[-1] == "BEGIN" if edges else was_in_key


def _masked(match: re.Match[str]) -> str:
    if not match[0]:
        return ""
    start, end = match.span("secret" if match.groupdict().get("secret") else 0)
    text = match.string
    quote = next((q for q in ('\\"', '"', "'", "`") if text.startswith(q, start)), "")
    return text[match.start() : start] + quote + MASK + text[end : match.end()]


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)
