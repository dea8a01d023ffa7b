"""Folds a session's events, from hooks, transcripts or both, into one account of it."""

from collections import Counter
from collections.abc import Sequence
from typing import Final, Protocol, Self

from ledger.text import counted
from ledger.vocabulary import session as vocabulary
from ledger.vocabulary.check import CheckRan
from ledger.vocabulary.common import SkillCall
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.problems import Problem, Unjudged
from loop_ledger.projections.model.workflow import Folded, Stream, Workflow
from loop_ledger.projections.session import notes
from loop_ledger.projections.session.authorship import authorship_of
from loop_ledger.projections.session.calls import CallTracker
from loop_ledger.projections.session.checks import TeamChecks
from loop_ledger.projections.session.claims import Evidence
from loop_ledger.projections.session.conversation import Conversation
from loop_ledger.projections.session.declared import DeclaredCheck
from loop_ledger.projections.session.edited_tests import edited_tests
from loop_ledger.projections.session.fact_builder import facts_of
from loop_ledger.projections.session.shell import read_line
from loop_ledger.projections.session.state import Call, Session, Tokens, Where
from loop_ledger.projections.session.timeline import Item, in_order

TYPES: Final = frozenset(
    payload.TYPE
    for payload in (*vars(vocabulary).values(), SkillCall, CheckRan)
    if hasattr(payload, "TYPE")
)
_OBSERVERS = ("runtime", "importer")  # Anyone may record a `skill.call`.
_HIDE_NO_WORK = frozenset(
    f"session.{name}" for name in ("usage", "ended", "prompt", "reply", "notice", "other")
) | {vocabulary.SentBack.TYPE, vocabulary.Unguarded.TYPE}


class Watcher(Protocol):
    """Follows a fold with rules that a session knows nothing of: those of a team."""

    def checks_at(self, seq: int) -> tuple[TeamChecks, Sequence[DeclaredCheck]]:
        """Return the further commands that count as checks at that entry, and the declared ones."""

    def ran(self, call: Call, fold: "SessionFold") -> None:
        """Hear of a call that has its result and was not denied, before the evidence does."""

    def unjudged(self, fold: "SessionFold") -> list[Unjudged]:
        """Return what its rules could not judge."""


class SessionFold:
    """The fold of one session. It can be kept, and fed each new event of its stream."""

    def __init__(self, stream: str, watcher: Watcher | None = None) -> None:
        self.session = Session(stream)
        self.evidence = Evidence()
        self.calls = CallTracker(self.session, self.evidence, self._tell_watcher)
        self._conversation = Conversation(self.session, self.evidence, self.calls)
        self._watcher = watcher
        self._where: Where | None = None
        self._has_git_top = False
        self._unguarded: list[int] = []
        self._test_problems: list[Problem] = []
        self._ends_on_imported_reply = False

    @classmethod
    def of(cls, stream: Stream, watcher: Watcher | None = None) -> Self:
        items = [Item(event, notes.note_of(event)) for event in stream.events if _counts(event)]
        if stream.erased:
            items += [Item(event, notes.GAP) for event, _ in stream.erased if _counts(event)]
            items.sort(key=lambda item: item.event.seq)
        fold = cls(stream.name, watcher)
        for item in items:
            fold._add_header(item.event)
        for item in in_order(items):
            fold._add_note(item)
        return fold

    def take(self, event: Event) -> bool:
        """Add an admitted event. False if its place may be earlier: then fold afresh, with `of`."""
        if event.type not in TYPES or not _counts(event):
            return True
        item = Item(event, notes.note_of(event))
        self._add_header(event)
        self._add_note(item)
        return not item.is_out_of_order

    @property
    def problems(self) -> list[Problem]:
        return self._conversation.problems + self._test_problems

    def unjudged(self) -> list[Unjudged]:
        session = self.session
        unobserved = [c.seq for c in session.claims if c.finding == "unobserved" and not c.interim]
        unread = [said.seq for said in self._conversation.unread]
        entries = {
            "Claims in replies that the record can neither bear out nor refute": unobserved,
            "Replies whose text was not kept whole": unread,
            "Shell commands that were not kept whole, or cannot be read": self.calls.unread,
            "Events of sessions that were erased, or cannot be read": session.gaps,
            "Calls and stops that went ahead because the guard could not judge": self._unguarded,
        }
        own = [Unjudged.at(session.stream, what, seqs) for what, seqs in entries.items() if seqs]
        return own + self._watcher.unjudged(self) if self._watcher else own

    def _tell_watcher(self, call: Call) -> None:
        if self._watcher:
            self._watcher.ran(call, self)

    def _add_header(self, event: Event) -> None:
        session = self.session
        at = event.occurred_at
        if not session.seq:
            session.seq = event.seq
            session.started_at = at
        session.last_seq = event.seq
        if event.type == vocabulary.Unguarded.TYPE:
            self._unguarded.append(event.seq)
        if at > session.last_at:
            session.last_at = at
        elif at < session.started_at:
            session.started_at = at
        if event.role == "importer":
            session.imported = True
        else:
            session.hooked = True
        is_alone = event.type in (SkillCall.TYPE, CheckRan.TYPE)  # These need no conversation.
        if not is_alone or event.stream.startswith(vocabulary.STREAM_PREFIX):
            session.is_conversation = True

    def _add_note(self, item: Item) -> None:
        note = item.note
        if self._watcher:
            self.evidence.team, self.evidence.declared = self._watcher.checks_at(item.event.seq)
        if note.where is not self._where:
            self._add_place(note.where)
        self._follow_turn(item)
        if isinstance(note, notes.RequestNote):
            if not self._has_git_top and note.git and note.git.top and _stays_home(note):
                self.session.top = note.git.top
                self._has_git_top = True
            if isinstance(note, notes.ResultNote):
                self.calls.add_result(item, note)
            else:
                self.calls.add_request(item, note)
        elif isinstance(note, notes.UsageNote):
            self._add_tokens(note.tokens)
        elif isinstance(note, notes.ReplyNote):
            self._conversation.add_reply(item, note)
        elif isinstance(note, notes.PromptNote):
            self._conversation.add_prompt(item, note)
        elif isinstance(note, notes.TaskEndNote):
            self.calls.add_task_end(item, note)
        elif isinstance(note, notes.GapNote):
            self._add_gap(item.event)
        elif isinstance(note, notes.StartNote) and note.continues and not self.session.calls:
            self.evidence.add_gap(item.event.seq, "the session's earlier part is not recorded")
        if self.evidence.recoveries:
            created = self.calls.is_created
            at = item.event.occurred_at
            self._test_problems += edited_tests(self.evidence, created, self.session.stream, at)

    def _follow_turn(self, item: Item) -> None:
        """A transcript that was imported in mid-turn ends on a reply that only seems final."""
        note = item.note
        if isinstance(note, notes.UsageNote) or note.where.agent_id:
            return
        if self._ends_on_imported_reply and type(note) is notes.RequestNote and item.is_imported:
            self._conversation.continue_turn()
        is_final = isinstance(note, notes.ReplyNote) and bool(note.key) and not note.interim
        self._ends_on_imported_reply = is_final and item.is_imported and not self.session.hooked

    def _add_place(self, where: Where) -> None:
        self._where = where
        session = self.session
        session.host = session.host or where.host
        session.person = session.person or where.person
        session.repo = session.repo or where.repo
        session.top = session.top or where.cwd
        if where.agent_id is None:
            session.branch = where.branch or session.branch
            session.model = where.model or session.model

    def _add_tokens(self, more: Tokens) -> None:
        tokens = self.session.tokens or Tokens()
        tokens.input_tokens += more.input_tokens
        tokens.cache_read_tokens += more.cache_read_tokens
        tokens.cache_write_tokens += more.cache_write_tokens
        tokens.output_tokens += more.output_tokens
        self.session.tokens = tokens

    def _add_gap(self, event: Event) -> None:
        self.session.gaps.append(event.seq)
        if event.type not in _HIDE_NO_WORK:
            self.evidence.add_possible_change(event.seq)
            self.evidence.add_gap(event.seq, "an event was erased, or cannot be read")


