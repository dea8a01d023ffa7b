"""`ledger rules`."""

from typing import Annotated

import typer

from ledger.text import counted
from loop_ledger.commands.cli import options
from loop_ledger.commands.terminal import console


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Write, adopt and list your team's own rules.")
    group.command()(starter)
    group.command()(adopt)
    group.command("list")(list_rules)
    app.add_typer(group, name="rules", rich_help_panel=options.AUDIT)


def starter() -> None:
    """Print a rules file to start from. Try it with `ledger replay --rules FILE`."""
    from loop_ledger.queries.team.files import starter_text

    console.write(starter_text().encode())


def adopt(
    file: Annotated[str, typer.Argument(metavar="FILE", help="The rules, in TOML.")],
    actor: options.As = None,
) -> None:
    """Put a rules file in force, as a human. It replaces any earlier one."""
    from ledger.chain import acting_name
    from loop_ledger.commands.admin.rules import adopt as adopt_rules
    from loop_ledger.queries.team.files import read_rules

    name = acting_name(actor)
    adopted = adopt_rules(read_rules(file), actor=name)
    if not adopted.is_new:
        console.say(f"These rules already hold, since entry {adopted.seq}.")
        return
    count = counted(len(adopted.rules.severity_of), "rule")
    if declared := adopted.rules.declared:
        count += f" and {counted(len(declared), 'check')}"
    console.say(f"Adopted {count}, as entry {adopted.seq}. What is recorded from now on is judged.")
    if adopted.given_up:
        console.say(f"Dropped, or now only a warning: {', '.join(adopted.given_up)}.")


def list_rules(as_json: options.Json = False) -> None:
    """Show the team's rules that are in force, and how often each has fired."""
    from shutil import get_terminal_size

    from ledger.chain import Chain
    from loop_ledger.commands.cli.views.columns import lined_up
    from loop_ledger.commands.terminal.progress import progress
    from loop_ledger.projections.team.adoptions import rules_in_force
    from loop_ledger.queries.audit.history import resume
    from loop_ledger.queries.audit.integrity import Checks

    with Chain() as chain:
        problems, adoptions = resume(
            chain,
            lambda history: (history.raised, history.trust.adoptions),
            Checks(progress=progress),
        )
    listed = rules_in_force(adoptions, problems)
    for seq, doubt in adoptions.void.items():
        console.warn(f"the adoption at entry {seq} is void: {doubt.why}.")
    if as_json:
        console.say_json(listed)
        return
    if not adoptions.held:
        console.say("Only the built-in rules hold. `ledger setup` adopts the starter's.")
        return
    width = max((len(item.rule) for item in listed), default=0)
    rows = [("Severity", "Fired", "Waived", "Rule")]
    for item in listed:
        about = f"{item.rule:{width}}  {item.message or '(built in, and raised)'}"
        rows.append((item.severity, f"{item.fired:,}", f"{item.waived:,}", about))
    columns = max(get_terminal_size((200, 0)).columns, width + 50)
    console.say(adoptions.held[-1].title, "", *lined_up(rows, columns, right=(1, 2)))
    if declared := adoptions.latest.declared:
        console.say("", *(f"Check {each.name} ({each.kind}): {each.run}" for each in declared))
    if runners := [f"{run.text} ({kind})" for kind, run in adoptions.latest.checks]:
        console.say("", f"Also counted as checks: {', '.join(runners)}")
