"""The commit that an author puts forward, as git describes it."""

import msgspec

from ledger.errors import InputError
from ledger.vocabulary.review import AboutCommit
from loop_ledger.projections.loop.state import Budget
from loop_ledger.queries.git.merges import Fingerprint

Change = dict[str, int]  # Lines added and removed, by path.


class Offer(msgspec.Struct, kw_only=True):
    branch: str
    head: str
    repo: str | None = None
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
            raise InputError(
                f"git cannot compare {self.branch} with {self.base or 'main'}. "
                "Fetch that branch, or name the right one with --base."
            )
        return self.change

    def files_touched(self) -> int:
        return len(self.task_paths | {*self.require_change()})


def add_fingerprint(message: AboutCommit, found: Fingerprint | None) -> None:
    if found:
        message.tree, message.content = found.tree, found.content
        message.base_commit, message.patch_id = found.base_commit, found.patch_id
