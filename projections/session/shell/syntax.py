"""Shell text as statements, by way of tree-sitter-bash.

The grammar is trusted for words, quotes and nesting, and not for how commands are joined. It
hangs `b 2>&1 | c` on all of `a && b`, takes a flag after a redirect for a second destination,
and may run a pipeline on over a newline. So its tree is flattened, and joined again here.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

import msgspec

from loop_ledger.projections.session.shell.command import UnreadableError, names

if TYPE_CHECKING:
    from tree_sitter import Language, Node

MAX_BYTES = 50_000  # Without heredocs. The grammar's recovery from errors is not linear.
MAX_PIPES = 400  # Nor is its reading of one long pipeline.

_FLATTENED = names(
    "program list pipeline redirected_statement command command_name negated_command do_group "
    "declaration_command unset_command variable_assignments file_redirect herestring_redirect "
    "elif_clause else_clause case_item"
)
_BLOCKS = names(
    "subshell compound_statement if_statement while_statement for_statement case_statement "
    "c_style_for_statement function_definition"
)
_JOINS = {"&&": "&&", "||": "||", "|": "|", "|&": "|", "&": "&", ";": ";"}
_REDIRECTS = names("> >> >| &> &>> >& < <& <<<")
_DECLARATIONS = names("export declare local readonly typeset unset")
_IGNORED = names("comment file_descriptor >&- <&-")
_NEWLINE = re.compile(rb"(?<!\\)\n")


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


@cache
def _bash() -> "Language":
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Language(tree_sitter_bash.language())


def parse(text: str) -> tuple["Node", bytes]:
    from tree_sitter import Parser

    source = text.encode(errors="replace") + b"\n"
    if len(source) > MAX_BYTES or source.count(b"|") > MAX_PIPES:
        raise UnreadableError("it is too long")
    root = Parser(_bash()).parse(source).root_node
    if root.has_error:
        raise UnreadableError("it does not parse as bash")
    return root, source


def stages_of(block: "Node", source: bytes) -> list[Stage]:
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
            redirect = kind
        elif kind == "heredoc_redirect":
            raise UnreadableError("a heredoc in it has no end")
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
    """The leaves in source order, each with whether it is a block's own data."""
    pending = [(child, block.type) for child in reversed(block.children)]
    while pending:
        node, parent = pending.pop()
        if (kind := node.type) in _FLATTENED:
            pending.extend((child, kind) for child in reversed(node.children))
        else:
            in_header = parent in _BLOCKS or parent == "case_item"
            yield node, in_header and node.is_named and kind != "variable_assignment"
