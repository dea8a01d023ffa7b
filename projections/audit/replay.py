"""Both stages over a whole history, and the result as JSON."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec

from ledger.verify.whole import Verified
from ledger.vocabulary.rules import RULES_STREAM
from loop_ledger.projections.audit import rulebook
from loop_ledger.projections.audit.admission import trust_facts
from loop_ledger.projections.audit.judgement import Judgement
from loop_ledger.projections.audit.streams import (
    EventsByStream,
    StreamAudit,
    audit_stream,
    audited_with,
)
from loop_ledger.projections.cross import deadlines
from loop_ledger.projections.loop.policy import identity_in
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.problems import Problem, Unjudged
from loop_ledger.projections.model.workflow import Workflow
from loop_ledger.projections.team.adoptions import NOT_RUN, Adoptions, Trial, read_adoptions
from loop_ledger.projections.team.facts import Query

# Runs SQL rules on the tables of the entries with these seqs. None: of all.
RunQueries = Callable[[list[Query], set[int] | None], list[Problem | Unjudged]]


class Account(msgspec.Struct, array_like=True, gc=False):
    """What replay tells of one run, loop or session. It is far smaller than the state."""

    workflow: str
    stream: str
    summary: bytes  # Its item in `replay --json`.
    lines: tuple[str, ...]


class Replay(msgspec.Struct):
    verified: Verified
    audits: list[StreamAudit]
    problems: list[Problem]
    not_checked: list[str]
    judgement: Judgement
    accounts: list[Account] | None = None  # Given, if the audits have no states.

    def accounts_of(self, workflow: Workflow[Any]) -> list[Account]:
        if self.accounts is None:
            self.accounts = [account for audit in self.audits for account in accounts_in(audit)]
        return [account for account in self.accounts if account.workflow == workflow.name]

    def listed(self, workflow: Workflow[Any]) -> list[StreamAudit]:
        name = workflow.name
        return [a for a in self.audits if name in a.states and workflow.lists(a.states[name])]

    def passes(self, *, strict: bool = False) -> bool:
        failing = (p.fails or (strict and p.waived_by is None) for p in self.problems)
        return self.verified.error is None and not any(failing)


def accounts_in(audit: StreamAudit) -> Iterator[Account]:
    for workflow in rulebook.WORKFLOWS:
        if (state := audit.states.get(workflow.name)) is not None and workflow.lists(state):
            summary = msgspec.json.encode(workflow.summarize(state))
            yield Account(workflow.name, audit.stream, summary, tuple(workflow.describe(state)))


def _without_tables(queries: list[Query], _seqs: set[int] | None) -> list[Problem | Unjudged]:
    return [Unjudged(RULES_STREAM, NOT_RUN, len(queries))]


def replay(
    gathered: EventsByStream,
    verified: Verified,
    run_queries: RunQueries = _without_tables,
    *,
    trial: Trial | None = None,
    stream: str | None = None,
    since: int | str | None = None,
    until: int | str | None = None,
) -> Replay:
    """Audit the intact part of `gathered`, using it up. A bound is a seq or a stored-form time.

    What came before `since` is folded too, and then left out of the result.
    """
    if verified.error is not None:
        gathered.keep(lambda event: event.seq <= verified.size)
    last = sorted(
        (event.seq, event.recorded_at or event.occurred_at)
        for events in gathered.streams.values()
        for event in events[-2:]
        if event.seq >= verified.size - 1
    )
    trust = trust_facts(verified.trust, gathered.events_in, frozenset(verified.bad_vouches))
    if isinstance(until, int):
        gathered.keep(lambda event: event.seq <= until)
    elif until is not None:
        _keep_until(gathered, until)
    streams, kept = gathered.streams, None
    if until is not None:
        kept = {event.seq for events in streams.values() for event in events}
        trust.adoptions = read_adoptions(gathered.events_in(RULES_STREAM), trust.doubt_of)
    adoptions = trust.adoptions = trust.adoptions.trying(trial)
    queried = run_queries(adoptions.queries, kept) if adoptions.queries else []
    active = set() if since is None else _active_since(streams, since)
    # Each stream's state takes the memory that its events leave.
    audits = [audit_stream(name, streams.pop(name), trust) for name in list(streams)]
    judgement = judgement_of(audits, [time for _, time in last], adoptions, queried)
    audits, problems = within(stream, audits, judgement)
    notes = []
    if verified.only_stream is not None and trial is None:
        notes.append("Any rules that the team adopted: an export of one stream lacks them.")
    if since is not None:
        if earlier := sum(p.fails and not _arose_since(p, since, active) for p in problems):
            notes.append(f"Violations from before this period, which still stand: {earlier:,}.")
        problems = [problem for problem in problems if _arose_since(problem, since, active)]
        active.update(problem.stream for problem in problems)
        audits = [audit for audit in audits if audit.stream in active]
    return Replay(verified, audits, problems, notes + unjudged_in(audits, judgement), judgement)


def judgement_of(
    audits: list[StreamAudit],
    last_times: list[str],
    adoptions: Adoptions,
    queried: list[Problem | Unjudged],
) -> Judgement:
    """`last_times` are when the last two entries were recorded."""
    clock = max((audit.clock or "" for audit in audits), default="")
    return Judgement(audits, deadlines.present(clock, last_times), adoptions, queried)


def within(
    stream: str | None, audits: list[StreamAudit], judgement: Judgement
) -> tuple[list[StreamAudit], list[Problem]]:
    """The audits and problems of that stream, or of all."""
    if stream is not None:
        audits = [audit for audit in audits if audit.stream == audited_with(stream)]
    return audits, [problem for audit in audits for problem in judgement.problems_of(audit.stream)]


def unjudged_in(audits: list[StreamAudit], judgement: Judgement) -> list[str]:
    return count_unjudged(item for audit in audits for item in judgement.unjudged_in(audit.stream))


def _active_since(streams: dict[str, list[Event]], since: int | str) -> set[str]:
    if isinstance(since, int):
        return {name for name, events in streams.items() if events[-1].seq >= since}
    return {name for name, events in streams.items() if any(e.occurred_at >= since for e in events)}


def _arose_since(problem: Problem, since: int | str, active: set[str]) -> bool:
    if problem.seq is None:
        return problem.stream in active
    if isinstance(since, int):
        return problem.known_at >= since
    return max(problem.at or "", problem.due or "") >= since


def _keep_until(gathered: EventsByStream, time: str) -> None:
    """Whatever came before a kept event in its run or PR stays too, whatever its clock said.

    An import is not recorded in the order in which it happened, so there only the time counts.
    """
    groups = {name: identity_in(name)[2] or name for name in gathered.streams}
    last: dict[int | str, int] = {}
    for name, events in gathered.streams.items():
        seqs = [e.seq for e in events if e.role != "importer" and e.occurred_at <= time]
        last[groups[name]] = max([last.get(groups[name], 0), *seqs])
    gathered.keep(
        lambda event: (
            event.occurred_at <= time
            or (event.role != "importer" and event.seq <= last[groups[audited_with(event.stream)]])
        )
    )


def count_unjudged(unjudged: Iterable[Unjudged]) -> list[str]:
    counts: Counter[str] = Counter()
    for item in unjudged:
        counts[item.what] += item.count
    return [f"{what}: {count:,}." for what, count in sorted(counts.items())]


def summarize(
    result: Replay, read: Callable[[bytes], object] = msgspec.json.decode
) -> dict[str, object]:
    """The fields of `replay --json` that come from the rules. `read` takes each item's JSON."""
    summary: dict[str, object] = {
        workflow.name: [read(account.summary) for account in result.accounts_of(workflow)]
        for workflow in rulebook.WORKFLOWS
    }
    problems = [summarize_problem(problem) for problem in result.problems]
    return summary | {
        "problems": problems,
        "rulebook": rulebook.describe(result.judgement.adoptions),
    }


def summarize_problem(problem: Problem) -> dict[str, object]:
    return {
        "rule": problem.rule,
        "severity": problem.severity,
        "stream": problem.stream,
        "seq": problem.seq,
        "message": problem.message,
        "waived": problem.waived_by is not None,
        "evidence": list(problem.evidence),
    }
