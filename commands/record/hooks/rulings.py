"""Decides what the guard does. Replay's own folds find the facts: this chooses, and words it.

Only this module uses the live folds of `queries/audit/following.py`.
"""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from ledger.text import printable
from ledger.vocabulary.session import SessionEnded
from loop_ledger.commands.record.hooks import GUARD_SECONDS
from loop_ledger.commands.record.hooks.disk import RealDisk
from loop_ledger.commands.record.hooks.questions import ProposedCall, Question, Ruling, failure
from loop_ledger.commands.record.observations import Observation
from loop_ledger.projections.host_formats import GUARD_MARK
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.problems import VIOLATION
from loop_ledger.projections.session import notes
from loop_ledger.projections.session.fold import SessionFold
from loop_ledger.projections.session.notes import condense
from loop_ledger.projections.session.state import AssessedClaim, Call, Session
from loop_ledger.projections.team.breaches import Breach, breaches_of
from loop_ledger.projections.team.rules import Rules, TeamRule
from loop_ledger.queries.audit.following import Followed, Follower
from loop_ledger.queries.git.repository import top_of

_MOST_TOLD = 5
_LAST_RESORT = (
    "If this very call is needed, ask a person to run `ledger allow --call --reason TEXT "
    "--as NAME` in a terminal of their own, and then make the same call again."
)
_INCOMPLETE = "earlier events wait to be recorded"


class LiveSessions:
    """The folds of the sessions in a ledger that the guard was last asked about."""

    def __init__(self, folder: str) -> None:
        self._follower = Follower(folder, GUARD_SECONDS)

    def rule(self, question: Question) -> Ruling:
        return decide(question, self._follower.follow(question.events[-1].stream))

    def prepare_next(self, last: Observation) -> None:
        """Fold what is new in that event's session, or drop its fold if it has ended."""
        if last.type == SessionEnded.TYPE:
            self._follower.forget(last.stream)
        else:
            self._follower.follow(last.stream).keep_up()

    def close(self) -> None:
        self._follower.close()


def decide(question: Question, followed: Followed) -> Ruling:
    if not (question.needs_ruling or question.is_unkept):
        return Ruling()
    events = {observed.id: _event_of(observed) for observed in question.events}
    if question.is_unkept:
        followed.expect(events)
    note = events[question.events[-1].id].note
    if question.call and isinstance(note, notes.RequestNote):
        return _on_call(question, question.call, _call_of(question, question.call, note), followed)
    if question.is_stop and isinstance(note, notes.ReplyNote) and note.claims:
        if question.has_waiting:
            return failure(_INCOMPLETE)
        with followed.up_to_date(events) as fold:
            at = question.events[-1].at
            # The server may have recorded this very answer, too late for the hook to hear of it.
            sent_back = [sent for sent in followed.sent_back if question.is_repeat or sent[0] != at]
            return _on_stop(_unanswered_claims(fold.session, at, sent_back))
    return Ruling()


def _unanswered_claims(
    session: Session, at: str, sent_back: Sequence[tuple[str, Sequence[str]]]
) -> list[AssessedClaim]:
    """Return the claims of the reply at that time for which the agent is yet to be sent back.

    In other words or after another try, a claim is still the same. So each kind is sent back once,
    until a person says something more.
    """
    prompts = (said for said in reversed(session.prompts) if GUARD_MARK not in (said.text or ""))
    since = next((said.at for said in prompts), "")
    answered = {kind for when, kinds in sent_back if since <= when for kind in kinds}
    claims = {claim.kind: claim for claim in session.claims if claim.at == at}
    return [c for c in claims.values() if c.advice and c.kind not in answered]


def _on_stop(claims: list[AssessedClaim]) -> Ruling:
    if not claims:
        return Ruling()
    told = _worded([f"Before you stop: {claim.message}. {claim.advice}" for claim in claims])
    return Ruling("send-back", told, told, [claim.kind for claim in claims])


