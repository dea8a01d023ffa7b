"""Turns the docstrings and comments of the source into Markdown."""

import ast
import inspect
import sys
from functools import cache


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    cells = ([cell.replace("|", "\\|") for cell in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


def description(documented):
    """Return the docstring of a class or module, with one line for each paragraph."""
    assert documented.__doc__, f"{documented} needs a docstring for the reference."
    paragraphs = inspect.cleandoc(documented.__doc__).split("\n\n")
    return "\n\n".join(" ".join(paragraph.split()) for paragraph in paragraphs) + "\n"


def comment_on(struct, field):
    """Return the comment beside or above a field, in the nearest class that declares it."""
    owner = next(base for base in struct.__mro__ if field in inspect.get_annotations(base))
    lines, tree = source_of(owner.__module__)
    [definition] = [node for node in tree.body if getattr(node, "name", "") == owner.__name__]
    fields = (node for node in definition.body if isinstance(node, ast.AnnAssign))
    [node] = [node for node in fields if node.target.id == field]
    comments = [lines[node.end_lineno - 1][node.end_col_offset :]]
    above = node.lineno - 2
    while lines[above].lstrip().startswith("#"):
        comments.insert(0, lines[above])
        above -= 1
    return " ".join(comment.lstrip("# ") for comment in comments).strip()


@cache
def source_of(module_name):
    source = inspect.getsource(sys.modules[module_name])
    return source.splitlines(), ast.parse(source)
