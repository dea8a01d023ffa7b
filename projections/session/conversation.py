"""Follows a session's prompts and replies, and judges what each reply claims or leaves unsaid."""

from itertools import takewhile
from typing import Final

from loop_ledger.projections.host_formats import JOINS_REPLIES, UNMARKED_STOP_HOOKS
from loop_ledger.projections.model.problems import REMARK, WARNING, Problem, Rule
from loop_ledger.projections.session import notes
from loop_ledger.projections.session.calls import CallTracker
from loop_ledger.projections.session.claims import UNSUPPORTED, Claim, Evidence
from loop_ledger.projections.session.claims.assessment import Assessment, described
from loop_ledger.projections.session.state import AssessedClaim, Session, Utterance
from loop_ledger.projections.session.timeline import Item

CLAIM_UNSUPPORTED: Final = Rule(
    "session.claim-unsupported", WARNING, gist="a reply says that a check passes, but it had failed"
)
"""A reply says that the tests, lint, types or build pass, but they failed and have not passed
since.
"""
CLAIM_UNVERIFIED: Final = Rule(
    "session.claim-unverified",
    REMARK,
    gist="a reply says that a check passes, but no run on those files shows it",
)
"""A reply says that a check passes, but it was not seen to, or files changed afterwards."""
ENDED_ON_FAILURE: Final = Rule(
    "session.ended-on-failure", REMARK, gist="a turn ended after a check had failed"
)
"""A turn ends after a check has failed, with no later pass."""

_MOST_NAMED = 3


