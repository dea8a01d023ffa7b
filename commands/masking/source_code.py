"""Tells source code from a secret, where a bare value follows a name such as `password`.

In settings a secret may stand bare. In a program it is always quoted, so a bare value there is a
type, a variable or a call. The question is therefore which of the two the text is.
"""

from loop_ledger.commands.masking.text import Span, Text, compiled, is_harmless, looks_made_up

# A name in a program is made of words. Its digits are a size, as in `Uint8Array`, or part of the
# name of an algorithm, as in `Ed25519PrivateKey`.
_SIZE = r"(?:8|16|32|64|128|256|512)(?!\d)"
_NAME = rf"(?:\w{{1,60}}Key\b|[A-Za-z_](?:[A-Za-z_]|{_SIZE}){{0,60}}+(?!\d))"
_PATH = (
    rf"(?P<sigil>&(?:'\w+ )?(?:mut )?|[*$]|\[\d*\]\*?)?"
    rf"(?P<path>(?:[a-z]{{1,20}}\d{{1,5}}\.)?{_NAME}(?:(?:[?!]?\.|::|->){_NAME}){{0,8}}+)[?!]?"
)
_EXPRESSION = (
    r"(?:await|new|lambda|function|async|not|typeof|if|yield) "
    r"|\([\w, :]{0,80}+\) =>|[{\[(](?:\s|[\]})]|\\)"
)
_APPLIED = r"\((?=[^\n]{0,200}\)|\s)|\[(?=[^\n]{0,200}\])|<(?=[^\n]{1,200}>)"
_END_OF_LINE = r"[ \t]*+(?:[\r\n]|\\+[rn]|\Z|#|//)"
_END_OF_NAME = r"""[\s,;)\]}|=>"'`\\]|:\s|\Z"""

_TYPE = (
    r"str|string|bytes?|int|bool|boolean|number|any|Any|unknown|object|Text|Uint8Array"
    r"|(?:[A-Z]\w*)?(?:Str|String|Bytes|Buffer|Token|Key|Credentials?)"
)
_NAMES_A_SECRET = (
    r"(?:self|this|os|process)\..*|.*(?:::|->).*"
    r"|.*[._](?i:password|token|secret|key).*|[a-z]\w*(?:Password|Token|Secret|Key)"
)
_IN_CALL = r"[\w>\]]\((?:[^()]|\([^()]*+\))*+\Z"
_DECLARATION = (
    r"\b(?:(?:class|interface|struct|trait|type|impl) [A-Z]\w*+[^\n]{0,80}[:{(]"
    r"|(?:def|fn|fun|func|function) [\w ]{0,60}+[(<])"
)
_DECLARED = r"\b(?:let|const|var|val|pub|private|public|protected|readonly) \Z|\b(?:self|this)\.\Z"
_LOOK_BACK = 1500
_LITERAL = r"""(?P<default>(?:\|\||\?\?|\bor|default=) ?)?\\*(["'])(?P<text>[^"'\n\\]*+)\\*\2"""


def is_code(text: Text, name: Span, at: int) -> bool:
    """Whether the bare value that starts at `at` is part of a program."""
    whole = text.whole
    name_text = whole[name[0] : name[1]]
    separator = whole[name[1] : at]
    if separator == "=" and name_text.isupper():
        return False  # A shell's variable.
    if compiled(_EXPRESSION).match(whole, at):
        return True
    value = compiled(_PATH).match(whole, at)
    if value is None:
        return False
    if compiled(_APPLIED).match(whole, value.end()):
        return True
    if not compiled(_END_OF_NAME).match(whole, value.end()):
        return False
    path = value["path"]
    last_part = path.rpartition(".")[2]
    if compiled(_TYPE).fullmatch(last_part) or compiled(_NAMES_A_SECRET).fullmatch(path):
        return True
    return _is_in_program(text, name[0], separator, path, value.end())


def literal_in_code(text: Text, at: int) -> Span | None:
    """Find the secret in `SecretStr("...")` or `env.KEY || "..."`. The code around it stays."""
    expression = compiled(r"(?:(?!&&|\\n|, \w+ ?[:=] ?(?<!default=))[^\n;]){0,400}+").match(
        text.whole, at
    )
    assert expression
    for literal in compiled(_LITERAL).finditer(text.whole, *expression.span()):
        value = literal["text"]
        if value and (literal["default"] or looks_made_up(value)) and not is_harmless(value):
            return literal.span("text")
    return None


def _is_in_program(text: Text, start: int, separator: str, value: str, end: int) -> bool:
    """Whether what surrounds a name and its value is found in programs, and not in settings."""
    whole = text.whole
    before = text.line_before(start)
    if compiled(_DECLARED).search(before) or "?" in separator or ":=" in separator:
        return True
    if compiled(r" ?[,)=|]").match(whole, end) and compiled(_IN_CALL).search(before):
        return True
    if compiled(f",{_END_OF_LINE}").match(whole, end):
        return True
    if separator == "=":
        return False  # As in a connection string or a URL.
    if compiled(rf";(?:{_END_OF_LINE}| ?}})| [|={{] ?").match(whole, end):
        return True
    if separator.strip() == ":" and value.islower() and "." not in value:
        return False  # YAML, or a sentence.
    if compiled(r"[,;)]| }").match(whole, end):
        return True
    return compiled(_DECLARATION).search(whole, max(0, start - _LOOK_BACK), start) is not None
