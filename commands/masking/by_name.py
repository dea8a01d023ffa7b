"""Finds secrets that stand under a telling name, in settings, source code, markup or a command.

In settings a secret may stand bare. In a program it is always quoted, so a bare value there is a
type, a variable or a call, and stays.
"""

from functools import lru_cache
from typing import Literal

from loop_ledger.commands.masking.text import (
    QUOTE,
    REST_OF_LINE,
    WORD,
    Span,
    Text,
    compiled,
    is_harmless,
    is_quoted,
    looks_made_up,
    value_at,
)

# A `password` may be any words. A `secret` is one word, and a `header` has a scheme or several
# parts. A `doubtful` name, such as `STRIPE_KEY`, holds a secret only if the value looks like one.
_Kind = Literal["password", "secret", "header", "doubtful"]

_ROOTS = ("pass", "pwd", "secret", "token", "credential", "auth", "cookie", "key")
NAME_CUES = tuple(root.encode() for root in _ROOTS)
_BEFORE_KEY = (b"api ", b"access ", b"secret ")  # A name of two words, as in a note.
_KINDS: tuple[tuple[_Kind, str], ...] = (
    ("header", r"(?i)(?:authorization|cookie)\Z"),
    (
        "password",
        r"(?i:pass(?:word|wd|phrase)\d?|(?:[_-]|store|key|require|ssh|db)pass|[_-]pwd)\Z"
        r"|[a-z](?:Pass|Pwd)\Z|\A[Pp]wd\Z",
    ),
    (
        "secret",
        r"(?i)(?:secret(?:[_-]?(?:string|binary|value|text|key[_-]base))?|token|credentials?"
        r"|(?:api|access|secret|private|account|signing|encryption|master|subscription|licen[cs]e)"
        r"[ _-]?key|key-data|(?:_|master)auth)\Z",
    ),
    (
        "doubtful",
        r"(?i)\A(?!.*(?:pub|sort|cache|primary|partition|idempot|foreign|root_|object|host_?key"
        r"|(?:id|file|path|dir|name|ur[il]|arn|type|hash|sha\d*|ref|version)s?\Z))"
        r".*(?:.key\Z|(?:key|token|secret|pass|password)s?[_-]|secrets\Z|passwords\Z|\A(?:auth|pwd|pass)\Z)",
    ),
)

