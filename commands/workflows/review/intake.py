"""`intake` and `archive`: the steps that work on an OACP inbox as a whole."""

from ledger.chain import Chain
from ledger.errors import InputError, RefusedError
from ledger.text import storable
from ledger.vocabulary.review import Feedback
from loop_ledger.commands.sources.oacp.acceptance import MessageFile
from loop_ledger.commands.sources.oacp.delivery import deliver_newest
from loop_ledger.commands.sources.oacp.records import Record
from loop_ledger.commands.sources.oacp.shelving import check_name, retained
from loop_ledger.commands.sources.oacp.workspace import ARCHIVE, Project, find_project
from loop_ledger.commands.workflows.review import arguments
from loop_ledger.commands.workflows.review.github import PullRequest
from loop_ledger.commands.workflows.review.lookup import loop_of
from loop_ledger.commands.workflows.review.mailbox import Mailbox, still_needed
from loop_ledger.commands.workflows.review.status import Result, briefings
from loop_ledger.projections.loop.policy import identity_in, project_stream
from loop_ledger.projections.loop.state import FINAL
from loop_ledger.queries.audit.resumed import ResumedHistory
from loop_ledger.queries.git.checkout import Checkout


def intake(given: arguments.Intake, actor: str) -> Result:
    """Read your OACP inbox once: verify, record, hold or quarantine, then say what is next."""
    project = _project_of(given, actor)
    with Chain() as chain:
        mailbox = Mailbox(history := ResumedHistory(chain), project, actor, dry_run=given.dry_run)
        if given.as_feedback:
            _count_as_feedback(chain, mailbox, given)
        new = {
            record.file: record
            for records in mailbox.survey.messages.values()
            for record in records
        }
        touched = {record.stream for record in mailbox.records} | {*mailbox.pending.values()}
        loops, delivered = [], []
        for stream in mailbox.streams:
            if identity_in(stream)[0] != identity_in(project_stream(project.name))[0]:
                continue
            loaded = mailbox.load(stream)
            loop = loop_of(loaded.audit)
            is_ours = actor in (loop.author, loop.reviewer)
            if is_ours and not given.dry_run and loop.state not in FINAL:
                delivered += deliver_newest(chain, project, loaded.entries, actor)
            if is_ours and (loop.state not in FINAL or stream in touched):
                loops.append(loaded)
        loops.sort(key=lambda loaded: loaded.events[0].seq)
        standings = briefings(history, loops, given.oacp_dir)
    return {
        "dry_run": given.dry_run,
        "accepted": [_about(file) | {"new": file in new} for file in mailbox.pending],
        "held": [
            _about(file)
            | {"status": file.checked.status, "reason": reason}
            | {"quarantined": mailbox.quarantined.get(file)}
            for file, reason in mailbox.held.items()
        ],
        "delivered": delivered,
        "loops": standings,
    }


def _about(file: MessageFile) -> Result:
    return {
        "file": file.copy.label,
        "sha256": file.copy.sha256,
        "message_id": file.envelope.id,
        "type": file.envelope.kind,
        "from": file.sender,
        "pr": file.content.pr,
    }


def _count_as_feedback(chain: Chain, mailbox: Mailbox, given: arguments.Intake) -> None:
    """A reviewer may ask for changes on GitHub, and only say so in a notification."""
    named = (f for f in mailbox.pending if f.envelope.id == given.as_feedback)
    if (file := next(named, None)) is None or file.content.kind != "notification":
        raise InputError(
            f"{given.as_feedback} is no verified notification in your inbox. Check it."
        )
    if mailbox.survey.recorded.entry(file, "feedback"):
        return
    loop = loop_of(mailbox.load(stream := mailbox.pending[file]).audit)
    if file.sender != loop.reviewer or not loop.live or loop.state in FINAL:
        message = f"{given.as_feedback} is not from a reviewer who owes a verdict. Leave it be."
        raise RefusedError(message, code="loop.verdict-without-request")
    if not PullRequest(Checkout(), loop.repo, loop.pr or 0).view.asks_for_changes:
        message = (
            f"GitHub shows no change request on PR {loop.pr}. Ask {file.sender} for a verdict."
        )
        raise RefusedError(message, code="github")
    request = loop.live[-1]
    feedback = Feedback(
        to=loop.author,
        message_id=f"{given.as_feedback}/feedback",
        parent_message_id=request.message_id,
        conversation_id=loop.conversation,
        round=request.round,
        blocking_count=None,
    )
    record = Record(file, stream, feedback, file.id_of("feedback"), file.time)
    draft = record.draft(chain.name_with_role("importer"))
    if given.dry_run:
        mailbox.unwritten.setdefault(stream, []).append(draft)
    else:
        chain.append([draft])


def archive(given: arguments.Archive, actor: str) -> Result:
    """Move messages that are done with from your OACP inbox to its archive."""
    project = _project_of(given, actor)
    if given.digest and given.file is None:
        raise InputError("--digest is that of one file. Name it with --file.")
    notes: list[str] = []
    with Chain() as chain:
        chain.keyring.grant_held(actor, chain.reader.trust())
        mailbox = Mailbox(ResumedHistory(chain), project, actor, dry_run=given.dry_run)
        if given.file is not None:
            moved = [_archive_named(mailbox, project, actor, given.file, given.digest)]
        else:
            streams = dict.fromkeys(mailbox.pending.values())
            moved = [path for name in streams for path in mailbox.archive_finished(name, notes)]
    return {"ok": not notes, "dry_run": given.dry_run, "archived": moved, "notes": notes}


def _archive_named(
    mailbox: Mailbox, project: Project, actor: str, name: str, digest: str | None
) -> str:
    check_name(name)
    for file, stream in mailbox.pending.items():
        if file.copy.name == name:
            loop = loop_of(mailbox.load(stream).audit)
            if owed := still_needed(loop, file.envelope.id):
                message = f"RETAINED: loop.archived-early keeps {name} in the inbox until {owed}."
                raise RefusedError(message, code="loop.archived-early")
            return mailbox.archive(file, stream, (digest or file.copy.sha256).lower())
    if any(file.copy.name == name for file in mailbox.survey.changed):
        raise retained(f"{name} has changed since it was accepted. Keep it as evidence.")
    if any(file.copy.name == name for file in mailbox.held):
        message = f"RETAINED: {name} is held, and loop.unverified-processed keeps it in the inbox."
        raise RefusedError(message, code="loop.unverified-processed")
    target = project.folder(actor, ARCHIVE, name)
    for file in mailbox.survey.accepted:
        if (file.copy.agent, file.copy.box, file.copy.name) != (actor, ARCHIVE, name):
            continue
        if digest is None or digest.lower() == file.copy.sha256:
            return storable(str(target))
    raise retained(f"{name} is no message in the inbox of {actor}. Run `ledger review intake`.")


def _project_of(given: arguments.Inbox, actor: str) -> Project:
    if (project := find_project(given.oacp_dir, given.project)) is None:
        raise InputError(
            "this reads an OACP inbox, and there is no `.oacp` marker here. Pass --oacp-dir; "
            "or, with the ledger alone, run `ledger review status`."
        )
    if actor not in project.agents():
        raise InputError(f"{actor} is no agent of the OACP project {project.name}. Check --as.")
    return project
