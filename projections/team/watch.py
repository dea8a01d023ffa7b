"""Holds a session's calls against a team's rules, while the session's own fold runs."""

from collections import defaultdict
from typing import Final

from ledger.text import one_line, shorten
from loop_ledger.projections.model.problems import REMARK, Problem, Unjudged, gravest
from loop_ledger.projections.model.workflow import Folded, Stream
from loop_ledger.projections.session.checks import TeamChecks
from loop_ledger.projections.session.declared import DeclaredCheck
from loop_ledger.projections.session.fold import SessionFold, fold
from loop_ledger.projections.session.shell import read_line
from loop_ledger.projections.session.state import Call, Session
from loop_ledger.projections.team.adoptions import Adoption, Adoptions, Allowance
from loop_ledger.projections.team.breaches import breaches_of
from loop_ledger.projections.team.facts import branches_of
from loop_ledger.projections.team.rules import Rules

_UNENDED: Final = "Calls that break a team's rule if they ran, and have no recorded result"
_UNKEPT: Final = (
    "Calls whose command or paths were not kept, so that a team's rules cannot see them"
)
_UNLISTED: Final = "Calls whose changes git did not list in full, so that a team's rules miss some"
_UNCERTAIN: Final = "Times that the record cannot tell whether a team's `require` was met"
_DOUBTED: Final = "Calls that may have broken a team's rule, though the record does not show it"
BLIND_SPOTS: Final = (_UNENDED, _UNKEPT, _UNLISTED, _UNCERTAIN, _DOUBTED)

_LONGEST_REQUEST = 120


class Watch:
    """Watches a `SessionFold`, and gathers the problems that the adopted rules raise."""

    def __init__(self, adoptions: Adoptions) -> None:
        self._adoptions = adoptions
        self.problems: list[Problem] = []
        self._unjudged: defaultdict[str, list[int]] = defaultdict(list)
        self._used: set[int | None] = set()  # Allowances.

    def checks_at(self, seq: int) -> tuple[TeamChecks, tuple[DeclaredCheck, ...]]:
        rules = self._adoptions.at(seq)
        return rules.checks, rules.declared

    def ran(self, call: Call, fold: SessionFold) -> None:
        rules = self._adoptions.at(call.seq)
        if not rules.rules or call.never_started:
            return
        if _is_unkept(call, rules):
            self._unjudged[_UNKEPT].append(call.seq)
        if _has_unlisted_changes(call) and any(rule.never_change for rule in rules.rules):
            self._unjudged[_UNLISTED].append(call.seq)
        allowance = self._use_allowance(call)
        for breach in breaches_of(call, rules, fold):
            rule = breach.rule
            if not breach.is_certain:
                self._unjudged[_UNCERTAIN if rule.before else _DOUBTED].append(call.seq)
                continue
            severity = rule.severity
            advice = rule.message
            evidence = {*breach.evidence, call.result_seq or call.seq} - {call.seq}
            if allowance and call.allowed_by and rule.id in allowance.rules:
                severity = REMARK
                advice = f"{allowance.actor} allowed this call (#{call.allowed_by})."
            message = f"{breach.deed}. {advice}{_request_behind(call, fold.session)}"
            problem = Problem(rule.id, severity, fold.session.stream, call.seq, message, at=call.at)
            problem.evidence = tuple(sorted(evidence))
            self.problems.append(problem)

    def _use_allowance(self, call: Call) -> Allowance | None:
        """Return the human's leave that the guard let a call pass by. It counts only once."""
        if call.allowed_by is None or call.allowed_by in self._used or not call.hooked:
            return None
        self._used.add(call.allowed_by)
        return self._adoptions.allowances.get(call.allowed_by)

    def unjudged(self, fold: SessionFold) -> list[Unjudged]:
        """Count what the rules could not judge.

        A host that asks a person first records no result for a call that was refused.
        """
        unended = (call for call in fold.session.calls if call.result_seq is None)
        breaking = [c.seq for c in unended if any(breaches_of(c, self._adoptions.at(c.seq), fold))]
        entries = {**self._unjudged, _UNENDED: breaking}
        stream = fold.session.stream
        return [Unjudged.at(stream, what, seqs) for what, seqs in entries.items() if seqs]


def _request_behind(call: Call, session: Session) -> str:
    """Quote the last thing that a person said before a call, who may well have asked for it."""
    prompt = next((said for said in reversed(session.prompts) if said.at <= call.at), None)
    if prompt is None or not prompt.text:
        return ""
    words = shorten(one_line(prompt.text), _LONGEST_REQUEST)
    return f' The request (#{prompt.seq}) was "{words}"'


def _has_unlisted_changes(call: Call) -> bool:
    """Tell whether git was asked what a command changed, and gave no list or only a part."""
    git = call.git
    if call.kind != "shell" or git is None:
        return False
    return bool(git.more_changed) or (git.changed is None and bool(git.unknown))


def _is_unkept(call: Call, rules: Rules) -> bool:
    if call.relayed:
        return bool(read_line(call.relayed).unread)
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
