"""What a replay tells: an account of each run, loop and session, and the problems that stand."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, Final

import msgspec

from loop_ledger.projections.audit import rulebook
from loop_ledger.projections.audit.streams import StreamAudit
from loop_ledger.projections.model.problems import NAMED_ENTRIES, VIOLATION, Problem, Unjudged
from loop_ledger.projections.session.state import Session
from loop_ledger.projections.session.story import (
    ChangedFile,
    Overview,
    changed_files_of,
    overview_of,
)
from loop_ledger.projections.team.adoptions import Adoptions

PASS: Final = "PASS"
FAIL: Final = "FAIL"
EMPTY: Final = "EMPTY"
NOTHING_RECORDED: Final = "Nothing that an agent did is recorded here, so nothing was judged."


class Account(msgspec.Struct, array_like=True, gc=False):
    """What is told of one run, loop or session. It is far smaller than the fold's state."""

    workflow: str
    stream: str
    seq: int  # Of the stream's first entry.
    summary: bytes  # Its item in `replay --json`.
    lines: tuple[str, ...] = ()  # Its text.
    overview: Overview | None = None  # Of a session: its item in `ledger session`.
    is_withheld: bool = False  # A view's brief gives the summary, and nothing else.
    dispositions: list[tuple[str, str]] = []  # As `Workflow.dispositions` gives them.
    changed_files: list[ChangedFile] = []  # Of a session.

    def fields(self) -> dict[str, Any]:
        return msgspec.json.decode(self.summary, type=dict[str, Any])


class Replay(msgspec.Struct, kw_only=True):
    """The result for the stream and the period that were asked for."""

    is_intact: bool
    is_empty: bool  # There is no entry but those that set up keys and rules.
    adoptions: Adoptions
    accounts: dict[str, list[Account]]  # By workflow name.
    problems: list[Problem]
    remarks: list[Problem]
    earlier_violations: int = 0  # From before the period. They still stand.
    not_checked: list[str]

    def passes(self, *, strict: bool = False) -> bool:
        standing = [problem for problem in self.problems if problem.waived_by is None]
        fails = any(strict or problem.severity == VIOLATION for problem in standing)
        return self.is_intact and not fails and not self.earlier_violations

    def verdict(self, *, strict: bool = False) -> str:
        """Returns the word for a person. A record with nothing in it is no pass."""
        if not self.passes(strict=strict):
            return FAIL
        return EMPTY if self.is_empty else PASS


def accounts_in(audit: StreamAudit, first_seq: int) -> list[Account]:
    accounts = []
    for workflow in rulebook.WORKFLOWS:
        state = audit.states.get(workflow.name)
        if state is not None and workflow.lists(state):
            summary = msgspec.json.encode(workflow.summarize(state))
            lines = tuple(workflow.describe(state))
            account = Account(workflow.name, audit.stream, first_seq, summary, lines)
            if type(state) is Session:
                account.overview = overview_of(state)
                account.changed_files = changed_files_of(state)
            account.dispositions = workflow.dispositions(state)
            accounts.append(account)
    return accounts


def count_unjudged(unjudged: Iterable[Unjudged]) -> list[str]:
    """Returns the lines of "Not checked". Each names its newest entries."""
    counts: Counter[str] = Counter()
    entries: dict[str, set[int]] = {}
    for item in unjudged:
        counts[item.what] += item.count
        entries.setdefault(item.what, set()).update(item.seqs)
    lines = []
    for what, count in sorted(counts.items()):
        named = ", ".join(f"#{seq}" for seq in sorted(entries[what])[-NAMED_ENTRIES:])
        which = "The newest are" if count > NAMED_ENTRIES else "See"
        lines.append(f"{what}: {count:,}. {which} {named}." if named else f"{what}: {count:,}.")
    return lines


def summarize(
    result: Replay, read: Callable[[bytes], object] = msgspec.json.decode
) -> dict[str, object]:
    """Returns the fields of `replay --json` that the rules give. `read` takes each item's JSON."""
    summary: dict[str, object] = {
        name: [read(account.summary) for account in accounts]
        for name, accounts in result.accounts.items()
    }
    summary["problems"] = [summarize_problem(problem) for problem in result.problems]
    summary["remarks"] = [summarize_problem(remark) for remark in result.remarks]
    summary["rulebook"] = rulebook.describe(result.adoptions)
    return summary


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
