"""Holds a session's calls against a team's rules, while the session's own fold runs."""

from collections import Counter
from typing import Final

from loop_ledger.projections.model.problems import VIOLATION, Problem, Unjudged, gravest
from loop_ledger.projections.model.workflow import Folded, Stream
from loop_ledger.projections.session.checks import TeamChecks
from loop_ledger.projections.session.fold import SessionFold, fold
from loop_ledger.projections.session.state import Call, Session, Where
from loop_ledger.projections.team.adoptions import Adoption, Adoptions
from loop_ledger.projections.team.breaches import Breach, breaches_of
from loop_ledger.projections.team.facts import branches_of
from loop_ledger.projections.team.rules import Rules

_UNENDED: Final = "Calls that break a team's rule if they ran, and have no recorded result"
_UNKEPT: Final = (
    "Calls whose command or paths were not kept, so that a team's rules cannot see them"
)
_UNCERTAIN: Final = "Times that the record cannot tell whether a team's `require` was met"
BLIND_SPOTS: Final = (_UNENDED, _UNKEPT, _UNCERTAIN)


class Watch:
    """Watches a `SessionFold`, and gathers the problems that the adopted rules raise."""

    def __init__(self, adoptions: Adoptions) -> None:
        self._adoptions = adoptions
        self.problems: list[Problem] = []
        self._unjudged: Counter[str] = Counter()

    def checks_at(self, seq: int) -> TeamChecks:
        return self._adoptions.at(seq).checks

    def ran(self, call: Call, fold: SessionFold) -> None:
        rules = self._adoptions.at(call.seq)
        if not rules.rules:
            return
        if _is_unkept(call, rules):
            self._unjudged[_UNKEPT] += 1
        for breach in breaches_of(call, rules, fold):
            if not breach.is_certain:
                self._unjudged[_UNCERTAIN] += 1
                continue
            rule = breach.rule
            evidence = {*breach.evidence, call.result_seq or call.seq} - {call.seq}
            problem = Problem(
                rule.id, rule.severity, fold.session.stream, call.seq, breach.message, at=call.at
            )
            problem.evidence = tuple(sorted(evidence))
            self.problems.append(problem)

    def unjudged(self, fold: SessionFold) -> list[Unjudged]:
        """Count what the rules could not judge.

        A host that asks a person first records no result for a call that was refused.
        """
        counts = self._unjudged.copy()
        unended = (call for call in fold.session.calls if call.result_seq is None)
        for call in unended:
            if any(breaches_of(call, self._adoptions.at(call.seq), fold)):
                counts[_UNENDED] += 1
        return [Unjudged(fold.session.stream, what, count) for what, count in counts.items()]


def _is_unkept(call: Call, rules: Rules) -> bool:
    if call.kind == "shell":
        return call.is_cut or not call.command
    if call.paths or call.changed or call.about:
        return False
    if call.kind == "edit":
        return any(rule.never_change for rule in rules.rules)
    return call.kind == "read" and any(rule.never_read for rule in rules.rules)


def fold_session(stream: Stream, adoptions: Adoptions) -> Folded[Session] | None:
    """Fold a session under a team's rules. With none, it is the plain fold and costs no more."""
    if not adoptions.held and not adoptions.added:
        return fold(stream)
    watch = Watch(adoptions)
    folded = fold(stream, watch)
    if folded is None:
        return None
    folded.problems += watch.problems
    folded.facts += branches_of(folded.state)
    if adoptions.added:
        _apply_added_file(folded, stream, adoptions.added)
    return folded


def _apply_added_file(folded: Folded[Session], stream: Stream, added: Adoption) -> None:
    """Apply a file in a second fold, so that its runners vouch for nothing but its own rules."""
    watch = Watch(Adoptions((added,)))
    second = SessionFold.of(stream, watch)
    known = {(problem.rule, problem.seq): problem for problem in folded.problems}
    for problem in watch.problems:
        if (same := known.get((problem.rule, problem.seq))) is None:
            folded.problems.append(problem)
        else:
            same.severity = gravest(same.severity, problem.severity)
    counted = {item.what for item in folded.unjudged}
    folded.unjudged += [item for item in watch.unjudged(second) if item.what not in counted]


def foresee(
    rules: Rules,
    fold: SessionFold,
    kind: str,
    *,
    command: str | None = None,
    paths: tuple[str, ...] = (),
    where: Where,
) -> list[Breach]:
    """Return the violations that a call would raise. `fold` may have taken its request, or not."""
    asked = (kind, command, paths)
    requested = (call for call in reversed(fold.session.calls[-8:]) if call.result_seq is None)
    call = next(
        (call for call in requested if (call.kind, call.command, call.paths) == asked), None
    )
    if call is None:
        seq = fold.session.last_seq + 1
        call = Call(seq, "", where, None, kind, command, False, paths, "", hooked=True)
    found = breaches_of(call, rules, fold)
    return [breach for breach in found if breach.is_certain and breach.rule.severity == VIOLATION]
