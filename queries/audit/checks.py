"""Asks what is known of a commit's checks: gathers the facts and git's part for `judge_checks`."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from ledger.errors import InputError
from ledger.text import shorten
from loop_ledger.projections.cross.coverage import Head
from loop_ledger.projections.cross.requirements import (
    CheckAnswer,
    HeadWaived,
    can_be_required,
    judge_checks,
)
from loop_ledger.projections.model import subjects
from loop_ledger.projections.model.facts import Fact
from loop_ledger.projections.session.checks import KINDS
from loop_ledger.projections.session.declared import DeclaredCheck
from loop_ledger.projections.team.adoptions import Adoptions
from loop_ledger.queries.audit.history import History
from loop_ledger.queries.git.contents import Contents


def ask_checks(
    histories: Mapping[str | None, History],
    sha: str,
    *,
    folder: str | None = ".",
    base: str | None = None,
    content: str | None = None,
    require: Sequence[str] = (),
    demands_declared: bool = True,
    sessions: Collection[tuple[str | None, str]] = (),
) -> CheckAnswer:
    """Judge the checks of a commit, from the few streams that can bear on it.

    `folder` is in a checkout, if there is one. Without `base`, the commit that the change starts
    from, every declared check is demanded. `content` is the commit's by the record, in case git
    lacks it. `sessions` names further streams, each after its ledger, whose runs may tell more.
    """
    declared = declared_in(histories)
    require_keepable(require, declared)
    head = Head(sha, content)
    near: list[str] = []
    if folder is not None and (known := (git := Contents(folder, sha)).content()):
        changes = git.changes_since(base) if base else None
        changed = None if changes is None else list(changes)
        head = Head(sha, known, changed, git.files, git.changes_since)
        near = git.commits_near()
    wanted = list(_subjects(head, near, declared))
    ledgers = {
        name: list(_facts(history, wanted, [stream for of, stream in sessions if of == name]))
        for name, history in histories.items()
    }
    return judge_checks(head, ledgers, declared, require, demands_declared=demands_declared)


def declared_in(histories: Mapping[str | None, History]) -> list[DeclaredCheck]:
    return declared_by(history.trust.adoptions for history in histories.values())


def declared_by(ledgers: Iterable[Adoptions]) -> list[DeclaredCheck]:
    """Return the checks that judge: those that were adopted last, and those of `--rules`."""
    files = [
        file
        for adoptions in ledgers
        for file, ended in adoptions.terms()
        if ended is None and file.rules.declared
    ]
    adopted = sorted((file for file in files if file.seq), key=lambda file: file.at or "")
    judging = [*adopted[-1:], *(file for file in files if not file.seq)]
    return list(dict.fromkeys(check for file in judging for check in file.rules.declared))


def require_keepable(require: Sequence[str], declared: Sequence[DeclaredCheck] = ()) -> None:
    names = [check.name for check in declared]
    for requirement in require:
        if requirement not in names and not can_be_required(requirement):
            raise InputError(
                f"{shorten(requirement)!r} cannot be required, as no run of it is kept. "
                f"Name a kind ({', '.join(KINDS)}), a declared check, or the command of a check."
            )


def _subjects(head: Head, near: list[str], declared: Sequence[DeclaredCheck]) -> Iterator[str]:
    yield subjects.of_commit(head.sha)
    yield from map(subjects.of_runs_on, near)
    for content in filter(None, (head.content, *map(head.scope_of, declared))):
        yield subjects.of_content(content)


def _facts(history: History, wanted: list[str], streams: list[str]) -> Iterator[Fact]:
    store = history.settle()
    briefs = {brief.stream: brief for brief in store.about(wanted)}
    briefs |= {stream: brief for stream in streams if (brief := store.briefs.get(stream))}
    for stream, brief in briefs.items():
        found = store.findings.get(stream)
        # Such as that an agent's call signed the waiver with a human's key.
        is_in_doubt = found is not None and any(problem.fails for problem in found.problems)
        yield from (fact for fact in brief.facts if not (is_in_doubt and type(fact) is HeadWaived))
