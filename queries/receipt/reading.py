"""Reads the history that a receipt or a merge check is about, and asks the gate."""

from collections.abc import Sequence
from typing import Any

from ledger.chain import Chain
from ledger.errors import InputError, explain
from loop_ledger.projections.model import subjects
from loop_ledger.projections.team.adoptions import Trial
from loop_ledger.queries.audit.history import History, read_history, resume
from loop_ledger.queries.audit.integrity import Checks
from loop_ledger.queries.git.checkout import Checkout
from loop_ledger.queries.receipt.change import Change, change_in_range, change_to_merge
from loop_ledger.queries.receipt.gate import REVIEW, Demands, make_receipt
from loop_ledger.queries.receipt.model import ChangeReceipt
from loop_ledger.queries.remote.team import Team, about, read_team
from loop_ledger.queries.remote.view import cannot_try
from loop_ledger.queries.sharing import lag_of


def read_source(
    checks: Checks, trial: Trial | None, remote: str | None, team: str | None
) -> History | Team:
    """Reads every byte of the ledger, of an export, or of a team's views."""
    if remote is None and team is None:
        return read_history(checks, trial=trial)
    return read_team(remote, team, checks, trial)


def read_receipt(
    revisions: str | None,
    demands: Demands,
    checks: Checks,
    trial: Trial | None = None,
    remote: str | None = None,
    team: str | None = None,
) -> ChangeReceipt:
    """Makes the receipt of a range. With no anchor or rules file, the local ledger resumes."""
    change = change_in_range(revisions, Checkout(), demands.repo)
    given = (checks.file, checks.root, checks.checkpoint, checks.policy, checks.max_age)
    if any(each is not None for each in (*given, trial, remote, team)):
        return receipt_of(read_source(checks, trial, remote, team), change, demands)
    with Chain(checks.folder) as chain:
        receipt = resume(chain, lambda read: make_receipt(read.by_name(), change, demands), checks)
        if lag := lag_of(chain.folder, chain.reader.stored.size()):
            receipt.not_checked.append(lag)
        return receipt


def receipt_of(read: History | Team, change: Change, demands: Demands) -> ChangeReceipt:
    """Makes a receipt from histories that were read whole. Raises unless they are intact."""
    receipt = _ask(read.require_intact(), change, demands)
    receipt.not_checked += read.limits()
    return receipt


def check_merge(
    read: History | Team,
    pr: int,
    head: str,
    repo: str | None,
    git: Checkout | None = None,
    require: Sequence[str] = (),
    base: str | None = None,
) -> dict[str, Any]:
    """Asks the gate with an approval demanded, and returns what `review check --json` prints.

    With `git`, the head may be any revision, and the repository is by default the checkout's.
    """
    change = change_to_merge(head, base, git, pr, repo)
    receipt = _ask(read, change, Demands(pr, repo, [REVIEW, *require]))
    loops = [review for review in receipt.reviews if review.workflow == "loop"]
    answer: dict[str, Any] = {
        "pr": pr,
        "repo": receipt.repo,
        "head": receipt.head,
        "approved_by": receipt.approved_by,
        "streams": [loop.stream for loop in loops],
        "rules": receipt.rules,
        "reasons": receipt.reasons,
    }
    faults = []
    if isinstance(read, Team):
        faults = [about(name, error) for name, error in read.errors]
        answer["integrity"] = read.integrity(read.limits() + receipt.not_checked)
        answer["ledgers"] = [
            seen | {"streams": [loop.stream for loop in loops if loop.ledger == seen["ledger"]]}
            for seen in read.seen()
        ]
    else:
        faults = [explain(read.verified.error)] if read.verified.error else []
        answer["integrity"] = read.integrity.summary(receipt.not_checked)
    if faults:  # What the rest says cannot be relied on.
        answer |= {"approved_by": None, "rules": [], "reasons": faults}
    return {"ok": not answer["reasons"], **answer}


def _ask(read: History | Team, change: Change, demands: Demands) -> ChangeReceipt:
    if isinstance(read, History) and read.verified.only_stream and not read.verified.error:
        raise InputError(
            f"{read.source.checks.file} holds only the stream {read.verified.only_stream}, which "
            "could hide another loop. Export the whole ledger: `ledger export` without --stream."
        )
    receipt = make_receipt(read.by_name(), change, demands)
    for member in read.members if isinstance(read, Team) else ():
        # A ledger that has no part in the change need not have adopted the rules file.
        if member.is_untried and _takes_part(member.name, member.history, receipt):
            raise cannot_try(member.name, "Adopt that file there and push again")
    return receipt


def _takes_part(name: str, history: History, receipt: ChangeReceipt) -> bool:
    tables = (receipt.sessions, receipt.reviews, receipt.checks)
    on_branches = history.briefs_under(map(subjects.of_work_on, receipt.branches))
    return bool(on_branches) or any(row.ledger == name for rows in tables for row in rows)
