"""Parses shell text into stages and unquoted words, by way of tree-sitter-bash.

The grammar is trusted for words, quotes and nesting, and not for how commands are joined. It
hangs `b 2>&1 | c` on all of `a && b`, takes a flag after a redirect for a second destination,
and may run a pipeline on over a newline. So its tree is flattened, and joined again here.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from loop_ledger.projections.session.shell.command import UnreadableError, word_set

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_MAX_BYTES = 50_000  # Without heredocs. The grammar's recovery from errors is not linear.
_MAX_PIPES = 400  # Nor is its reading of one long pipeline.

_FLATTENED = word_set(
    "program list pipeline redirected_statement command command_name negated_command do_group "
    "declaration_command unset_command variable_assignments file_redirect herestring_redirect "
    "elif_clause else_clause case_item"
)
_BLOCKS = word_set(
    "subshell compound_statement if_statement while_statement for_statement case_statement "
    "c_style_for_statement function_definition"
)
_JOINS = {"&&": "&&", "||": "||", "|": "|", "|&": "|", "&": "&", ";": ";"}
_REDIRECTS = word_set("> >> >| &> &>> >& < <& <<<")
_DECLARATIONS = word_set("export declare local readonly typeset unset")
_IGNORED = word_set("comment file_descriptor >&- <&-")
_NEWLINE = re.compile(rb"(?<!\\)\n")
_ESCAPE = re.compile(r"\\\n|\\(.)")
_QUOTED_ESCAPE = re.compile(r'\\\n|\\([$`"\\])')
_C_ESCAPE = re.compile(r"\\(.)")
_C_ESCAPES = {"n": "\n", "t": "\t"}

# A text in quotes. Inside double quotes, a `$(...)` may have quotes of its own.
QUOTED = (
    r"""'[^']*+'|\$'(?:\\.|[^'\\])*+'"""
    r"""|"(?:\\.|\$\((?:'[^']*+'|"[^"]*+"|[^()'"]|\([^()]*+\))*+\)|[^"\\])*+\""""
)

HEREDOC_FOLDER = "/dev/heredoc/"
HEREDOC = re.compile(r"""(?<!<)<<-?[ \t]*(?:'([^']+)'|"([^"]+)"|\\([\w.-]+)|([\w.-]+))""")


class RejectedError(UnreadableError):
    """The grammar cannot read a text as a whole."""


class Stage(msgspec.Struct):
    """A simple command or a block, and the operator after it."""

    words: list["Node"] = []
    redirects: list[tuple[str, "Node"]] = []
    block: "Node | None" = None
    data: list["Node"] = []  # Not run, but for its substitutions: a test, or a loop's values.
    negated: bool = False
    joined_by: str = ""

    def __bool__(self) -> bool:
        return bool(self.words or self.redirects or self.block or self.data)


class Heredoc(NamedTuple):
    body: str
    expands: bool  # Its delimiter is unquoted, so `$(...)` in the body runs.


def cut_heredocs(text: str, found: dict[str, Heredoc]) -> str:
    """Turn each heredoc into a redirect from a made-up file, and keep it in `found` by that name.

    The grammar fails on a heredoc that `;` or a pipe follows, so it is never shown one.
    """
    if "<<" not in text:
        return text
    lines = text.split("\n")
    places = defaultdict(list)
    for number, line in enumerate(lines):
        places[line.strip()].append(number)
    kept = []
    number = 0

    def cut(opening: re.Match[str]) -> str:
        nonlocal number
        ends = places.get(opening[opening.lastindex or 0], [])
        nearest = bisect_right(ends, number)
        if nearest == len(ends):
            return opening[0]  # Never closed: it is a shift, or lies in quotes.
        name = f"{HEREDOC_FOLDER}{len(found)}"
        found[name] = Heredoc("\n".join(lines[number + 1 : ends[nearest]]), bool(opening[4]))
        number = ends[nearest]
        return f"<{name}"

    while number < len(lines):
        first = number
        while lines[number].endswith("\\") and number + 1 < len(lines):
            number += 1
        kept.append(HEREDOC.sub(cut, "\n".join(lines[first : number + 1])))
        number += 1
    return "\n".join(kept)


@cache
def _bash() -> "Language":
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Language(tree_sitter_bash.language())


def parse(text: str) -> tuple["Node", bytes]:
    """Return the syntax tree, and the bytes that it points into. Raises RejectedError."""
    from tree_sitter import Parser

    source = text.encode(errors="replace") + b"\n"
    has_many_pipes = (
        text.count("|") > _MAX_PIPES and re.sub(QUOTED, "", text).count("|") > _MAX_PIPES
    )
    if len(source) > _MAX_BYTES or has_many_pipes:
        raise RejectedError("it is too long")
    root = Parser(_bash()).parse(source).root_node
    if root.has_error:
        raise RejectedError("it does not parse as bash")
    return root, source


def stages_of(block: "Node", source: bytes) -> list[Stage]:
    """Return the commands and inner blocks of a block, in order."""
    stages = [Stage()]
    redirect = None

    def end(operator: str) -> None:
        if stages[-1]:
            stages[-1].joined_by = operator
            stages.append(Stage())

    position = block.start_byte
    for node, is_data in _tokens(block):
        kind = node.type
        # The newline before `\rm` is taken into the word.
        if _NEWLINE.search(source, position, node.start_byte + 1):
            end(";")
        position = node.end_byte
        stage = stages[-1]
        if redirect:
            stage.redirects.append((redirect, node))
            redirect = None
        elif kind in _JOINS:
            end(_JOINS[kind])
        elif kind in _REDIRECTS:
            is_for_errors = source.endswith(b" 2", 0, node.start_byte)
            redirect = f"2{kind}" if is_for_errors else kind
        elif kind == "heredoc_redirect":
            raise RejectedError("a heredoc in it has no end")
        elif kind in _BLOCKS:
            stage.block = node
        elif kind == "!":
            stage.negated = True
        elif kind in _IGNORED:
            continue
        elif is_data or kind == "test_command":
            stage.data.append(node)
        elif node.is_named or kind in _DECLARATIONS or (stage.words and kind in ("==", "=~", "$")):
            stage.words.append(node)
        else:  # A keyword or a bracket.
            end(";")
    return [stage for stage in stages if stage]


def _tokens(block: "Node") -> Iterator[tuple["Node", bool]]:
    """Yield the leaves in source order, each with whether it is a block's own data."""
    pending = [(child, block.type) for child in reversed(block.children)]
    while pending:
        node, parent = pending.pop()
        if (kind := node.type) in _FLATTENED:
            pending.extend((child, kind) for child in reversed(node.children))
        else:
            in_header = parent in _BLOCKS or parent == "case_item"
            yield node, in_header and node.is_named and kind != "variable_assignment"


def text_of(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


def unquote(node: "Node", variables: Mapping[str, str]) -> str:
    """Take off the quotes, and fill in the variables that the line itself has set."""
    text = text_of(node)
    match node.type:
        case "word":
            return _ESCAPE.sub(r"\1", text.lstrip("\n")) if "\\" in text else text
        case "raw_string":
            return text[1:-1]
        case "ansi_c_string":
            return _C_ESCAPE.sub(lambda found: _C_ESCAPES.get(found[1], found[1]), text[2:-1])
        case "simple_expansion" | "expansion":
            return variables.get(text.strip("${}"), text)
        case "concatenation" | "variable_assignment":
            return "".join(unquote(child, variables) for child in node.children)
        case "string":
            return _double_quoted(node, variables)
    return text


def _double_quoted(node: "Node", variables: Mapping[str, str]) -> str:
    # The tree leaves out newlines and some spaces, so the literal parts come from the source.
    source = node.text or b""
    start = node.start_byte
    position = 1  # Past the opening quote.
    parts = []
    for child in node.named_children:
        if child.type != "string_content":
            begins = child.end_byte - start - len((child.text or b"").lstrip())
            literal = source[position:begins].decode(errors="replace")
            written = text_of(child).lstrip()
            parts.append(_QUOTED_ESCAPE.sub(r"\1", literal))
            parts.append(variables.get(written.strip("${}"), written))
            position = child.end_byte - start
    parts.append(_QUOTED_ESCAPE.sub(r"\1", source[position:-1].decode(errors="replace")))
    return "".join(parts)


def substitutions(node: "Node") -> Iterator["Node"]:
    """Yield the outermost `$(...)`, backquotes and `<(...)` in a word."""
    pending = [node]
    while pending:
        node = pending.pop()
        if node.type in ("command_substitution", "process_substitution"):
            yield node
        else:
            pending.extend(reversed(node.named_children))
