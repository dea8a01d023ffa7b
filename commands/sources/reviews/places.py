"""Finds the file and line that a finding points at."""

import re

from loop_ledger.commands.sources.reviews.scale import pattern
from loop_ledger.projections.cycle.policy import PATH_AND_LINE, composed

_PATH = (
    r"(?<![\w./\\@-])((?:[\w./\\@-]*[\w-])?\.[A-Za-z]\w{0,9}+|[\w./-]*(?:Docker|Make)file)"
    r"(?![\w(/-]|\.\w)"
)
_ANY_PATH = re.compile(_PATH).search
# Where nothing says that a word is a file, `user.name` is none.
_SUFFIXES = (
    "py|xaml|proto|jl|zig|hs|ml|erl|clj|cu|mm|bash|cfg|conf|lock|graphql|prisma|astro|ipynb|cmake"
    "|bat|erb|razor|gd|mdx|rst|hcl|less|[cm]?[jt]sx?|go|rs|java|kts?|swift|rb|php|cs|c|h|[ch]pp|cc"
    "|sh|ps1|sql|vue|svelte|dart|exs?|lua|scala|tf|sol|html|s?css|md|json|ya?ml|toml|xml|ini|txt"
    "|gradle|nix"
)
_SOURCE = re.compile(
    r"^(?!(?:Next|Node|Vue|Nuxt|Three|React|Express|Chart|D3)\.js$)"
    rf".*?(?:/|file$|^\.(?:env|\w++(?:ignore|rc)$)|\.(?:{_SUFFIXES})$)"
).match
_LINE = pattern(
    r"(?:\b(?:lines?|ln)\b[\s*:`~#]{0,6}L?|(?<![\w-])(?-i:L)(?![1-3] cache))([0-9]{1,9})\b"
)
_PERMALINK = re.compile(r"https://[^\s)]{1,200}?/blob/[^\s/]++/([^\s#]++)#L([0-9]++)")
_LINK = re.compile(r"\[([^\[\]]++)\]\(((?:[^()\s]|\(\w++\))*+)\)")
_JOINT = re.compile(r"(?<=[A-Za-z])(?:`:|:~|`?#L|:L|`:[~L])(?=[0-9])")
_TITLED = re.compile(
    rf"(?i)[^\w./]*+(?:[0-9]++\. |file:)?[^\w./]*+{_PATH}(:[0-9]++)?[^\w(]*+(?:\(.*)?"
).fullmatch
# Web frameworks name folders and files as in `app/(shop)/[id]/+page.ts`.
_PART = r"(?:[\w.@+$-]|\([\w.-]++\)(?=/)|\[++[\w.-]++\]++(?=[/.]))++"
_BRACKETED_PATH = re.compile(rf"(?<![\w./-])(?:{_PART}/)++{_PART}(?::[0-9]++)?$").search
_LONGEST = 2000  # Of a line that is searched.


def bare(text: str) -> str:
    text = text.strip().strip("*").strip()
    return text[1:-1] if text.count("`") == 2 and text[0] == text[-1] == "`" else text


def line_in(text: str) -> int | None:
    """Return the line that a text names, as in `line 3`, `Lines: 88-104` and `L64`."""
    match = _LINE.search(text)
    return int(match[1]) if match else None


def file_titled(title: str) -> str | None:
    """Return the file, and any line, if a heading gives nothing else."""
    match = _TITLED(title[:300])
    return match[1] + (match[2] or "") if match and _SOURCE(match[1]) else None


def is_named_in(text: str) -> bool:
    return bool(file_in([text]) or line_in(text))


def begins_with_place(text: str) -> bool:
    return bool(PATH_AND_LINE.match(text.lstrip("*`[")))


def labelled(value: str, line: int | None) -> str:
    """Return the location that a label or a cell gives. `line` is from another label."""
    value = bare(_tidied(value[:_LONGEST]))
    path = _ANY_PATH(value)
    if (first := PATH_AND_LINE.search(value)) and not (path and path.end() < first.start()):
        return _whole(value, first) if "`" in value else value
    line = line_in(value) or line
    if path and (line or "`" in value or "," in value or "(" in value[path.end() :]):
        value = _whole(value, path)
    return f"{value}:{line}" if line and path else value


def first_place(lines: list[str], *, any_word: bool = False) -> str:
    """Return the first path with a line. `localhost:80` counts only with `any_word`."""
    for line in lines:
        line = composed(_tidied(_PERMALINK.sub(r"\1:\2", line[:_LONGEST])))
        for match in PATH_AND_LINE.finditer(line):
            is_path = re.search(r"\.[A-Za-z]\w*+$|\w/\w|file$", match[1]) and match[1][:2] != "//"
            if is_path or any_word:
                return _whole(line, match)
        if (number := line_in(line)) and (file := file_in([line])):
            return f"{file}:{number}"
    return ""


def file_in(lines: list[str]) -> str | None:
    for line in lines:
        for path in re.finditer(_PATH, line[:_LONGEST]):
            if _SOURCE(path[1]) and not path[1].startswith("//"):
                return _with_brackets(line, path)
    return None


def _tidied(text: str) -> str:
    """Rewrite links, and other ways to join a path and a line, as `path:line`."""
    return _JOINT.sub(":", _LINK.sub(_linked, text))


def _linked(link: re.Match[str]) -> str:
    text = link[1].strip("`")
    target = _JOINT.sub(":", link[2])
    line = re.search(r":[0-9]++", target)
    if not _ANY_PATH(text):
        return f"{text} {target}" if line and "//" not in target else text
    return f"`{text}{line[0]}`" if line and not re.search(r"[:#]L?[0-9]", text) else link[1]


def _whole(text: str, match: re.Match[str]) -> str:
    """Return a matched path in full. Only backticks show that one has spaces."""
    is_closed = re.match(r"[-\u2013, 0-9]*+`", text[match.end() :])
    if is_closed and text.count("`", 0, match.start()) % 2:
        return text[: match.end()].rpartition("`")[2]
    return _with_brackets(text, match)


def _with_brackets(text: str, match: re.Match[str]) -> str:
    whole = _BRACKETED_PATH(text[max(0, match.start() - 300) : match.end()])
    return whole[0] if whole and len(whole[0]) > len(match[0]) else match[0]
