"""Finds sessions in the verified history, and gives them as `ledger session --json` does."""

from collections import Counter, defaultdict

import msgspec
from msgspec.structs import asdict

from ledger.errors import InputError
from ledger.format import jsondata
from ledger.text import counted
from ledger.vocabulary.session import STREAM_PREFIX
from loop_ledger.projections.audit.replay import Account, count_unjudged, summarize_problem
from loop_ledger.projections.model.problems import Problem, remarks_among, without_remarks
from loop_ledger.projections.session.fold import WORKFLOW
from loop_ledger.projections.session.state import Call, Session, Utterance
from loop_ledger.projections.session.story import Overview, checks_of
from loop_ledger.queries.audit.history import History
from loop_ledger.queries.audit.sources import withheld_error
from loop_ledger.queries.origins import Histories

_SHORTEST_ID = 8
_MOST_NAMED = 5

Fields = dict[str, object]


class Listed(msgspec.Struct):
    ledger: str | None  # Its name in a team.
    account: Account
    overview: Overview
    problems: list[Problem]  # Its own, and those elsewhere whose evidence lies in it.
    remarks: list[Problem]
    short_id: str = ""  # No other session's id starts with it, unless it is the whole id.

    @property
    def id(self) -> str:
        return self.account.stream.removeprefix(STREAM_PREFIX)


class Told(msgspec.Struct):
    listed: Listed
    session: Session  # Its prompts and replies have their whole text.
    not_checked: list[str]


def list_sessions(histories: Histories) -> list[Listed]:
    """Lists the sessions, oldest first, by when each was last at work. None is folded for that."""
    listed = []
    for ledger, history in histories.items():
        raised = _problems_by_stream(history)
        for account in history.accounts(WORKFLOW.name):
            assert account.overview is not None
            own = raised[account.stream]
            listed.append(
                Listed(ledger, account, account.overview, without_remarks(own), remarks_among(own))
            )
    short = _short_ids({each.id for each in listed})
    for each in listed:
        each.short_id = short[each.id]
    return sorted(listed, key=lambda each: (each.overview.last_at, each.account.seq))


def session_named(histories: Histories, wanted: str) -> Listed:
    """Finds the one session that this id, or start of an id, names. Raises if it is withheld."""
    listed = _named(list_sessions(histories), wanted)
    if listed.account.is_withheld:
        raise withheld_error(f"the session {listed.id}", listed.ledger or "")
    return listed


def tell_session(histories: Histories, wanted: str) -> Told:
    """Folds the one session that this id, or start of an id, names."""
    listed = session_named(histories, wanted)
    history = histories[listed.ledger]
    [(audit, _)] = history.fold([listed.account.stream])
    session: Session = audit.states[WORKFLOW.name]
    said = {each.seq: each for each in (*session.prompts, *session.replies)}
    for entry in history.entries(said):
        text = jsondata.decode(entry.data or b"{}").get("text")
        if isinstance(text, str):
            said[entry.header.seq].text = text.strip()
    found = history.findings.get(session.stream)
    return Told(listed, session, count_unjudged(found.unjudged if found else []))


def _problems_by_stream(history: History) -> defaultdict[str, list[Problem]]:
    """Puts each problem and remark under its own stream, and under those of its evidence."""
    problems = history.raised
    elsewhere = {
        seq
        for problem in problems
        for seq in problem.evidence
        if seq not in history.seqs_of(problem.stream)
    }
    stream_of = {e.header.seq: e.header.stream for e in history.entries(sorted(elsewhere))}
    by_stream = defaultdict(list)
    for problem in problems:
        streams = {stream_of.get(seq, problem.stream) for seq in problem.evidence}
        for stream in streams | {problem.stream}:
            by_stream[stream].append(problem)
    return by_stream


def _named(sessions: list[Listed], wanted: str) -> Listed:
    start = wanted.strip().removeprefix(STREAM_PREFIX)
    found = [each for each in sessions if each.id == start]
    found = found or [each for each in sessions if each.id.startswith(start)]
    if not found or not start:
        raise InputError(f"there is no session {wanted!r}. `ledger session` lists them.")
    short = list(dict.fromkeys(each.short_id for each in found))
    if len(short) > 1:
        named = ", ".join(short[:_MOST_NAMED]) + (", ..." if short[_MOST_NAMED:] else "")
        raise InputError(
            f"{counted(len(short), 'session')} start with {wanted!r}: {named}. Give more of the id."
        )
    # Several ledgers of a team may hold one session. The newest copy that is shown tells most.
    return max(reversed(found), key=lambda each: not each.account.is_withheld)


def _short_ids(ids: set[str]) -> dict[str, str]:
    short: dict[str, str] = {}
    length = _SHORTEST_ID
    while rest := [id for id in ids if id not in short]:
        starts = Counter(id[:length] for id in ids)
        short |= {id: id[:length] for id in rest if starts[id[:length]] == 1 or len(id) <= length}
        length += 5
    return short


def summarize_listed(listed: Listed) -> Fields:
    """Returns an item of the list. Where the table `sessions` has a column, this has its name."""
    fields = {"id": listed.id, "stream": listed.account.stream, **asdict(listed.overview)}
    fields["problems"] = len(listed.problems)
    fields["remarks"] = len(listed.remarks)
    if listed.ledger is not None:
        fields["ledger"] = listed.ledger
    return fields


def summarize_told(told: Told) -> Fields:
    """Returns the same fields, with the things themselves in place of their numbers."""
    session = told.session
    fields = summarize_listed(told.listed)
    del fields["first_prompt"]
    return fields | {
        "prompts": [{"seq": s.seq, "occurred_at": s.at, "text": s.text} for s in session.prompts],
        "replies": list(map(_reply, session.replies)),
        "tool_calls": list(map(_call, session.calls)),
        "files": session.files,
        "checks": [
            {"seq": call.result_seq} | _picked(check, "kind", "command", "result")
            for call, check in checks_of(session)
        ],
        "commits": [
            {"seq": commit.call.result_seq} | _picked(commit, "sha", "subject")
            for commit in session.commits
        ],
        "claims": [
            _picked(claim, "seq", "agent_id", "interim", "kind", "text", "finding", "message")
            | {"evidence_seq": claim.evidence[0] if claim.evidence else None}
            for claim in session.claims
        ],
        "problems": list(map(summarize_problem, told.listed.problems)),
        "remarks": list(map(summarize_problem, told.listed.remarks)),
        "not_checked": told.not_checked,
    }


def _reply(said: Utterance) -> Fields:
    return {"seq": said.seq, "occurred_at": said.at} | _picked(said, "agent_id", "interim", "text")


def _call(call: Call) -> Fields:
    start = {"seq": call.seq, "occurred_at": call.at, "agent_id": call.where.agent_id}
    asked = _picked(call, "tool", "kind", "command", "paths")
    return start | asked | _picked(call, "result_seq", "outcome", "exit_code", "changed", "hooked")


def _picked(struct: object, *names: str) -> Fields:
    return {name: getattr(struct, name) for name in names}
