"""The commands that look after a ledger, and `waive`, which accepts a problem in it."""

from typing import Annotated

import typer

from ledger.chain import Chain, acting_name
from ledger.errors import InputError
from loop_ledger.commands.cli import options
from loop_ledger.commands.terminal import console


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.AUDIT)(waive)
    for command in (doctor, redact, backup, restore, move, recover):
        app.command(rich_help_panel=options.MAINTAIN)(command)


def waive(
    rule: Annotated[str, typer.Argument(metavar="RULE", help="As `ledger replay` names it.")],
    reason: options.Reason,
    seq: Annotated[
        int | None, typer.Option("--seq", metavar="SEQ", help="The entry that raised it.")
    ] = None,
    stream: options.Stream = None,
    since: Annotated[int | None, typer.Option(metavar="SEQ", help="From this entry on.")] = None,
    until: Annotated[int | None, typer.Option(metavar="SEQ", help="Up to this entry.")] = None,
    head: Annotated[
        str | None,
        typer.Option(metavar="REV", help="The commit whose failed or unmet check is accepted."),
    ] = None,
    actor: options.As = None,
) -> None:
    """Accept a problem, as a human. It stays visible, but no longer fails an audit."""
    from loop_ledger.commands.admin import rules
    from loop_ledger.commands.cli.views.replay import waiver_line

    wanted = rules.Selection(rule=rule, seq=seq, stream=stream, since=since, until=until)
    if head is not None:
        if wanted != rules.Selection(rule=rule):
            raise InputError("--head names a commit, and no entry. Leave the other options out.")
        accepted = rules.waive_head(rule, head, reason=reason, actor=acting_name(actor))
        console.say(f"Waived {rule} for the commit {accepted.head}, as entry {accepted.seq}.")
        return
    waived = rules.waive(wanted, reason=reason, actor=acting_name(actor))
    console.say(waiver_line(waived.problems, [receipt.seq for receipt in waived.receipts]))


def doctor(as_json: options.Json = False) -> int:
    """Check the store, keys, file modes, hooks, sessions, server and unrecorded events."""
    from loop_ledger.commands.admin.doctor import examine
    from loop_ledger.commands.cli.views.admin import doctor_lines

    diagnoses = examine()
    code = max(each.exit_code for each in diagnoses)
    if as_json:
        console.say_json({"ok": not code, "findings": diagnoses})
    else:
        console.say(*doctor_lines(diagnoses))
    return code


def redact(
    seq: Annotated[int, typer.Argument(metavar="SEQ", help="The entry to erase.")],
    reason: options.Reason,
    shared_too: Annotated[
        bool, typer.Option("--shared-too", help="Erase attachments that other entries share.")
    ] = False,
    actor: options.AsOwner = None,
) -> None:
    """Erase an entry's data and attachments for good. The chain still verifies."""
    from loop_ledger.commands.admin import redaction
    from loop_ledger.commands.admin.keys import owner_name
    from loop_ledger.commands.cli.views.admin import redaction_lines

    with Chain() as chain:
        owner = owner_name(chain, actor)
        erased = redaction.redact(chain, seq, reason=reason, owner=owner, shared_too=shared_too)
    console.say(*redaction_lines(erased))


def backup(folder: Annotated[str, typer.Argument(metavar="DIR", help="A new folder.")]) -> None:
    """Make a verified copy of the ledger. Agents can go on writing meanwhile."""
    from loop_ledger.commands.admin.lifecycle import back_up
    from loop_ledger.commands.cli.views.admin import backup_lines

    console.say(*backup_lines(back_up(folder)))


def restore(
    path: Annotated[str, typer.Argument(metavar="PATH", help="An export, or a backup's folder.")],
    db: Annotated[
        str | None, typer.Option(metavar="URL", help="Restore into this PostgreSQL database.")
    ] = None,
) -> None:
    """Build a ledger from an export or a backup, where there is none yet."""
    from loop_ledger.commands.admin import lifecycle
    from loop_ledger.commands.cli.views.admin import restore_lines

    console.say(*restore_lines(lifecycle.restore(path, db)))


def move(
    db: Annotated[str, typer.Option(metavar="URL", help="An empty PostgreSQL database.")],
) -> None:
    """Move this ledger to PostgreSQL, with every hash unchanged."""
    from loop_ledger.commands.admin.lifecycle import MOVED_FILE, move_to_postgres
    from loop_ledger.commands.cli.views.admin import move_lines

    console.say(*move_lines(move_to_postgres(db), db, MOVED_FILE))


def recover(
    to: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Start it here, and do not rename the damaged folder."),
    ] = None,
    db: Annotated[
        str | None, typer.Option(metavar="URL", help="Start it in this PostgreSQL database.")
    ] = None,
    passphrase: options.Passphrase = False,
) -> None:
    """After damage, start a new ledger that names the last good entry of this one."""
    from loop_ledger.commands.admin import lifecycle
    from loop_ledger.commands.cli.views.admin import recovery_lines

    done = lifecycle.recover(target=to, url=db, lock_owner_key=passphrase)
    console.say(*recovery_lines(done, db, is_elsewhere=bool(to)))
