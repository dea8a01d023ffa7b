"""An agent's side of an OACP project: take in what has come, and archive what is done with."""

from ledger.errors import RefusedError
from ledger.text import storable
from ledger.write.drafts import Draft, draft_of
from loop_ledger.commands.sources.oacp.acceptance import MessageFile
from loop_ledger.commands.sources.oacp.recording import Survey, archived
from loop_ledger.commands.sources.oacp.relocation import drafts_of
from loop_ledger.commands.sources.oacp.shelving import archive_file, quarantine
from loop_ledger.commands.sources.oacp.signatures import INVALID
from loop_ledger.commands.sources.oacp.workspace import INBOX, Project
from loop_ledger.commands.workflows.review.lookup import loop_of
from loop_ledger.projections.audit.streams import audit_stream
from loop_ledger.projections.loop.facts import ALL_LOOPS
from loop_ledger.projections.loop.state import FINAL, STALE_LGTM, Loop
from loop_ledger.projections.model.event import Event
from loop_ledger.queries.audit.resumed import ResumedHistory
from loop_ledger.queries.audit.stream import Loaded, load_stream


class Mailbox:
    """Making one records every message to or from `actor` that the ledger lacks.

    For someone with no folder in the project, such as a human, that is every message.
    """

    def __init__(
        self, history: ResumedHistory, project: Project, actor: str, *, dry_run: bool
    ) -> None:
        self._history, chain = history, history.chain
        self._chain, self._project, self._actor, self._dry_run = chain, project, actor, dry_run
        self.streams: list[str] = []
        agent = actor if actor in project.agents() else None
        self.survey = Survey(chain, project, self._find_streams, agent=agent)
        self.records = self.survey.records()
        self.unwritten: dict[str, list[Draft]] = {}  # By stream, in a dry run.
        self.held = {file: why for file, why in self.survey.held.items() if self._is_pending(file)}
        self.quarantined: dict[MessageFile, str] = {}
        if self.records:
            self._record()
        for file in () if dry_run else self.held:
            if file.checked.status == INVALID:
                self._quarantine(file)

    def _quarantine(self, file: MessageFile) -> None:
        """The file is held and on the record anyway, so a failure must not stop the inbox."""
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
        self.suppose_recorded(loaded := load_stream(self._chain, stream))
        return loaded

    def suppose_recorded(self, loaded: Loaded) -> None:
        """Let a dry run see the messages that it may not record. They get negative seqs."""
        stream = loaded.audit.stream
        drafts = self.unwritten.get(stream, [])
        for seq, draft in enumerate(drafts, -len(drafts)):
            place = (seq, stream, len(loaded.events) + 1, draft.type)
            at = draft.occurred_at or ""
            loaded.events.append(Event(*place, draft.actor, "importer", "", at, draft.data))
        if drafts:
            loaded.audit = audit_stream(stream, loaded.events, loaded.facts)

    def archive_finished(self, stream: str, notes: list[str]) -> list[str]:
        """Archive the loop's messages that are done with. `notes` gets those that must stay."""
        files = [file for file, home in self.pending.items() if home == stream]
        if not files:
            return []
        loop, moved = loop_of(self.load(stream).audit), []
        for file in files:
            message_id = file.envelope.id
            is_loop_input = file.content.kind.startswith("review_") or _is_pause(loop, message_id)
            if is_loop_input and still_needed(loop, message_id) is None:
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


def still_needed(loop: Loop, message_id: str | None) -> str | None:
    """What must happen before a message leaves the inbox, if anything."""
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
