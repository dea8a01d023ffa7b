"""The commit that an author puts forward: its size from git, and its place on the remote."""

from ledger.errors import InputError
from ledger.text import counted
from ledger.vocabulary.review import Requested
from loop_ledger.commands.workflows.review.github import PullRequest
from loop_ledger.commands.workflows.review.lookup import loop_of
from loop_ledger.commands.workflows.review.turn import Turn
from loop_ledger.commands.workflows.steps import load_stream
from loop_ledger.projections.loop.state import NONE, Budget, Loop
from loop_ledger.queries.git.checkout import Change


class Offer:
    def __init__(self, turn: Turn, *, github: bool) -> None:
        self._turn, self._github = turn, github
        self._pull: PullRequest | None = None
        self._head = self._branch = self.status = ""
        self._repo: str | None = None

    def look(self, loop: Loop, branch: str | None = None) -> str:
        """The head to offer. It is read once, so that the commit checked is the one recorded."""
        if branch and loop.branch not in (None, branch):
            raise InputError(f"this loop is about the branch {loop.branch}. Leave out --branch.")
        if not self._head:
            git = self._turn.git
            self._branch = loop.branch or branch or git.current_branch()
            self._head = git.authors_head(self._branch, self._turn.given.pr)
            self._repo = loop.repo
        return self._head

    def measured(self, loop: Loop, asked: Requested) -> Requested:
        git, head = self._turn.git, self._head
        asked.base, start, change = self._against_base(asked.base)
        lines = sum(change.values())
        asked.branch, asked.declared_head, asked.changed_lines = self._branch, head, lines
        size = f"{counted(len(change), 'file')}, {counted(lines, 'line')} changed"
        asked.diff_summary = asked.diff_summary or f"{git.subjects(start, head)}\n{size}".strip()
        if asked.round != 1 and loop.first_head and (fixes := git.change(loop.first_head, head)):
            # What a merge or a rebase brought in from the base is not the author's doing.
            asked.lines_since_round_1 = sum(fixes.get(path, 0) for path in change)
        paths, budget = self._rest_of_task(asked.task_id)
        asked.files_touched = len(paths | {*change})
        asked.changed_paths = list(change) if asked.task_id else None
        if budget and loop.state == NONE:
            if budget.files is not None:
                asked.expected_files_touched = budget.files
            if budget.minutes is not None:
                asked.estimated_minutes, asked.work_started_at = budget.minutes, budget.started_at
        verb = "requested again" if asked.supersedes_message_id else "requested"
        self.status = f"Review loop: round {asked.round} {verb} at {head}."
        return asked

    def files_touched(self, loop: Loop, base: str | None) -> int | None:
        if loop.budget is None or loop.budget.files is None:
            return None
        return len(self._rest_of_task(loop.task_id)[0] | {*self._against_base(base)[2]})

    def _against_base(self, named: str | None) -> tuple[str, str, Change]:
        git = self._turn.git
        base = git.base(named)
        if base is None or (change := git.change(base[1], self._head, since_fork=True)) is None:
            raise InputError(
                f"git cannot compare {self._branch} with {named or 'main'}. "
                "Fetch that branch, or name the right one with --base."
            )
        return *base, change

    def _rest_of_task(self, task_id: str | None) -> tuple[set[str], Budget | None]:
        """The paths that the task's other pull requests change, and the budget that they have."""
        turn, budget = self._turn, None
        paths: set[str] = set()
        for stream in turn.streams if task_id else ():
            loaded = load_stream(turn.chain, stream)
            other = loop_of(loaded.audit)
            if stream == turn.stream or (other.task_id, other.author) != (task_id, turn.actor):
                continue
            budget = other.budget or budget
            last = next(event for event in loaded.events if event.seq == other.requests[-1].seq)
            prefix = "" if other.repo == self._repo else f"{other.repo}:"
            if asked := last.read(Requested):
                paths.update(prefix + path for path in asked.changed_paths or ())
        return paths, budget

    def check(self) -> None:
        pr = self._turn.given.pr
        self._turn.git.require_pushed(self._branch, pr, self._head)
        if self._github:
            self._pull = PullRequest(self._repo, pr)
            self._pull.require(self._branch, self._head)

    def announce(self) -> None:
        if self._pull:
            self._pull.comment(self.status)
