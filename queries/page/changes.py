"""What the page tells of the checkout that it is made in: its commits, and changes' receipts."""

from contextlib import suppress
from typing import Final

import msgspec

from ledger.errors import InputError
from loop_ledger.projections.loop.state import FINAL
from loop_ledger.queries.commits.listing import Listing, Row, list_commits
from loop_ledger.queries.git.checkout import Checkout, ask
from loop_ledger.queries.page.audits import Audit
from loop_ledger.queries.receipt.change import Change, change_in_range
from loop_ledger.queries.receipt.gate import Demands, make_receipt
from loop_ledger.queries.receipt.model import HELD, UNRECORDED, ChangeReceipt
from loop_ledger.queries.team.default_branch import default_branch

_MOST_COMMITS: Final = 10_000
_MOST_RECEIPTS: Final = 6  # Of each: branches, loops and commits. Each takes many calls of git.


class ShownChange(msgspec.Struct, eq=False):
    receipt: ChangeReceipt
    subject: str | None = None  # Of a lone commit. A branch or a loop, which is open, has none.

    @property
    def anchor(self) -> str:
        return f"change-{self.receipt.head}"

    @property
    def is_open(self) -> bool:
        return self.subject is None

    @property
    def is_held(self) -> bool:
        return self.receipt.verdict == HELD

    @property
    def needs_attention(self) -> bool:
        return self.is_open and (self.is_held or bool(self.receipt.look_at))

    @property
    def kinds(self) -> list[str]:
        """What the filter by kind finds it under."""
        raised = self.receipt.problems + self.receipt.remarks
        kinds = {"waived" if each.waived else each.severity for each in raised}
        return sorted(kinds | {"open"} if self.is_open else kinds)


def commits_of(audits: list[Audit]) -> Listing:
    """Lists the period's commits: none outside a checkout, for one stream, or for other work."""
    nothing = Listing([], lacks_commits=False, gaps=[])
    first = audits[0]
    if any(audit.stream or audit.verified.error for audit in audits):
        return nothing
    judgements = {audit.name or "": audit.history.judgement for audit in audits}
    since = first.time_of(first.history.period.since)
    until = first.time_of(first.history.period.until)
    try:
        listing = list_commits(judgements, since=since, until=until, most=_MOST_COMMITS)
    except InputError:
        return nothing
    if len(listing.rows) == _MOST_COMMITS:
        listing.gaps.append("Older commits are not counted. `ledger commits` lists them all.")
    return nothing if first.is_copy and not any(row.has_record for row in listing.rows) else listing


def changes_of(audits: list[Audit], commits: list[Row]) -> list[ShownChange]:
    """Makes the receipts of the newest open branches, open loops and recorded commits.

    A receipt is about the present, so there are none for a part of the history.
    """
    git = Checkout()
    is_partial = any(a.stream or a.verified.error or a.history.period.until for a in audits)
    if is_partial or not git.is_usable:
        return []
    histories = {audit.name: audit.history for audit in audits}
    shown: list[ShownChange] = []

    def add(head: str, subject: str | None = None) -> None:
        if any(head in each.receipt.commits for each in shown):
            return
        with suppress(InputError):  # Git here cannot show it, as in a shallow clone.
            change = change_in_range(head, git) if subject is None else _commit(head, git)
            receipt = make_receipt(histories, change, Demands(with_prompts=True))
            if not (audits[0].is_copy and receipt.verdict == UNRECORDED):
                shown.append(ShownChange(receipt, subject))

    for head in _open_branches(git)[:_MOST_RECEIPTS]:
        add(head)
    told = {review.stream for each in shown for review in each.receipt.reviews}
    for head in _open_loops(audits, told)[:_MOST_RECEIPTS]:
        add(head)
    pending = {sha for each in shown for sha in each.receipt.commits}
    recorded = [row for row in commits if row.has_record and row.sha not in pending]
    for row in recorded[:_MOST_RECEIPTS]:
        add(row.sha, row.subject)
    return sorted(shown, key=lambda each: (not each.is_open, not each.is_held))


def _open_branches(git: Checkout) -> list[str]:
    """Lists the tips that the default branch lacks: what is checked out, then from the newest."""
    if (default := default_branch(git)) is None:
        return []
    options = ("--sort=-committerdate", "--format=%(objectname)", f"--no-merged={default.commit}")
    tips = (ask("for-each-ref", *options, "refs/heads", "refs/remotes") or "").split()
    return list(dict.fromkeys(filter(None, [git.find("HEAD"), *tips])))


def _open_loops(audits: list[Audit], told: set[str]) -> list[str]:
    """Lists the heads of the open loops, from the newest, but for those that a receipt tells of."""
    loops = [account.fields() for audit in audits for account in audit.result.accounts["loops"]]
    return [
        loop["head"]
        for loop in reversed(loops)
        if loop.get("head") and loop.get("state") not in FINAL and loop.get("stream") not in told
    ]


def _commit(sha: str, git: Checkout) -> Change:
    return Change(head=sha, base=git.commit(f"{sha}^"), git=git, is_range=True)
