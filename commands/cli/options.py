"""Options that mean the same in every command, and the groups of `ledger --help`."""

from typing import Annotated, Final

import typer

SET_UP: Final = "Set up"
RECORD: Final = "Record"
WORKFLOWS: Final = "Run a workflow"
AUDIT: Final = "Audit"
QUERY: Final = "Look and query"
EVIDENCE: Final = "Give evidence"
MAINTAIN: Final = "Maintain"
PANELS: Final = (SET_UP, RECORD, WORKFLOWS, AUDIT, QUERY, EVIDENCE, MAINTAIN)


def _masked(text: str) -> str:
    from loop_ledger.commands.masking import ledger_masker

    return ledger_masker().text(text)


As = Annotated[
    str | None, typer.Option("--as", metavar="NAME", help="Who signs. Default: LEDGER_AS.")
]
AsOwner = Annotated[
    str | None,
    typer.Option("--as", metavar="NAME", help="The owner who signs. Default: the one held here."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would happen; change nothing.")]
Stream = Annotated[str | None, typer.Option("--stream", metavar="S", help="Only this stream.")]
Reason = Annotated[
    str,
    typer.Option("--reason", metavar="TEXT", help="The reason, for the record.", callback=_masked),
]
Output = Annotated[
    str | None, typer.Option("--output", "-o", metavar="FILE", help="Write to this file.")
]
RulesFile = Annotated[
    str | None,
    typer.Option("--rules", metavar="FILE", help="Try this rules file on all of history."),
]
AddedRules = Annotated[
    str | None,
    typer.Option("--rules", metavar="FILE", help="Also apply this rules file to all of history."),
]
Require = Annotated[
    list[str] | None,
    typer.Option(
        "--require",
        metavar="WHAT",
        help="Also demand this: record, review, cycle, self-review, or that a check passed (tests, "
        "lint, types, build, a declared check or a command). Repeatable.",
    ),
]
Repo = Annotated[
    str | None,
    typer.Option(
        "--repo", metavar="OWNER/NAME", help="The repository. Default: from the git remote."
    ),
]
Root = Annotated[
    str | None,
    typer.Option("--root", metavar="KEY", help="Fail unless this is the ledger's root key."),
]
CheckpointFile = Annotated[
    str | None,
    typer.Option(
        "--checkpoint", metavar="FILE", help="Fail unless the ledger extends this checkpoint."
    ),
]
PolicyFile = Annotated[
    str | None,
    typer.Option(
        "--policy", metavar="FILE", help="Fail unless these witnesses cosigned the checkpoint."
    ),
]
MaxAge = Annotated[
    str | None,
    typer.Option("--max-age", metavar="AGE", help="With --policy: the oldest to accept, as 1h."),
]
Remote = Annotated[
    str | None,
    typer.Option("--remote", metavar="REMOTE", help="Read what was pushed to this git remote."),
]
TeamFile = Annotated[
    str | None,
    typer.Option(
        "--team", metavar="FILE", help="With --remote: the file that lists the team's ledgers."
    ),
]
Export = Annotated[
    str | None, typer.Option("--export", metavar="FILE", help="Read an export, not the ledger.")
]
ExportArgument = Annotated[
    str | None,
    typer.Argument(
        metavar="[FILE]", help="An export, or - for standard input. Default: the ledger."
    ),
]
Passphrase = Annotated[
    bool, typer.Option("--passphrase", help="Ask for a passphrase to lock the new key with.")
]
