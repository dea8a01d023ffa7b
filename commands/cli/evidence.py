"""The commands that give others evidence: exports, checkpoints, proofs and pushes."""

import os
from typing import Annotated

import typer

from ledger.errors import InputError
from ledger.text import counted, shorten
from loop_ledger.commands.cli import options
from loop_ledger.commands.terminal import console

Against = Annotated[
    str | None,
    typer.Option(
        "--checkpoint", metavar="FILE", help="Prove against this checkpoint, not a new one."
    ),
]
Witnesses = Annotated[
    str | None, typer.Option(metavar="FILE", help="Have the witnesses of this policy cosign it.")
]
OldCheckpoint = Annotated[
    str | None, typer.Option("--from", metavar="FILE", help="The older of two checkpoints.")
]


def register(app: typer.Typer) -> None:
    for command in (export, checkpoint, prove, check_proof, push, allow):
        app.command(rich_help_panel=options.EVIDENCE)(command)


def export(
    stream: Annotated[
        str | None, typer.Option(metavar="S", help="Only this stream, with a proof for each entry.")
    ] = None,
    output: options.Output = None,
    checkpoint: Against = None,
    parquet: Annotated[
        str | None, typer.Option(metavar="DIR", help="Write the SQL tables as Parquet instead.")
    ] = None,
) -> None:
    """Write the ledger as one file, which `verify` and `replay` can check anywhere."""
    from loop_ledger.commands.admin import evidence

    if checkpoint is not None and stream is None:
        raise InputError("--checkpoint is for the export of one stream. Add --stream.")
    if parquet is not None:
        if stream is not None or output is not None:
            raise InputError("--parquet writes every table, whole. Leave out --stream and -o.")
        from loop_ledger.commands.admin.parquet import export_parquet

        for name, rows in export_parquet(parquet).items():
            console.say(f"{os.path.join(parquet, name)}: {counted(rows, 'row')}")
    elif stream is None:
        evidence.export_ledger(output)
    else:
        evidence.export_stream(stream, output, checkpoint)


def checkpoint(
    root: options.Root = None,
    checkpoint: options.CheckpointFile = None,
    policy: Witnesses = None,
) -> None:
    """Print a signed checkpoint. Keep it elsewhere to detect a later rollback or rewrite."""
    from ledger.evidence.policy import read_policy
    from loop_ledger.commands.admin.evidence import take_checkpoint
    from loop_ledger.queries.audit.integrity import Checks, verify_intact

    witnesses = None if policy is None else read_policy(policy)
    verified = verify_intact(checks=Checks(root=root, checkpoint=checkpoint))
    taken = take_checkpoint(verified, witnesses)
    console.write(taken.checkpoint.note.encode())
    for failure in taken.failures:
        console.warn(f"{failure}.")


def prove(
    seq: Annotated[int | None, typer.Argument(metavar="SEQ", help="The entry to prove.")] = None,
    old: OldCheckpoint = None,
    checkpoint: Against = None,
    output: options.Output = None,
) -> None:
    """Prove that an entry is in the log, or that the log only grew since a checkpoint."""
    from loop_ledger.commands.admin.evidence import consistency_proof, inclusion_proof
    from loop_ledger.commands.terminal.outputs import write_output

    if seq is not None and old is None:
        proof = inclusion_proof(seq, checkpoint)
    elif old is not None and seq is None:
        proof = consistency_proof(old, checkpoint)
    else:
        raise InputError("say what to prove: either an entry's SEQ, or --from a checkpoint.")
    write_output(output, [proof.encode()], is_public=True)


def check_proof(
    proof: Annotated[str, typer.Argument(metavar="FILE", help="What `ledger prove` wrote.")],
    key: Annotated[
        list[str],
        typer.Option("--key", metavar="KEY", help="A verifier key that you trust. Repeatable."),
    ],
    old: OldCheckpoint = None,
    entry: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="An export with the entry, to check its data."),
    ] = None,
) -> None:
    """Check a proof offline. It needs no ledger."""
    from loop_ledger.commands.admin import evidence
    from loop_ledger.commands.cli.views.admin import proof_lines

    console.say(*proof_lines(evidence.check_proof(proof, key, old_file=old, entry_file=entry)))


def push(
    remote: Annotated[
        str | None,
        typer.Argument(
            metavar="[REMOTE]", help="A name or URL. Default: git's ledger.remote, else origin."
        ),
    ] = None,
    with_sessions: Annotated[
        bool,
        typer.Option("--with-sessions", help="Send all data: prompts, output, attachments too."),
    ] = False,
    policy: Witnesses = None,
) -> None:
    """Share this ledger through a git remote, without its prompts, replies, files and output."""
    from ledger.evidence.policy import read_policy
    from loop_ledger.commands.admin.push import push as push_view
    from loop_ledger.commands.cli.views.team import pushed_lines

    witnesses = None if policy is None else read_policy(policy)
    pushed = push_view(remote, with_sessions=with_sessions, policy=witnesses)
    console.say(*pushed_lines(pushed))
    for warning in pushed.warnings:
        console.warn(warning)


def allow(
    reason: options.Reason,
    seqs: Annotated[
        list[int] | None,
        typer.Argument(
            metavar="[SEQ]...", help="The entries that `ledger push` named, or a denial."
        ),
    ] = None,
    call: Annotated[
        bool,
        typer.Option("--call", help="Let a denied call pass once. With no SEQ, the last one."),
    ] = False,
    actor: options.As = None,
) -> None:
    """As a human, allow one denied call, or let `ledger push` send what looks like a secret."""
    from ledger.chain import acting_name
    from loop_ledger.commands.admin import allowances, secrets

    if call and len(seqs or ()) <= 1:
        seq = seqs[0] if seqs else None
        allowed = allowances.allow_call(seq, reason=reason, actor=acting_name(actor))
        denial = allowed.denial
        console.say(
            f"Allowed once, despite {', '.join(denial.rules)}: {shorten(denial.call, 2000)}",
            f"Entry {allowed.seq} records that. Tell the agent to make the same call again.",
        )
    elif seqs and not call:
        receipt = secrets.allow(seqs, reason=reason, actor=acting_name(actor))
        console.say(f"Allowed; entry {receipt.seq} records that. Run `ledger push` again.")
    else:
        raise InputError(
            "give --call for one denied call, or the entries that `ledger push` named."
        )