_GAP = r"[ \t]{0,64}+"
_BREAK = r"(?:\r?\n|\\+n)[ \t]{0,64}+"
_TYPE = r"(?:&(?:'\w+ )?|\*|\[\])?[A-Za-z][\w.:]{0,40}+(?:[\[<][^=\n]{1,80}[\]>])?[?!]?"
_TYPES = rf"{_TYPE}(?: ?\| ?{_TYPE}){{0,4}}"
# Between a name and its value. As in `environ["API_KEY"] =`, `**Password:**` or `key: &str =`.
_IS = (
    rf"(?:{QUOTE})?(?:\]|\[\d*\]|\*\*|[?!](?=:))?{_GAP}"
    rf"(?:(?:: ?{_TYPES} |: ?[A-Za-z]{{1,20}}(?==[\"'])|(?<= )(?:string|As String|TEXT) )=(?!=)"
    rf"|=>|[:?+]=|\|\|=|<-|=(?![=~])|:(?![:?]|-\S{{0,200}}?}})(?:\*\*)?){_GAP}"
    rf"(?:(?:&\w+|!!\w+) )?(?:(?P<block>[|>][-+]?){_BREAK}|[\[(]?(?:{_BREAK})?(?=[bfr]?{QUOTE}))?"
)
# The name is itself a value, as in `{"name": "API_KEY", "value": ...}`, or it is an element.
_PAIRED = (
    rf"(?i)(?:{QUOTE})?,?(?:{_BREAK}| )?(?:{QUOTE})?(?:Parameter)?value(?:{QUOTE})? ?[:=] ?"
    rf"|(?:</\w{{1,20}}>"
    rf"(?:{_BREAK})?<(?:string|value)|{QUOTE}|(?: \w{{1,20}}=\"[^\"\n]{{0,80}}\")*)>"
    rf"(?:{_BREAK})?(?:<!\[CDATA\[|<value>)?(?P<element>(?:[^<>\]\n]|\](?!\]>)){{1,4000}}+)"
    rf"(?:{_BREAK})?(?:\]\]>)?</"
)
# Here only the value can tell: `f("token", ...)`, `token == ...`, a table's row, a sentence.
_BESIDE = (
    rf"(?P<call>{QUOTE} ?, ?(?=[bf]?{QUOTE}))|\( ?(?={QUOTE})|(?:{QUOTE}\]?)? ?[=!]==? ?(?={QUOTE})"
    r"|(?:\*\*|`)? {0,64}+[|│] {1,64}+|(?: is:?| to)?[ \t]{1,64}+(?!-)"
)
_SETTER = r"(?:\bENV|#define|\bset|\bsetx|setenv|set -\w+) +(?:\S*[.:])?\Z"
_SCHEME = r"(?i)(?:[bf]?\\*[\"'`])?(?:basic|bearer|token|bot|apikey|negotiate|ntlm) +"
_PART = r"""[\w.-]{1,80}+=(?:\\*"[^"\s]{0,4000}+"(?<!=\\")(?<!=")|[^\s;,"'\\]*+)"""
_PARTS = rf"(?:[\w-]{{1,40}}+ )?{_PART}(?:[;,] ?{_PART})*+"
_LONG_VALUE = r"(?=\S{0,64}\d)(?=\S{0,64}[A-Za-z])[\w+=-][\w+/=.:~%-]{15,}+"
# A name in a program is made of words. Its digits are a size, as in `Uint8Array`, or part of the
# name of an algorithm, as in `Ed25519PrivateKey`.
_SIZE = r"(?:8|16|32|64|128|256|512)(?!\d)"
_NAME = rf"(?:\w{{1,60}}Key\b|[A-Za-z_](?:[A-Za-z_]|{_SIZE}){{0,60}}+(?!\d))"
_PATH = (
    rf"(?:&(?:'\w+ )?(?:mut )?|[*$]|\[\d*\]\*?)?"
    rf"(?P<path>(?:[a-z]{{1,20}}\d{{1,5}}\.)?{_NAME}(?:(?:[?!]?\.|::|->){_NAME}){{0,8}}+)[?!]?"
)
_EXPRESSION = (
    r"(?:await|new|lambda|function|async|not|typeof|if|yield) "
    r"|\([\w, :]{0,80}+\) =>|[{\[(](?:\s|[\]})]|\\)"
)
_APPLIED = r"\((?=[^\n]{0,200}\)|\s)|\[(?=[^\n]{0,200}\])|<(?=[^\n]{1,200}>)"
_END_OF_LINE = r"[ \t]*+(?:[\r\n]|\\+[rn]|\Z|#|//)"
_END_OF_NAME = r"""[\s,;)\]}|=>"'`\\]|:\s|\Z"""
_COMMON_TYPE = (
    r"str|string|bytes?|int|bool|boolean|number|any|Any|unknown|object|Text|Uint8Array"
    r"|(?:[A-Z]\w*)?(?:Str|String|Bytes|Buffer|Token|Key|Credentials?)"
)
_MEMBER = r"(?:self|this|os|process)\..*|.*(?:::|->).*|.*\..*(?i:password|token|secret|key).*"
_VARIABLE = r"\w+_(?i:password|token|secret|key)|[a-z]\w*(?:Password|Token|Secret|Key)"
_IN_CALL = r"[\w>\]]\((?:[^()]|\([^()]*+\))*+\Z"
_DECLARATION = (
    r"\b(?:(?:class|interface|struct|trait|type|impl) [A-Z]\w*+[^\n]{0,80}[:{(]"
    r"|(?:def|fn|fun|func|function) [\w ]{0,60}+[(<])"
)
_DECLARED = r"\b(?:let|const|var|val|pub|private|public|protected|readonly) \Z|\b(?:self|this)\.\Z"
_LOOK_BACK = 1500
_LITERAL = r"""(?P<default>(?:\|\||\?\?|\bor|default=) ?)?\\*(["'])(?P<text>[^"'\n\\]*+)\\*\2"""


def named_secrets(text: Text) -> list[Span]:
    spans = []
    for root in NAME_CUES:
        at = text.lowered.find(root)
        while at >= 0:
            start, end = text.word_at(at)
            if end - start == 3 and text.lowered.endswith(_BEFORE_KEY, 0, start):
                start = text.word_at(start - 2)[0]
            kind = _kind_of(text.whole[start:end])
            if kind and (span := _value_of(text, start, end, kind)):
                spans.append(span)
                end = span[1]
            at = text.lowered.find(root, end)
    return spans


def holds_a_secret(name: str, value: object) -> bool:
    """Whether a value is a secret by its key, header or flag, as in a JSON object."""
    kind = _kind_of(name[-80:])
    if name.lower() not in ("pass", "auth", "secrets", "passwords") and kind in (None, "doubtful"):
        return bool(kind and isinstance(value, str) and compiled(_LONG_VALUE).fullmatch(value))
    return not (isinstance(value, str) and is_harmless(value))


@lru_cache(maxsize=4096)
def _kind_of(name: str) -> _Kind | None:
    lowered = name.lower()
    if not any(root in lowered for root in _ROOTS):
        return None
    return next((kind for kind, pattern in _KINDS if compiled(pattern).search(name)), None)


