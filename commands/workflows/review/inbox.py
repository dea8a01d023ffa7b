"""An agent's OACP inbox: takes in what has come, and archives what is done with."""

import msgspec

from ledger.chain import Chain
from ledger.errors import InputError, RefusedError
from ledger.text import storable
from ledger.vocabulary.review import Feedback
from ledger.write.drafts import Draft, draft_of
from loop_ledger.commands.sources.oacp.message_files import MessageFile
from loop_ledger.commands.sources.oacp.outgoing import deliver_newest
from loop_ledger.commands.sources.oacp.signatures import INVALID
from loop_ledger.commands.sources.oacp.survey import PendingEvent, Survey, archived, drafts_of
from loop_ledger.commands.sources.oacp.workspace import (
    ARCHIVE,
    INBOX,
    Project,
    archive_file,
    check_name,
    find_project,
    quarantine,
    retained,
)
from loop_ledger.commands.workflows.review import arguments
from loop_ledger.commands.workflows.review.github import PullRequest
from loop_ledger.commands.workflows.review.status import LoopStatus, list_loops, loop_of
from loop_ledger.projections.audit.streams import audit_stream
from loop_ledger.projections.loop.facts import ALL_LOOPS
from loop_ledger.projections.loop.policy import identity_in, project_stream
from loop_ledger.projections.loop.state import FINAL, STALE_LGTM, Loop
from loop_ledger.projections.model.event import Event
from loop_ledger.queries.audit.resumed import ResumedHistory
from loop_ledger.queries.audit.stream import Loaded
from loop_ledger.queries.git.checkout import Checkout


class Mailbox:
    """An agent's side of an OACP project.

    Making one records every message to or from `actor` that the ledger lacks. For someone with no
    folder in the project, such as a human, that is every message.
    """

    def __init__(
        self, history: ResumedHistory, project: Project, actor: str, *, dry_run: bool
    ) -> None:
        self._history = history
        chain = history.chain
        self._chain = chain
        self._project = project
        self._actor = actor
        self._dry_run = dry_run
        self.streams: list[str] = []
        agent = actor if actor in project.agents() else None
        self.survey = Survey(chain, project, self._find_streams, agent=agent)
        self.records = self.survey.records()
        self.unwritten: dict[str, list[Draft]] = {}  # By stream, in a dry run.
        self.held = {file: why for file, why in self.survey.held.items() if self._is_pending(file)}
        self.quarantined: dict[MessageFile, str] = {}
        if self.records:
            self._record()
        for file in self.held:
            if file.checked.status == INVALID and not dry_run:
                self._quarantine(file)

    def _quarantine(self, file: MessageFile) -> None:
        """Copy a forged file aside. It is held and on record anyway, so a failure stops nothing."""
        try:
            self.quarantined[file] = storable(str(quarantine(self._project, file.copy)))
        except OSError as error:
            self.held[file] += f"; dead_letter/ took no copy ({error.strerror})"

    def _find_streams(self) -> list[str]:
        self.streams = self._history.streams_under(ALL_LOOPS)
        return self.streams

    def _record(self) -> None:
        importer = self._chain.name_with_role("importer")
        drafts = list(drafts_of(self._chain, self.records, self.streams, importer))
        self.streams = list(dict.fromkeys([*self.streams, *(draft.stream for draft in drafts)]))
        if self._dry_run:
            for draft in drafts:
                self.unwritten.setdefault(draft.stream, []).append(draft)
        else:
            list(self._chain.writer.append_batch(drafts))

    def _is_pending(self, file: MessageFile) -> bool:
        return (file.copy.agent, file.copy.box) == (self._actor, INBOX)

    @property
    def pending(self) -> dict[MessageFile, str]:
        """The accepted messages in the actor's inbox, each with its stream."""
        return {f: stream for f, stream in self.survey.accepted.items() if self._is_pending(f)}

    @property
    def notes(self) -> list[str]:
        return [
            f"{f.copy.label} is held as {f.checked.status}: {why}" for f, why in self.held.items()
        ]

    def load(self, stream: str) -> Loaded:
        """Load a stream. In a dry run, the messages that were not recorded get negative seqs."""
        loaded = self._history.load(stream)
        drafts = self.unwritten.get(stream, [])
        for seq, draft in enumerate(drafts, -len(drafts)):
            place = (seq, stream, len(loaded.events) + 1, draft.type)
            at = draft.occurred_at or ""
            loaded.events.append(Event(*place, draft.actor, "importer", "", at, draft.data))
        if drafts:
            loaded.audit = audit_stream(stream, loaded.events, loaded.facts)
        return loaded

    def archive_finished(self, stream: str, notes: list[str]) -> list[str]:
        """Archive the loop's messages that are done with. `notes` gets those that must stay."""
        files = [file for file, home in self.pending.items() if home == stream]
        if not files:
            return []
        loop = loop_of(self.load(stream).audit)
        moved = []
        for file in files:
            message_id = file.envelope.id
            is_loop_input = file.content.kind.startswith("review_") or _is_pause(loop, message_id)
            if is_loop_input and _still_needed(loop, message_id) is None:
                try:
                    moved.append(self.archive(file, stream, file.copy.sha256))
                except RefusedError as error:
                    notes.append(error.message)
        return moved

    def archive(self, file: MessageFile, stream: str, digest: str) -> str:
        """Move, then record. After a crash between the two, the next survey sees the move."""
        inbox = self._project.folder(self._actor, INBOX)
        target = archive_file(inbox, file.copy.name, digest, dry_run=self._dry_run)
        if not self._dry_run and not self.survey.recorded.has_archived(file, stream):
            id = file.id_of("archive")
            self._chain.append([draft_of(archived(file), stream=stream, actor=self._actor, id=id)])
        return storable(str(target))