def _on_call(question: Question, proposed: ProposedCall, call: Call, followed: Followed) -> Ruling:
    """Rule on a call. The session is read only for a rule that needs more than its folder."""
    adopted = followed.adoptions.latest
    rules = Rules(rules=tuple(rule for rule in adopted.rules if rule.severity == VIOLATION))
    if not rules.rules:
        return Ruling()
    cwd = call.where.cwd
    blank = SessionFold(followed.stream)
    blank.session.top = followed.top() or (cwd and top_of(cwd)) or cwd
    disk = RealDisk(blank.session.top)
    calls = [call, *(_call_of_check(call, *check) for check in proposed.checks)]
    found = [breach for each in calls for breach in breaches_of(each, rules, blank, disk)]
    allowed_by = _unused_allowance(question, proposed, followed) if found else None
    if allowed_by:
        excused = followed.adoptions.allowances[allowed_by].rules
        found = [breach for breach in found if breach.rule.id not in excused]
    breaches = [b for b in found if b.is_certain and not _depends_on_history(b.rule)]
    undecided = Rules(rules=tuple(b.rule for b in found if _depends_on_history(b.rule)))
    if undecided.rules and not breaches:
        if question.has_waiting:
            return _denial(proposed, [b for b in found if b.is_certain]) or failure(_INCOMPLETE)
        with followed.up_to_date({}) as fold:
            for each in calls:
                each.seq = fold.session.last_seq + 1
                breaches += [b for b in breaches_of(each, undecided, fold, disk) if b.is_certain]
    return _denial(proposed, breaches) or Ruling(allowed_by=allowed_by)


def _call_of_check(call: Call, folder: str, command: str) -> Call:
    """Return the call that `ledger check` would make in its turn."""
    where = replace(call.where, cwd=folder)
    return replace(call, kind="shell", command=command, relayed=None, where=where)


def _depends_on_history(rule: TeamRule) -> bool:
    return bool(rule.before) or rule.except_own or rule.except_stashed


def _unused_allowance(question: Question, proposed: ProposedCall, followed: Followed) -> int | None:
    """Return the entry by which a human allowed this very call, unless another has used that."""
    allowances = followed.adoptions.allowances
    seq = max((n for n in allowances if allowances[n].call_digest == proposed.digest), default=None)
    if seq is None:
        return None
    with followed.up_to_date({}) as fold:
        users = [c for c in fold.session.calls if c.allowed_by == seq and c.outcome != "denied"]
    # A second hook may get the same payload.
    return seq if all(user.at == question.events[-1].at for user in users) else None


def _denial(proposed: ProposedCall, breaches: list[Breach]) -> Ruling | None:
    """Word a denial. The record quotes nothing, as a secret cut short could go unmasked."""
    if not breaches:
        return None
    told = [
        f"This call was denied by the rule {breach.rule.id}: it would have "
        f"{_participle(breach.deed)}. {breach.rule.message}"
        for breach in breaches[:_MOST_TOLD]
    ]
    recorded = [f"{breach.rule.id}: {breach.rule.message}" for breach in breaches[:_MOST_TOLD]]
    names = [breach.rule.id for breach in breaches]
    return Ruling("deny", _worded([*told, _LAST_RESORT]), _worded(recorded), names, proposed.digest)


def _participle(deed: str) -> str:
    return f"run{deed[3:]}" if deed.startswith("ran ") else deed


def _worded(sentences: list[str]) -> str:
    """Join sentences into one printable line, since hosts show it in a terminal."""
    return printable(" ".join([GUARD_MARK, *" ".join(sentences).split()]))


def _call_of(question: Question, proposed: ProposedCall, note: notes.RequestNote) -> Call:
    return Call(
        seq=0,
        at=question.events[-1].at,
        where=note.where,
        tool=note.asked.tool,
        kind=proposed.kind,
        command=proposed.command,
        is_cut=False,
        paths=proposed.paths,
        about="",
        git_before=note.git,
        hooked=True,
        relayed=proposed.relayed,
    )


def _event_of(observed: Observation) -> Event:
    signer = ("runtime", "runtime", "")
    event = Event(
        0,
        observed.stream,
        0,
        observed.type,
        *signer,
        observed.at,
        msgspec.json.encode(observed.data),
    )
    condense(event)
    return event
