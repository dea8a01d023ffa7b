"""Generates the reference pages from the code. `make docs` writes them."""

from tests.references import commands, events, rules, tables

GENERATORS = {"commands.md": commands, "events.md": events, "rules.md": rules, "tables.md": tables}


def page(name):
    notice = "<!-- `make docs` generates this page from the code. Edit the text there. -->\n\n"
    return notice + GENERATORS[name].page()
