"""A receipt in words, which the text, the Markdown and the page all show."""

from typing import Final

import msgspec

from ledger.text import counted, sentence, shorten
from loop_ledger.queries.receipt.model import (
    HELD,
    UNRECORDED,
    UNTESTED,
    ChangeReceipt,
    CheckRow,
    LedgerRow,
    LookAt,
    ProblemRow,
    ReviewRow,
    SessionRow,
)

_MOST_FAILED: Final = 3
_MEANINGS: Final = {
    UNRECORDED: "The ledger knows nothing of this change, as with the work of a person or a bot.",
    UNTESTED: "Nothing holds it, but no tests are known to have passed on this content.",
}


class Row(msgspec.Struct):
    """One line of a section, with the entries behind it and any lines of git's diff."""

    text: str
    seqs: list[int] = []
    diff: list[str] = []


def headline(receipt: ChangeReceipt) -> str:
    what = shorten(receipt.branches[0] if receipt.branches else receipt.head[:12])
    into = f" into {shorten(receipt.into)}" if receipt.into else ""
    counts = [counted(len(receipt.commits), "commit"), counted(len(receipt.files), "file")]
    failed = sum(check.result == "failed" for check in receipt.checks)
    if failed and receipt.verdict != HELD:
        counts.append(counted(failed, "failed check"))
    if receipt.look_at:
        counts.append(f"{len(receipt.look_at):,} to look at")
    if standing := sum(not problem.waived for problem in receipt.problems):
        counts.append(counted(standing, "problem"))
    return f"{what}{into}: {', '.join(counts)}"


def explanation(receipt: ChangeReceipt) -> list[str]:
    if receipt.verdict in _MEANINGS:
        return [_MEANINGS[receipt.verdict]]
    # One may start with the name of a stream, which a capital would change.
    return [f"{r}." if "/" in r.partition(" ")[0] else sentence(r) for r in receipt.reasons]


def sections(receipt: ChangeReceipt) -> list[tuple[str, list[Row]]]:
    is_recorded = receipt.verdict != UNRECORDED
    unknown = [file.path for file in receipt.files if is_recorded and not file.sessions]
    # A remark about a file is told under "Look at".
    told = {tuple(item.evidence) for item in receipt.look_at}
    remarks = [each for each in receipt.remarks if _seqs_of(each) not in told]
    labelled = [
        ("Made by", [_session_row(session) for session in receipt.sessions]),
        ("Checks", [_check_row(check) for check in receipt.checks if is_recorded]),
        ("Review", [_review_row(review) for review in receipt.reviews]),
        ("Look at", [_look_at_row(item) for item in receipt.look_at]),
        ("Problems", [_problem_row(problem) for problem in receipt.problems]),
        ("Remarks", [_problem_row(remark) for remark in remarks]),
        ("Unknown", [Row(f"{path}: no recorded session wrote this content") for path in unknown]),
        ("Not checked", [Row(note) for note in receipt.not_checked]),
        ("Read", [_ledger_row(ledger) for ledger in receipt.ledgers]),
    ]
    return [(label, rows) for label, rows in labelled if rows]


def _ledger_row(ledger: LedgerRow) -> Row:
    name = f"the ledger of {ledger.ledger}" if ledger.ledger else "this ledger"
    return Row(f"{name} up to entry {ledger.events:,}, head {ledger.head}")


def _session_row(session: SessionRow) -> Row:
    text = session.host or "an agent"
    if session.model:
        text += f" ({session.model})"
    if session.person:
        text += f" for {session.person}"
    if session.prompt:
        text += f': "{session.prompt}"'
    if session.calls:
        text += f", {counted(session.calls, 'call')}"
    if session.denied:
        text += f", {session.denied:,} denied"
    return Row(f"{text}, in {session.stream}")


def _check_row(check: CheckRow) -> Row:
    details = []
    if check.failed:
        count = check.failures or len(check.failed)
        named = ", ".join(check.failed[:_MOST_FAILED])
        details.append(f"{count:,} of {check.tests or count:,} ({named})")
    elif check.tests:
        details.append(counted(check.tests, "test"))
    if check.skipped:
        details.append(f"{check.skipped:,} skipped")
    if check.last_run:
        details.append(check.last_run)
    if check.is_declared and not check.is_demanded:
        details.append("the change touches none of its files")
    if check.waived_by:
        details.append(f"accepted by a human at entry {check.waived_by}")
    result = "not known to have passed" if check.result == "unknown" else check.result
    text = f"{check.name} {result}"
    return Row(
        f"{text}: {', '.join(details)}" if details else text, [check.seq] if check.seq else []
    )


def _review_row(review: ReviewRow) -> Row:
    text = (
        f"approved by {review.approved_by}"
        if review.approved_by
        else review.state.replace("_", " ")
    )
    if review.round:
        text += f" in round {review.round}"
    if review.state in ("approved", "passed") and not review.approved_by:
        text += ", but not on this content"
    counts = [f"{count:,} {disposition}" for disposition, count in review.findings.items() if count]
    if counts:
        text += f", with findings: {', '.join(counts)}"
    return Row(f"{text}, in {review.stream}")


def _look_at_row(item: LookAt) -> Row:
    more = [f"@@ and {counted(item.more_lines, 'more line')}"] if item.more_lines else []
    return Row(f"{item.path} {item.why}", item.evidence, item.lines + more)


def _problem_row(problem: ProblemRow) -> Row:
    waived = ", waived" if problem.waived else ""
    text = f"{problem.severity} {problem.rule}{waived}: {problem.message}"
    return Row(text, list(_seqs_of(problem)))


def _seqs_of(problem: ProblemRow) -> tuple[int, ...]:
    return tuple(sorted({problem.seq or 0, *problem.evidence} - {0}))
