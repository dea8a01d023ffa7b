"""Secrets that stand under a telling name, in settings, source code, markup or a command."""

from functools import lru_cache
from typing import Literal

from loop_ledger.commands.masking.source_code import is_code, literal_in_code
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
    """For a key, header or flag and its value, where they come apart, as in a JSON object."""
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
            return None if span and is_code(text, (start, end), assigned.end()) else span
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
    if "|" in beside[0] and is_code(text, (start, end), at):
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
    if is_code(text, (start, end), at):
        return literal_in_code(text, at)
    is_spaced = whole[at - 1] == " "
    is_in_sentence = is_spaced and compiled(r"(?<=[A-Za-z,:] )").match(whole, start)
    span = value_at(text, at)
    if span and is_in_sentence and _is_searched_for(text, start, span):
        return None
    if kind == "password":
        return (
            value_at(text, at, REST_OF_LINE) if span and is_spaced and not is_in_sentence else span
        )
    ordinary = r"\d{1,5}|[A-Za-z][a-z]{0,11}[.:]?" if is_in_sentence else r"\d{1,5}"
    return None if span and compiled(ordinary).fullmatch(whole, *span) else span


def _is_searched_for(text: Text, name_at: int, value: Span) -> bool:
    """As in `grep password: src`, where the next word is a folder."""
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
    """The lines of a block in YAML: all that are indented as far as its first."""
    indent = len(before := text.line_before(at)) - len(before.rstrip(" "))
    further = rf"(?:\r?\n {{{indent}}}[^\r\n]*+)*+" if indent else ""
    return value_at(text, at, REST_OF_LINE + further)
