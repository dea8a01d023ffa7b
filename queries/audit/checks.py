"""Asks what is known of a commit's checks: gathers the facts and git's part for `judge_checks`."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from ledger.errors import InputError
from ledger.text import shorten
from loop_ledger.projections.cross.coverage import Head
from loop_ledger.projections.cross.requirements import (
    CheckAnswer,
    HeadWaived,
    can_be_required,
    judge_checks,
    without_doubted_passes,
)
from loop_ledger.projections.model import subjects
from loop_ledger.projections.model.facts import Fact
from loop_ledger.projections.session.checks import KINDS
from loop_ledger.projections.session.declared import DeclaredCheck
from loop_ledger.projections.session.facts import SessionFact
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
    adoptions = {name: history.trust.adoptions for name, history in histories.items()}
    declared = declared_by(adoptions, {name for name, _ in sessions})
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


def declared_by(
    ledgers: Mapping[str | None, Adoptions], authors: Collection[str | None] = ()
) -> list[DeclaredCheck]:
    """Return the checks that judge: those that were adopted last, and those of `--rules`.

    `authors` names the ledgers whose sessions wrote the change. Beside `--rules`, what another
    ledger adopted does not bind them: that file may still be under review.
    """
    files = [
        (name, file)
        for name, adoptions in ledgers.items()
        for file, ended in adoptions.terms()
        if ended is None and file.rules.declared
    ]
    given = [file for _, file in files if not file.seq]
    adopted = sorted((each for each in files if each[1].seq), key=lambda each: each[1].at or "")
    binding = [file for name, file in adopted[-1:] if name in authors or not (given and authors)]
    return list(dict.fromkeys(check for file in binding + given for check in file.rules.declared))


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
        standing = [problem for problem in found.problems if problem.fails] if found else []
        for fact in brief.facts:
            if type(fact) is SessionFact:
                yield without_doubted_passes(fact, standing)
            # One may be that an agent's call signed the waiver with a human's key.
            elif not (standing and type(fact) is HeadWaived):
                yield fact
