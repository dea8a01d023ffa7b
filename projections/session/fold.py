"""Folds a session's events, from hooks, transcripts or both, into one account."""

from typing import Final, Self

from ledger.vocabulary import session as vocabulary
from ledger.vocabulary.common import SkillCall
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.problems import Problem, Unjudged
from loop_ledger.projections.model.workflow import Folded, Stream
from loop_ledger.projections.session import notes
from loop_ledger.projections.session.activity import Activity
from loop_ledger.projections.session.checks import Kind
from loop_ledger.projections.session.claims import Evidence
from loop_ledger.projections.session.condensing import GAP, note_of
from loop_ledger.projections.session.conversation import Conversation
from loop_ledger.projections.session.state import Call, Session, Tokens, Where
from loop_ledger.projections.session.testimony import facts_of
from loop_ledger.projections.session.timeline import Moment, in_order
from loop_ledger.projections.session.watcher import Watcher

TYPES: Final = frozenset(
    payload.TYPE for payload in (*vars(vocabulary).values(), SkillCall) if hasattr(payload, "TYPE")
)
_OBSERVERS = ("runtime", "importer")  # Anyone may record a `skill.call`.
_HIDE_NO_WORK = frozenset(
    f"session.{name}" for name in ("usage", "ended", "prompt", "reply", "notice", "other")
) | {vocabulary.SentBack.TYPE, vocabulary.Unguarded.TYPE}


class SessionFold:
    """It can be kept, and fed each new event of its stream."""

    def __init__(self, stream: str, watcher: "Watcher[SessionFold] | None" = None) -> None:
        self.session, self._watcher = Session(stream), watcher
        self.evidence = Evidence()
        self._activity = Activity(self.session, self.evidence, self._ran)
        self._conversation = Conversation(self.session, self.evidence, self._activity)
        self._where: Where | None = None
        self._has_git_top = False
        self._unguarded = 0

    @classmethod
    def of(cls, stream: Stream, watcher: "Watcher[SessionFold] | None" = None) -> Self:
        moments = [Moment(event, note_of(event)) for event in stream.events if _counts(event)]
        if stream.erased:
            moments += [Moment(event, GAP) for event, _ in stream.erased if _counts(event)]
            moments.sort(key=lambda moment: moment.event.seq)
        fold = cls(stream.name, watcher)
        for moment in moments:
            fold._enter(moment.event)
        for moment in in_order(moments):
            fold._follow(moment)
        return fold

    def take(self, event: Event) -> bool:
        """Add an admitted event. False if its place may be earlier: then fold afresh, with `of`."""
        if event.type not in TYPES or not _counts(event):
            return True
        moment = Moment(event, note_of(event))
        self._enter(event)
        self._follow(moment)
        return not moment.is_out_of_order

    @property
    def problems(self) -> list[Problem]:
        return self._conversation.problems

    def unjudged(self) -> list[Unjudged]:
        session = self.session
        unobserved = sum(c.finding == "unobserved" and not c.interim for c in session.claims)
        counts = {
            "Claims in replies that the record can neither bear out nor refute": unobserved,
            "Replies whose text was not kept whole": len(self._conversation.unread),
            "Shell commands that were not kept whole, or cannot be read": self._activity.unread,
            "Events of sessions that were erased, or cannot be read": len(session.gaps),
            "Calls and stops that went ahead because the guard could not judge": self._unguarded,
        }
        own = [Unjudged(session.stream, what, count) for what, count in counts.items() if count]
        return own + self._watcher.unjudged(self) if self._watcher else own

    def evidence_for(self, call: Call, kind: Kind) -> Evidence:
        """A copy of the evidence, for asking what had been checked when `call` ran."""
        evidence = self.evidence.copy()
        self._activity.tell_unaccounted(evidence, kind, but=call)
        return evidence

    def _ran(self, call: Call) -> None:
        if self._watcher:
            self._watcher.ran(call, self)

    def _enter(self, event: Event) -> None:
        session, at = self.session, event.occurred_at
        if not session.seq:
            session.seq, session.started_at = event.seq, at
        session.last_seq = event.seq
        if event.type == vocabulary.Unguarded.TYPE:
            self._unguarded += 1
        if at > session.last_at:
            session.last_at = at
        elif at < session.started_at:
            session.started_at = at
        if event.role == "importer":
            session.imported = True
        else:
            session.hooked = True
        if event.type != SkillCall.TYPE or event.stream.startswith(vocabulary.STREAM_PREFIX):
            session.is_conversation = True

    def _follow(self, moment: Moment) -> None:
        note, session = moment.note, self.session
        if self._watcher:
            self.evidence.team = self._watcher.checks_at(moment.event.seq)
        if note.where is not self._where:
            self._locate(note.where)
        if isinstance(note, notes.Request):
            if not self._has_git_top and note.git and note.git.top:
                session.top, self._has_git_top = note.git.top, True
            if isinstance(note, notes.Result):
                self._activity.result(moment, note)
            else:
                self._activity.request(moment, note)
        elif isinstance(note, notes.Usage):
            self._count(note.tokens)
        elif isinstance(note, notes.Reply):
            self._conversation.reply(moment, note)
        elif isinstance(note, notes.Prompt):
            self._conversation.prompt(moment, note)
        elif isinstance(note, notes.TaskEnd):
            self._activity.task_end(moment, note)
        elif isinstance(note, notes.Gap):
            self._skip(moment.event)
        elif isinstance(note, notes.Start) and note.continues and not session.calls:
            self.evidence.missed(moment.event.seq, "the session's earlier part is not recorded")

    def _locate(self, where: Where) -> None:
        session, self._where = self.session, where
        session.host = session.host or where.host
        session.person = session.person or where.person
        session.repo = session.repo or where.repo
        session.top = session.top or where.cwd
        if where.agent_id is None:
            session.branch = where.branch or session.branch
            session.model = where.model or session.model

    def _count(self, more: Tokens) -> None:
        tokens = self.session.tokens = self.session.tokens or Tokens()
        tokens.input_tokens += more.input_tokens
        tokens.cache_read_tokens += more.cache_read_tokens
        tokens.cache_write_tokens += more.cache_write_tokens
        tokens.output_tokens += more.output_tokens

    def _skip(self, event: Event) -> None:
        self.session.gaps.append(event.seq)
        if event.type not in _HIDE_NO_WORK:
            self.evidence.changed(event.seq, None)
            self.evidence.missed(event.seq, "an event was erased, or cannot be read")


def fold(stream: Stream, watcher: Watcher[SessionFold] | None = None) -> Folded[Session] | None:
    if not stream.erased and not any(map(_counts, stream.events)):
        return None
    folded = SessionFold.of(stream, watcher)
    session = folded.session
    if not session.is_conversation and not session.calls:
        return None
    return Folded(session, folded.problems, facts=facts_of(session), unjudged=folded.unjudged())


def _counts(event: Event) -> bool:
    """Outside a session, a `skill.call` counts only as one of `ledger run`, which has a command."""
    if event.type != SkillCall.TYPE:
        return True
    if event.stream.startswith(vocabulary.STREAM_PREFIX):
        return event.role in _OBSERVERS
    return event.role == "runtime" and b'"command"' in (event.raw or b"")