def _is_pause(loop: Loop, message_id: str | None) -> bool:
    return any(s.kind == "paused" and s.message_id == message_id for s in loop.timeline)


def _still_needed(loop: Loop, message_id: str | None) -> str | None:
    """Return what must happen before a message leaves the inbox, if anything."""
    steps = [step for step in loop.timeline if step.message_id == message_id]
    verdict = loop.last_verdict
    if not steps or message_id is None:
        return None
    if any(nit.status == "captured" and nit.seq == steps[0].seq for nit in loop.nits.values()):
        return "its nits are adopted"
    if loop.state in FINAL:
        return None
    if any(request.message_id == message_id for request in loop.live):
        return "it has a verdict or a replacement"
    if steps[0].kind == "paused" and any(request.paused for request in loop.live):
        return "the replacement has come"
    if verdict and verdict.addressed_id == message_id:
        return "the next verdict is sent"
    if verdict is None or verdict.message_id != message_id or verdict.followed:
        return None
    if verdict.approves:
        return "the next round is requested" if loop.state == STALE_LGTM else None
    return None if verdict.escalates else "addressed and the next request are sent"


class InboxMessage(msgspec.Struct, rename={"sender": "from"}):
    file: str
    sha256: str
    message_id: str | None
    type: str | None
    sender: str | None
    pr: int | None


class AcceptedMessage(InboxMessage):
    new: bool


class HeldFile(InboxMessage):
    status: str
    reason: str
    quarantined: str | None


class IntakeResult(msgspec.Struct):
    dry_run: bool
    accepted: list[AcceptedMessage]
    held: list[HeldFile]
    delivered: list[str]
    loops: list[LoopStatus]

    def summary(self) -> dict[str, object]:
        return {
            "dry_run": self.dry_run,
            "accepted": msgspec.to_builtins(self.accepted),
            "held": msgspec.to_builtins(self.held),
            "delivered": self.delivered,
            "loops": [loop.summary() for loop in self.loops],
        }


class ArchiveResult(msgspec.Struct):
    ok: bool
    dry_run: bool
    archived: list[str]
    notes: list[str]  # Why a message must stay.

    def summary(self) -> dict[str, object]:
        return msgspec.structs.asdict(self)


def intake(given: arguments.Intake, actor: str) -> IntakeResult:
    """Read the actor's inbox once: verify, record, hold or quarantine, then say what is next."""
    project = _project_of(given, actor)
    with Chain() as chain:
        history = ResumedHistory(chain)
        mailbox = Mailbox(history, project, actor, dry_run=given.dry_run)
        if given.as_feedback:
            _count_as_feedback(chain, mailbox, given)
        new = {record.file for records in mailbox.survey.messages.values() for record in records}
        touched = {record.stream for record in mailbox.records} | {*mailbox.pending.values()}
        loops = []
        delivered = []
        for stream in mailbox.streams:
            if identity_in(stream)[0] != identity_in(project_stream(project.name))[0]:
                continue
            loaded = mailbox.load(stream)
            loop = loop_of(loaded.audit)
            if actor not in (loop.author, loop.reviewer):
                continue
            if not given.dry_run and loop.state not in FINAL:
                delivered += deliver_newest(chain, project, loaded.entries, actor)
            if loop.state not in FINAL or stream in touched:
                loops.append(loaded)
        loops.sort(key=lambda loaded: loaded.events[0].seq)
        statuses = list_loops(history, loops, given.oacp_dir)
    accepted = [AcceptedMessage(*_labels(file), new=file in new) for file in mailbox.pending]
    held = [
        HeldFile(*_labels(file), file.checked.status, reason, mailbox.quarantined.get(file))
        for file, reason in mailbox.held.items()
    ]
    return IntakeResult(given.dry_run, accepted, held, delivered, statuses)


def _labels(file: MessageFile) -> tuple[str, str, str | None, str | None, str | None, int | None]:
    """Return the fields of an InboxMessage."""
    copy = file.copy
    envelope = file.envelope
    return copy.label, copy.sha256, envelope.id, envelope.kind, file.sender, file.content.pr


def _count_as_feedback(chain: Chain, mailbox: Mailbox, given: arguments.Intake) -> None:
    """Record feedback for a reviewer who asked for changes on GitHub, and only notified us."""
    named = (f for f in mailbox.pending if f.envelope.id == given.as_feedback)
    file = next(named, None)
    if file is None or file.content.kind != "notification":
        raise InputError(
            f"{given.as_feedback} is no verified notification in your inbox. Check it."
        )
    if mailbox.survey.recorded.entry(file, "feedback"):
        return
    stream = mailbox.pending[file]
    loop = loop_of(mailbox.load(stream).audit)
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
    record = PendingEvent(file, stream, feedback, file.id_of("feedback"), file.time)
    draft = record.draft(chain.name_with_role("importer"))
    if given.dry_run:
        mailbox.unwritten.setdefault(stream, []).append(draft)
    else:
        chain.append([draft])


def archive(given: arguments.Archive, actor: str) -> ArchiveResult:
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
    return ArchiveResult(not notes, given.dry_run, moved, notes)


def _archive_named(
    mailbox: Mailbox, project: Project, actor: str, name: str, digest: str | None
) -> str:
    check_name(name)
    for file, stream in mailbox.pending.items():
        if file.copy.name == name:
            loop = loop_of(mailbox.load(stream).audit)
            if owed := _still_needed(loop, file.envelope.id):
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
