"""A review as a tree of headings, list items, table rows and lines."""

import re
from collections.abc import Iterator

import msgspec
from markdown_it import MarkdownIt
from markdown_it.token import Token

from loop_ledger.commands.sources.reviews import wording

HEADING = "heading"
ITEM = "item"
ROW = "row"
LINE = "line"
CODE = "code"
_RULE = "rule"
# Below Markdown's six levels: a `<summary>`, and lines that only look like headings.
_SUMMARY = 7
_CAPTION = 8
_BOLD_TITLE = 9

# Only blocks are parsed, since the gate must find each word again in the file. Rows are split
# here too: ArcheFlow's tables need no head. Reviews indent freely, and mean no code by it.
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).disable(["inline", "code", "reference"])
_MARKERS = re.compile(r"(?:[\s>]++|[-+*\u2022](?=\s)|#{1,6}+(?![0-9]))*+").match
_FENCE = re.compile(r"[\s>]*+(`{3,}+|~{3,}+)\s*+(\w*+)\s*+").fullmatch
_RULER = re.compile(r"[\s>|:]*+-[-\s|:]*+").fullmatch
_BOLD_LINE = re.compile(r"[^\w*]*+(\*\*|__)(?:(?!\1).)++\1:?\s*+(?:[(\[`].*|\W*+)").fullmatch
_ONLY_TAGS = re.compile(
    r"(?:\s*+(?:</?(?:details|blockquote|br|p|hr)\b[^<>]*+>|<!--.*-->))++\s*+"
).fullmatch
_PIPE = re.compile(r"(?<!\\)\|")
_CODE_OR_PIPE = re.compile(r"`[^`]*+`|(?<!\\)\|")


class Node(msgspec.Struct):
    kind: str
    start: int  # Lines count from 0, and `end` is the first that is no longer the node's.
    end: int
    text: str = ""  # The rest of its first line, from column `offset`.
    offset: int = 0
    children: list["Node"] = []
    level: int = 0
    opens: bool = False  # Whether it is the first line of a paragraph.
    cells: list[tuple[int, str]] = []  # Each with its column.
    header: list[str] | None = None

    @property
    def is_true_heading(self) -> bool:
        return self.kind == HEADING and self.level < _CAPTION

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()


class Outline:
    def __init__(self, lines: list[str]) -> None:
        self.lines = _unwrapped(lines)
        self.fenced: set[int] = set()
        self.unclosed: int | None = None  # The line of a fence that is left open.
        blocks = self._blocks(iter(_MARKDOWN.parse("\n".join(self.lines) + "\n")))
        self.root = self._nested(blocks)

    def _blocks(self, tokens: Iterator[Token]) -> list[Node]:
        """Make nodes of the tokens, up to the end of the list item that they are in."""
        nodes: list[Node] = []
        for token in tokens:
            start, end = token.map or (0, 0)
            if token.type == "list_item_close":
                break
            if token.type == "list_item_open":
                nodes += self._item(start, end, self._blocks(tokens))
            elif token.type == "hr":
                nodes.append(Node(_RULE, start, end))
            elif token.type == "fence":
                nodes.append(self._code(token, start, end))
            elif token.type == "heading_open" and self._is_meant(token, start, end):
                heading = self._node(HEADING, start)
                heading.level = int(token.tag[1])
                nodes.append(heading)
            elif token.type in ("heading_open", "paragraph_open"):
                nodes += self._paragraph(start, end)
        return self._with_sublists(nodes)

    def _with_sublists(self, nodes: list[Node]) -> list[Node]:
        """Give a numbered item the bullets that follow it, though they are not indented."""
        kept: list[Node] = []
        for node in nodes:
            last = kept[-1] if kept else node
            is_close = bool(self.lines[node.start - 1].strip()) or last.end - last.start <= 2
            is_bullet = node.kind == ITEM and not _is_counted(node)
            if _is_counted(last) and is_bullet and is_close:
                last.children = [*last.children, node]
                last.end = node.end
            else:
                kept.append(node)
        return kept

    def _is_meant(self, heading: Token, start: int, end: int) -> bool:
        """Say whether a heading was meant as one. `---` straight under a paragraph is a rule."""
        return end == start + 1 or (end == start + 2 and self.lines[end - 1].strip() != "---")

    def _node(self, kind: str, number: int) -> Node:
        line = self.lines[number]
        offset = markers.end() if (markers := _MARKERS(line)) else 0
        return Node(kind, number, number + 1, line[offset:], offset)

    def _item(self, start: int, end: int, inside: list[Node]) -> list[Node]:
        if not inside or inside[0].kind != LINE:
            return inside
        item = self._node(ITEM, inside[0].start)
        # Markdown takes an unindented line into the item above it. Its writer seldom means that.
        own = next(
            (n for n, node in enumerate(inside) if n and self.lines[node.start][:1] not in " \t>"),
            len(inside),
        )
        item.children = [node for node in inside[1:own] if node.kind != _RULE]
        item.end = inside[own].start if own < len(inside) else end
        return [item, *inside[own:]]

    def _code(self, token: Token, start: int, end: int) -> Node:
        self.fenced.update(range(start, end))
        is_closed = token.content.count("\n") == end - start - 2
        if not is_closed and not any(map(str.strip, self.lines[end:])):
            self.unclosed = start
        return Node(CODE, start, end)

    def _paragraph(self, start: int, end: int) -> Iterator[Node]:
        header: list[str] | None = None
        in_table = False
        for number in range(start, end):
            node = self._node(LINE, number)
            node.opens = number == start
            if _RULER(node.text):
                continue
            cells = _cells(node, header) if "|" in node.text else []
            names = [wording.plain(cell).lower() for _, cell in cells]
            is_ruled = number + 1 < end and "|" in (below := self.lines[number + 1])
            is_head = bool(is_ruled and _RULER(below)) or "severity" in names or "impact" in names
            in_table = bool(cells) and (in_table or is_head or node.text.startswith("|"))
            if in_table:
                node.kind = ROW
                node.cells = cells
                node.header = None if is_head else header
                node.opens = is_head
                header = names if is_head else header
            else:
                header = None
            yield node

    def _nested(self, blocks: list[Node]) -> Node:
        """Nest the blocks under their headings."""
        path = [Node(HEADING, 0, len(self.lines))]
        for node in blocks:
            if node.kind == LINE and (level := _level_of(node, self.lines[node.start])):
                node.kind = HEADING
                node.level = level
            ended = _level_ended_by(node, path[-1])
            while ended and path[-1].level >= ended:
                path.pop().end = node.start
            if node.kind == _RULE or (node.kind == LINE and _ONLY_TAGS(node.text)):
                continue
            path[-1].children.append(node)
            if node.kind == HEADING:
                node.end = len(self.lines)
                path.append(node)
        return path[0]