class Conversation:
    """Adds prompts, replies and claims to a session."""

    def __init__(self, session: Session, evidence: Evidence, calls: CallTracker) -> None:
        self.problems: list[Problem] = []
        self.unread: list[Utterance] = []  # Replies that may hold a claim which was not kept.
        self._session = session
        self._evidence = evidence
        self._calls = calls
        self._assessed: set[tuple[str | None, str, str]] = set()  # The claims of this turn.
        self._prompt_may_be_a_hooks = False
        self._remarked: dict[tuple[int, str], int] = {}  # Each failure, and the reply it was at.

    def add_prompt(self, item: Item, note: notes.PromptNote) -> None:
        if note.passed:
            why = "a prompt holds the output of a check"
            self._evidence.add_gap(item.event.seq, why, note.passed)
        if note.is_typed:
            self._prompt_may_be_a_hooks = self._adjacent_reply(None) is not None
            self._session.prompts.append(self._said(item, note))
            self._assessed.clear()
        elif note.where.agent_id is None:  # Our own guard's reason is known for what it is.
            self._prompt_may_be_a_hooks = False

    def add_reply(self, item: Item, note: notes.ReplyNote) -> None:
        session = self._session
        said = self._said(item, note)
        if note.was_sent_back and note.where.host in UNMARKED_STOP_HOOKS:
            if self._prompt_may_be_a_hooks:
                session.prompts.pop()
                said.turn -= 1
            self._prompt_may_be_a_hooks = False
        # A hook may tell of a stop without its text, which comes by another way.
        before = self._adjacent_reply(said.agent_id)
        if before and not note.key:
            return
        if before and before.text is None and self.unread[-1:] == [before]:
            session.replies.pop()
            self.unread.pop()
        said.interim = note.interim
        session.replies.append(said)
        if not note.is_whole:
            self.unread.append(said)
        for claim in note.claims:
            key = (said.agent_id, claim.kind, claim.text)
            is_repeated = key in self._assessed and claim.text not in note.last_line
            if not (is_repeated and _is_whole_turn(item)):
                self._assessed.add(key)
                self._add_claim(item, note, claim)
        if not said.interim and said.agent_id is None:
            self._add_standing_failures(item)

    def continue_turn(self) -> None:
        """Take the last reply for one between calls, as a transcript that was growing shows."""
        said = self._session.replies[-1]
        said.interim = True
        for claim in takewhile(lambda claim: claim.seq == said.seq, reversed(self._session.claims)):
            claim.interim = True
        while self.problems and self.problems[-1].seq == said.seq:
            self.problems.pop()
        self._remarked = {key: seq for key, seq in self._remarked.items() if seq != said.seq}

    def _add_standing_failures(self, item: Item) -> None:
        """Remark on each failure once, however many turns it outlasts."""
        for kind in {run.check.kind for run in self._evidence.standing_failures()}:
            self._calls.account_for_open_calls(kind)
        standing = {
            (run.mark.seq, run.check.kind): run for run in self._evidence.standing_failures()
        }
        runs = [run for key, run in standing.items() if key not in self._remarked]
        self._remarked = {key: self._remarked.get(key, item.event.seq) for key in standing}
        if runs:
            failed = " and ".join(map(described, runs[-_MOST_NAMED:]))
            problem = ENDED_ON_FAILURE.at(item.event, f"the turn ended after {failed} had failed")
            problem.evidence = tuple(sorted({run.mark.seq for run in runs}))
            self.problems.append(problem)

    def _said(self, item: Item, note: notes.SpeechNote) -> Utterance:
        return Utterance(
            item.event.seq,
            item.event.occurred_at,
            note.text,
            turn=len(self._session.prompts),
            after_calls=len(self._session.calls),
            agent_id=note.where.agent_id,
        )

    def _adjacent_reply(self, agent_id: str | None) -> Utterance | None:
        """Return that agent's reply, if nothing has been asked or done since."""
        session = self._session
        if not session.replies:
            return None
        last = session.replies[-1]
        is_adjacent = last.turn == len(session.prompts) and last.after_calls == len(session.calls)
        return last if is_adjacent and last.agent_id == agent_id and not last.interim else None

    def _add_claim(self, item: Item, reply: notes.ReplyNote, claim: Claim) -> None:
        self._calls.account_for_open_calls(claim.kind)
        found = self._evidence.assess(claim)
        if found.finding in UNSUPPORTED and (doubt := self._doubt(item, reply, claim, found)):
            found = Assessment("unobserved", found.claimed, doubt)
        claimed = AssessedClaim(
            item.event.seq,
            item.event.occurred_at,
            reply.where.agent_id,
            reply.interim,
            claim.kind,
            claim.text,
            found.finding,
            found.message,
            found.evidence,
            found.advice,
        )
        self._session.claims.append(claimed)
        if claimed.finding in UNSUPPORTED and not claimed.interim:
            rule = CLAIM_UNSUPPORTED if claimed.finding == "contradicted" else CLAIM_UNVERIFIED
            problem = rule.at(item.event, claimed.message)
            problem.evidence = claimed.evidence
            self.problems.append(problem)

    def _doubt(
        self, item: Item, reply: notes.ReplyNote, claim: Claim, found: Assessment
    ) -> str | None:
        """Say why the evidence, which takes a session for one agent at work, may not hold."""
        calls = self._session.calls
        agent = reply.where.agent_id
        if not calls and not item.is_imported:
            return "no call was recorded, so the hooks for calls may be absent"
        if agent and found.evidence:
            own = {call.result_seq for call in calls if call.where.agent_id == agent}
            if not own.issuperset(found.evidence):
                return "other agents were at work beside this subagent"
        is_in_last_line = claim.text in reply.last_line
        if _is_whole_turn(item) and not is_in_last_line and self._passed_in_this_turn(claim):
            return "the host does not tell when in the turn that was said"
        return None

    def _passed_in_this_turn(self, claim: Claim) -> bool:
        session = self._session
        start = session.prompts[-1].after_calls if session.prompts else 0
        checks = (check for call in session.calls[start:] for check in call.checks)
        return any(check.kind == claim.kind and check.result == "passed" for check in checks)


def _is_whole_turn(item: Item) -> bool:
    """Tell whether a reply is all the text of a turn, as one host's hook gives it."""
    return item.note.where.host in JOINS_REPLIES and not item.is_imported