def fold(stream: Stream, watcher: Watcher | None = None) -> Folded[Session] | None:
    """Fold a stream. None if it holds no session, and no call of `ledger run`."""
    if not stream.erased and not any(map(_counts, stream.events)):
        return None
    folded = SessionFold.of(stream, watcher)
    session = folded.session
    if not session.is_conversation and not session.calls:
        return None
    facts = facts_of(session, folded.evidence.team) + authorship_of(session)
    return Folded(session, folded.problems, facts=facts, unjudged=folded.unjudged())


def _stays_home(note: notes.RequestNote) -> bool:
    """Tell whether git spoke of the tree that a call started in, and not of one that it named."""
    if f"{note.where.cwd}/".startswith(f"{note.git and note.git.top}/"):
        return True
    commands = read_line(note.asked.command or "").commands  # Its folder may be a symbolic link.
    return not note.asked.paths and not any(command.folder for command in commands)


def _counts(event: Event) -> bool:
    """Outside a session, a `skill.call` counts only as one of `ledger run`, which has a command."""
    if event.type != SkillCall.TYPE:
        return True
    if event.stream.startswith(vocabulary.STREAM_PREFIX):
        return event.role in _OBSERVERS
    return event.role == "runtime" and b'"command"' in (event.raw or b"")


def _summarize(session: Session) -> dict[str, object]:
    """Return a session's item in `replay --json`. It has one size, however long the session."""
    return {
        "stream": session.stream,
        "host": session.host,
        "started_at": session.started_at,
        "prompts": len(session.prompts),
        "tool_calls": len(session.calls),
        "claims": len(session.claims),
    }


def _describe(session: Session) -> list[str]:
    parts = [counted(len(session.prompts), "prompt"), counted(len(session.calls), "call")]
    if findings := Counter(claim.finding for claim in session.claims if not claim.interim):
        parts.append("claims: " + ", ".join(f"{n:,} {name}" for name, n in findings.items()))
    return [f"{session.stream}: {session.host or 'unknown host'}, {', '.join(parts)}"]


WORKFLOW = Workflow(
    "sessions",
    "Sessions",
    TYPES,
    fold,
    _summarize,
    _describe,
    bridges=lambda _event: True,
    condense=notes.condense,
    lists=lambda session: session.is_conversation,
    most_listed=5,
)