def _level_ended_by(node: Node, above: Node) -> int:
    """Return the level of the headings that `node` ends, or 0. `above` is the innermost one."""
    if node.text.startswith("</details>"):
        return _SUMMARY
    is_bold = node.kind in (LINE, HEADING) and node.text.startswith("**")
    is_numbered = bool(wording.number_in(node.text))
    has_list = above.level == _CAPTION and above.children and above.children[0].kind == ITEM
    if has_list and is_bold and not (is_numbered or wording.field_in(node.text)):
        return _CAPTION  # A caption such as `**Nits:**` heads only its list.
    if above.level == _BOLD_TITLE and (node.kind == _RULE or (is_bold and is_numbered)):
        return _BOLD_TITLE
    return node.level


def _is_counted(node: Node) -> bool:
    return node.kind == ITEM and bool(re.match(r"[0-9]++[.)] ", node.text))


def _level_of(node: Node, line: str) -> int:
    if "<summary>" in node.text:
        return _SUMMARY
    if line.startswith("##"):  # With no space after the marks.
        return min(len(line) - len(line.lstrip("#")), 6)
    title = wording.plain(node.text)
    is_bold = _BOLD_LINE(node.text)
    is_short = node.opens and len(title.partition(" (")[0]) < 40 and ": " not in title
    if not (is_bold or is_short) or wording.field_in(node.text):
        return 0
    if is_bold and wording.is_ruling(title):
        return _CAPTION
    is_set_off = is_bold or title.endswith(":") or title.isupper() or title[:1] + title[-1:] == "[]"
    if wording.is_caption(title) and (is_set_off or len(title.partition(" (")[0].split()) <= 2):
        return _CAPTION
    return _BOLD_TITLE if is_bold and node.opens and not title.endswith(":") else 0


def _cells(row: Node, header: list[str] | None) -> list[tuple[int, str]]:
    cells = _split(row, _PIPE)
    if header and len(cells) > len(header):
        whole_code = _split(row, _CODE_OR_PIPE)  # As in `a || b`.
        return whole_code if len(whole_code) == len(header) else cells
    return cells


def _split(row: Node, separator: re.Pattern[str]) -> list[tuple[int, str]]:
    text = row.text
    pipes = [match.start() for match in separator.finditer(text) if match[0] == "|"]
    edges = list(zip([-1, *pipes], [*pipes, len(text)], strict=True))
    if pipes and not text[pipes[-1] + 1 :].strip():
        edges.pop()
    if pipes and not text[: pipes[0]].strip():
        edges.pop(0)
    return [(row.offset + left + 1, text[left + 1 : right]) for left, right in edges]


def _unwrapped(lines: list[str]) -> list[str]:
    """Take the fence off a review that is handed over as one block of Markdown."""
    filled = [number for number, line in enumerate(lines) if line.strip()]
    if len(filled) > 1 and (opening := _FENCE(lines[filled[0]])):
        is_markdown = opening[2].lower() in ("markdown", "md")
        if is_markdown and lines[filled[-1]].strip() == opening[1]:
            edges = (filled[0], filled[-1])
            return ["" if number in edges else line for number, line in enumerate(lines)]
    return lines
