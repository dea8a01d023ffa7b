"""Follows a session's prompts and replies, and assesses what the replies claim."""

from typing import Final

from loop_ledger.projections.host_formats import JOINS_REPLIES, UNMARKED_STOP_HOOKS
from loop_ledger.projections.model.problems import WARNING, Problem, Rule
from loop_ledger.projections.session import notes
from loop_ledger.projections.session.calls import CallTracker
from loop_ledger.projections.session.claims.claim import Claim
from loop_ledger.projections.session.claims.evidence import UNSUPPORTED, Assessment, Evidence
from loop_ledger.projections.session.state import AssessedClaim, Session, Utterance
from loop_ledger.projections.session.timeline import Item

CLAIM_UNSUPPORTED: Final = Rule("session.claim-unsupported", WARNING)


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

    def add_prompt(self, item: Item, note: notes.PromptNote) -> None:
        if note.summed_up:
            why = "a prompt holds the output of a check"
            self._evidence.add_gap(item.event.seq, why, note.summed_up)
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
            problem = CLAIM_UNSUPPORTED.at(item.event, claimed.message)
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
