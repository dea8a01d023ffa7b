"""The commit that an author puts forward, as git describes it."""

import msgspec

from ledger.errors import InputError
from ledger.vocabulary.review import AboutCommit, Fingerprint
from loop_ledger.projections.loop.state import Budget

Change = dict[str, int]  # Lines added and removed, by path.


class Offer(msgspec.Struct, kw_only=True):
    branch: str
    head: str
    repo: str | None = None
    location: str | None = None
    head_repo: str | None = None
    is_shallow: bool = False
    base: str | None = None
    change: Change | None = None  # Against the base. None if git cannot compare them.
    fingerprint: Fingerprint | None = None
    subjects: str = ""
    since_round_1: Change | None = None
    since_verdict: Change | None = None
    task_paths: set[str] = set()  # What the task's other pull requests change.
    task_budget: Budget | None = None

    def require_change(self) -> Change:
        if self.change is None:
            fetch = "Fetch that branch"
            if self.is_shallow:
                fetch = "This clone is shallow: fetch that branch with `git fetch --unshallow`"
            advice = f"{fetch}, or name the right one with --base."
            raise InputError(
                f"git cannot compare {self.branch} with {self.base or 'main'}. {advice}"
            )
        return self.change

    def files_touched(self) -> int:
        return len(self.task_paths | {*self.require_change()})


def add_fingerprint(message: AboutCommit, found: Fingerprint | None) -> None:
    if found:
        message.tree, message.content = found.tree, found.content
        message.base_commit, message.patch_id = found.base_commit, found.patch_id
