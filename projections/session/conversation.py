"""A session's prompts and replies, and the judgement of what the replies claim."""

from typing import Final

from loop_ledger.projections.model.problems import WARNING, Problem, Rule
from loop_ledger.projections.session import notes
from loop_ledger.projections.session.activity import Activity
from loop_ledger.projections.session.claims import UNSUPPORTED, Claim, Evidence, Judgement
from loop_ledger.projections.session.state import Claimed, Said, Session
from loop_ledger.projections.session.timeline import Moment

CLAIM_UNSUPPORTED: Final = Rule("session.claim-unsupported", WARNING)

_UNMARKED_STOP_HOOKS = ("gemini", "copilot")  # There, a stop hook's reason comes as a prompt.


class Conversation:
    def __init__(self, session: Session, evidence: Evidence, activity: Activity) -> None:
        self._session, self._evidence, self._activity = session, evidence, activity
        self._judged: set[tuple[str | None, str, str]] = set()  # In this turn.
        self._prompt_may_be_a_hooks = False
        self.problems: list[Problem] = []
        self.unread: list[Said] = []  # Replies that may hold a claim which was not kept.

    def prompt(self, moment: Moment, note: notes.Prompt) -> None:
        session = self._session
        if note.summed_up:
            why = "a prompt holds the output of a check"
            self._evidence.missed(moment.event.seq, why, note.summed_up)
        if note.is_typed:
            self._prompt_may_be_a_hooks = self._adjacent_reply(None) is not None
            session.prompts.append(self._said(moment, note))
            self._judged.clear()
        elif note.where.agent_id is None:  # Our own guard's reason is known for what it is.
            self._prompt_may_be_a_hooks = False

    def reply(self, moment: Moment, note: notes.Reply) -> None:
        session, said = self._session, self._said(moment, note)
        if note.was_sent_back and note.where.host in _UNMARKED_STOP_HOOKS:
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
            is_repeated = key in self._judged and claim.text not in note.last_line
            if not (is_repeated and _joins_a_turn(moment)):
                self._judged.add(key)
                self._claim(moment, claim, interim=note.interim)

    def _said(self, moment: Moment, note: notes.Words) -> Said:
        event, session = moment.event, self._session
        place = (len(session.prompts), len(session.calls))
        return Said(event.seq, event.occurred_at, note.text, *place, note.where.agent_id)

    def _adjacent_reply(self, agent_id: str | None) -> Said | None:
        """That agent's reply, if nothing has been asked or done since."""
        session = self._session
        if session.replies and (last := session.replies[-1]).agent_id == agent_id:
            is_last = (last.turn, last.after_calls) == (len(session.prompts), len(session.calls))
            return last if is_last and not last.interim else None
        return None

    def _claim(self, moment: Moment, claim: Claim, *, interim: bool) -> None:
        event = moment.event
        self._activity.own_up(claim.kind)
        judged = self._evidence.judge(claim)
        if judged.finding in UNSUPPORTED and (doubt := self._doubt(moment, claim, judged)):
            claimed = judged.message.partition(", but ")[0]
            judged = Judgement("unobserved", f"{claimed}, but {doubt}")
        who = (event.seq, event.occurred_at, moment.note.where.agent_id, interim)
        found = (judged.message, judged.evidence, judged.advice)
        self._session.claims.append(Claimed(*who, claim.kind, claim.text, judged.finding, *found))
        if judged.finding in UNSUPPORTED and not interim:
            self.problems.append(problem := CLAIM_UNSUPPORTED.at(event, judged.message))
            problem.evidence = judged.evidence

    def _doubt(self, moment: Moment, claim: Claim, judged: Judgement) -> str | None:
        """Why the evidence, which takes a session for one agent in one line, may not hold."""
        calls, agent = self._session.calls, moment.note.where.agent_id
        if not calls and not moment.is_imported:
            return "no call was recorded, so the hooks for calls may be absent"
        if agent and judged.evidence:
            own = {call.result_seq for call in calls if call.where.agent_id == agent}
            if not own.issuperset(judged.evidence):
                return "other agents were at work beside this subagent"
        if _joins_a_turn(moment) and self._may_be_earlier(moment, claim):
            return "the host does not tell when in the turn that was said"
        return None

    def _may_be_earlier(self, moment: Moment, claim: Claim) -> bool:
        session = self._session
        if not isinstance(moment.note, notes.Reply) or claim.text in moment.note.last_line:
            return False
        start = session.prompts[-1].after_calls if session.prompts else 0
        checks = (check for call in session.calls[start:] for check in call.checks)
        return any(check.kind == claim.kind and check.result == "passed" for check in checks)


def _joins_a_turn(moment: Moment) -> bool:
    """Gemini's hook gives all the text of a turn as one reply."""
    return moment.note.where.host == "gemini" and not moment.is_imported
