"""The names under which a session's facts meet those of the workflows."""

from typing import Final

from ledger.vocabulary.worktree import Commit

TEAM_RULES: Final = "rules/adopted"


def of_pull_steps(pr: int | None) -> str:
    return f"steps/pr/{pr}"


def of_stream_steps(stream: str) -> str:
    return f"steps/in/{stream}"


def of_hour_steps(at: str) -> str:
    return f"steps/at/{at[:13]}"


def of_branch(branch: str) -> str:
    return f"branch/{branch}"


def of_commit(sha: str) -> str:
    return f"commit/{sha}"


def of_links(commit: Commit) -> list[str]:
    """Name a commit by the start of its id, its tree and its patch, which its copies may share."""
    ids = (commit.sha, commit.tree, commit.patch_id)
    return [f"made/{id[:7]}" for id in ids if id]


def of_version(mark: str) -> str:
    return f"wrote/{mark}"


def of_runs_on(sha: str) -> str:
    """Name the runs that were made while this commit was checked out."""
    return f"runs/{sha}"


def of_content(content: str) -> str:
    return f"content/{content}"


def of_day_edits(at: str) -> str:
    return f"edits/{at[:10]}"


def of_work_on(branch: str) -> str:
    return f"work/{branch}"
