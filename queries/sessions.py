"""Finds sessions in the verified history, and gives them as `ledger session --json` does."""

from collections import Counter

import msgspec

from ledger.errors import InputError
from ledger.format import jsondata
from ledger.text import counted
from ledger.vocabulary.session import STREAM_PREFIX
from loop_ledger.projections.audit.replay import count_unjudged, summarize_problem
from loop_ledger.projections.model.problems import Problem
from loop_ledger.projections.session.state import Call, Said, Session, Tokens
from loop_ledger.projections.session.story import checks_of
from loop_ledger.projections.session.workflow import WORKFLOW
from loop_ledger.queries.audit.history import History

_SHORTEST_ID = 8
_MOST_NAMED = 5

Fields = dict[str, object]


class Listed(msgspec.Struct):
    session: Session
    short_id: str  # No other session's id starts with it, unless it is the whole id.
    problems: list[Problem]


class Told(msgspec.Struct):
    session: Session  # Its prompts and replies have their whole text.
    problems: list[Problem]  # Its own, and those elsewhere whose evidence lies in it.
    not_checked: list[str]


def id_of(session: Session) -> str:
    return session.stream.removeprefix(STREAM_PREFIX)


def list_sessions(history: History) -> list[Listed]:
    """Oldest first, by when each was last at work."""
    sessions = sorted(_sessions(history), key=lambda session: (session.last_at, session.seq))
    short = _short_ids([id_of(session) for session in sessions])
    problems: dict[str, list[Problem]] = {}
    for problem in history.replay.problems:
        problems.setdefault(problem.stream, []).append(problem)
    return [Listed(s, short[id_of(s)], problems.get(s.stream, [])) for s in sessions]


def tell_session(history: History, wanted: str) -> Told:
    session, result = _named(_sessions(history), wanted), history.replay
    said = {each.seq: each for each in (*session.prompts, *session.replies)}
    for entry in history.entries(set(said)):
        if isinstance(text := jsondata.decode(entry.data or b"{}").get("text"), str):
            said[entry.header.seq].text = text.strip()
    seqs = {seq for call in session.calls for seq in (call.seq, call.result_seq)}
    problems = [
        problem
        for problem in result.problems
        if problem.stream == session.stream or not seqs.isdisjoint(problem.evidence)
    ]
    return Told(session, problems, count_unjudged(result.judgement.unjudged_in(session.stream)))


def _sessions(history: History) -> list[Session]:
    return [audit.states[WORKFLOW.name] for audit in history.replay.listed(WORKFLOW)]


def _named(sessions: list[Session], wanted: str) -> Session:
    start = wanted.strip().removeprefix(STREAM_PREFIX)
    found = [session for session in sessions if id_of(session) == start]
    found = found or [session for session in sessions if id_of(session).startswith(start)]
    if not found or not start:
        raise InputError(f"there is no session {wanted!r}. `ledger session` lists them.")
    if len(found) > 1:
        short = list(_short_ids([id_of(session) for session in found]).values())
        named = ", ".join(short[:_MOST_NAMED]) + (", ..." if short[_MOST_NAMED:] else "")
        raise InputError(
            f"{counted(len(found), 'session')} start with {wanted!r}: {named}. Give more of the id."
        )
    return found[0]


def _short_ids(ids: list[str]) -> dict[str, str]:
    short: dict[str, str] = {}
    length = _SHORTEST_ID
    while rest := [id for id in ids if id not in short]:
        starts = Counter(id[:length] for id in ids)
        short |= {id: id[:length] for id in rest if starts[id[:length]] == 1 or len(id) <= length}
        length += 5
    return short


def overview(session: Session, problems: list[Problem]) -> Fields:
    """An item of the list. Where the table `sessions` has a column, this has its name."""
    return _heading(session) | {
        "first_prompt": session.prompts[0].text if session.prompts else None,
        "prompts": len(session.prompts),
        "tool_calls": len(session.calls),
        "files": len(session.files),
        "checks": sum(len(call.checks) for call in session.calls),
        "commits": len(session.commits),
        "claims": len(session.claims),
        "problems": len(problems),
    }


def account(told: Told) -> Fields:
    """The same fields, with the things themselves in place of their numbers."""
    session = told.session
    return _heading(session) | {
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
        "problems": list(map(summarize_problem, told.problems)),
        "not_checked": told.not_checked,
    }


def _heading(session: Session) -> Fields:
    named = _picked(session, "host", "person", "repo", "model", "branch", "hooked", "imported")
    tokens = {name: getattr(session.tokens, name, None) for name in Tokens.__struct_fields__}
    times = {"started_at": session.started_at, "updated_at": session.last_at}
    return {"id": id_of(session), "stream": session.stream} | times | named | tokens


def _reply(said: Said) -> Fields:
    return {"seq": said.seq, "occurred_at": said.at} | _picked(said, "agent_id", "interim", "text")


def _call(call: Call) -> Fields:
    start = {"seq": call.seq, "occurred_at": call.at, "agent_id": call.where.agent_id}
    asked = _picked(call, "tool", "kind", "command", "paths")
    return start | asked | _picked(call, "result_seq", "outcome", "exit_code", "changed", "hooked")


def _picked(struct: object, *names: str) -> Fields:
    return {name: getattr(struct, name) for name in names}
