"""A word of the syntax tree, as the program would get it."""

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node

_ESCAPE = re.compile(r"\\\n|\\(.)")
_QUOTED_ESCAPE = re.compile(r'\\\n|\\([$`"\\])')
_C_ESCAPE = re.compile(r"\\(.)")
_C_ESCAPES = {"n": "\n", "t": "\t"}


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
    source, start, position = node.text or b"", node.start_byte, 1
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
    """The outermost `$(...)`, backquotes and `<(...)` in a word."""
    pending = [node]
    while pending:
        node = pending.pop()
        if node.type in ("command_substitution", "process_substitution"):
            yield node
        else:
            pending.extend(reversed(node.named_children))
