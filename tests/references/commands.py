"""Writes docs/commands.md from the commands' own help."""

from collections import Counter

import typer

from loop_ledger.commands.cli import build_app, options
from tests.references.markdown import table

OFTEN = 5  # An option that so many commands take alike is explained once.
HEAD = """\
# Commands

`ledger COMMAND --help` prints the same text. See also the
[exit codes](recording.md#exit-codes-and-errors).
"""


def commands(group, words=("ledger",)):
    for name, command in getattr(group, "commands", {}).items():
        if not command.hidden:
            yield (*words, name), command
            yield from commands(command, (*words, name))


def all_commands():
    return list(commands(typer.main.get_command(build_app())))


def page():
    found = all_commands()
    panel_of = {words[1]: command.rich_help_panel for words, command in found if len(words) == 2}
    uses = Counter(row for _, command in found for row in _rows(command) if row[0][:2] == "--")
    shared = {row for row, count in uses.items() if count >= OFTEN}
    parts = [HEAD]
    for panel in options.PANELS:
        parts.append(f"## {panel}\n")
        parts += [_section(*each, shared) for each in found if panel_of[each[0][1]] == panel]
    return "\n".join([*parts, "## Shared options\n", _table(sorted(shared))])


def _section(words, command, shared):
    parts = [f"### `{' '.join(words)}`\n", f"{command.help}\n"]
    if own := [row for row in _rows(command) if row not in shared]:
        parts.append(_table(own))
    if flags := [f"`{row[0].split()[0]}`" for row in _rows(command) if row in shared]:
        parts.append(f"[Shared options](#shared-options): {', '.join(flags)}.\n")
    return "\n".join(parts)


def _rows(command):
    return [(_spelling(each), _meaning(each)) for each in command.params if not each.hidden]


def _table(rows):
    return table(["Takes", "Meaning"], [(f"`{spelling}`", meaning) for spelling, meaning in rows])


def _spelling(parameter):
    value = parameter.metavar or parameter.name.upper()
    if parameter.param_type_name == "option":
        flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
        value = flags if parameter.is_flag else f"{flags} {value}"
    return value


def _meaning(parameter):
    notes = [parameter.help or ""]
    if parameter.required:
        notes.append("Required.")
    elif parameter.default and parameter.default is not True:
        notes.append(f"Default: `{getattr(parameter.default, 'value', parameter.default)}`.")
    if parameter.envvar:
        notes.append(f"Default: `${parameter.envvar}`.")
    return " ".join(notes).strip()