def _value_of(text: Text, start: int, end: int, kind: _Kind) -> Span | None:
    whole = text.whole
    if assigned := compiled(_IS).match(whole, end):
        if kind == "doubtful":
            span = _long_value(text, assigned.end())
            return None if span and _is_code(text, (start, end), assigned.end()) else span
        if assigned["block"]:
            return _block(text, assigned.end())
        return _assigned(text, start, end, assigned.end(), kind)
    if kind == "doubtful":
        return None
    if paired := compiled(_PAIRED).match(whole, end):
        if paired["element"]:
            return None if is_harmless(paired["element"]) else paired.span("element")
        return value_at(text, paired.end())
    beside = compiled(_BESIDE).match(whole, end)
    if beside is None:
        return None
    at = beside.end()
    if "|" in beside[0] and _is_code(text, (start, end), at):
        return None  # A union of types, and no row of a table.
    span = _header(text, at) if kind == "header" else value_at(text, at)
    if span is None or looks_made_up(whole[span[0] : min(span[1], span[0] + 200)]):
        return span
    before = whole[max(0, start - 60) : start]
    if beside["call"]:
        is_sure = compiled(r"""(?i)(?:define|set\w*|put|env|get)\( ?\\*["']\Z""").search(before)
        return span if is_sure else None
    if not beside[0].isspace():
        return span if whole[start:end].startswith("set") and beside[0][0] == "(" else None
    is_flag = whole.startswith("-", start) and not whole.startswith(("--no-", "--with-"), start)
    is_sql = whole[start:end] == "PASSWORD" and is_quoted(text, at)
    return span if is_flag or is_sql or compiled(_SETTER).search(before) else None


def _assigned(text: Text, start: int, end: int, at: int, kind: _Kind) -> Span | None:
    whole = text.whole
    if kind == "header" and (compiled(_SCHEME).match(whole, at) or not is_quoted(text, at)):
        if compiled(f"{_SCHEME}|{_PARTS}").match(whole, at):
            return _header(text, at)
    elif is_quoted(text, at):
        return value_at(text, at)
    if _is_code(text, (start, end), at):
        return _literal_in_code(text, at)
    is_spaced = whole[at - 1] == " "
    is_in_sentence = is_spaced and compiled(r"(?<=[A-Za-z,:] )").match(whole, start)
    span = value_at(text, at)
    if span and is_in_sentence and _is_searched_for(text, start, span):
        return None
    if kind == "password":
        may_be_several_words = span and is_spaced and not is_in_sentence
        return value_at(text, at, REST_OF_LINE) if may_be_several_words else span
    ordinary = r"\d{1,5}|[A-Za-z][a-z]{0,11}[.:]?" if is_in_sentence else r"\d{1,5}"
    return None if span and compiled(ordinary).fullmatch(whole, *span) else span


def _is_searched_for(text: Text, name_at: int, value: Span) -> bool:
    """Whether the name is a search word, as in `grep password: src`, and the value a folder."""
    is_plain = compiled(r"[\w./*-]{1,60}").fullmatch(text.whole, *value)
    search = compiled(r"\b(?:e?grep|rg|ag)(?: -\S+)* \Z")
    return bool(is_plain and search.search(text.whole, max(name_at - 60, 0), name_at))


def _header(text: Text, at: int) -> Span | None:
    if scheme := compiled(_SCHEME).match(text.whole, at):
        return value_at(text, scheme.end())
    return value_at(text, at, f"{_PARTS}|{WORD}")


def _long_value(text: Text, at: int) -> Span | None:
    found = compiled(rf"(?:{QUOTE})?({_LONG_VALUE})(?![(\[])").match(text.whole, at)
    if found is None or compiled(r"(?:[a-z]+\d{0,4}[_./:-]+)+[a-z]*\d{0,4}").fullmatch(found[1]):
        return None
    return found.span(1)


def _block(text: Text, at: int) -> Span | None:
    """Find the end of a block in YAML: all the lines that are indented as far as its first."""
    before = text.line_before(at)
    indent = len(before) - len(before.rstrip(" "))
    further = rf"(?:\r?\n {{{indent}}}[^\r\n]*+)*+" if indent else ""
    return value_at(text, at, REST_OF_LINE + further)


def _is_code(text: Text, name: Span, at: int) -> bool:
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
    if compiled(_COMMON_TYPE).fullmatch(last_part) or compiled(_MEMBER).fullmatch(path):
        return True
    if "=" in separator and compiled(_VARIABLE).fullmatch(path):
        return True
    return _is_in_program(text, name[0], separator, path, value.end())


def _literal_in_code(text: Text, at: int) -> Span | None:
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
