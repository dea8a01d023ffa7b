"""Tells which of a team's rules hold at each entry."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from hashlib import sha256
from typing import Final, NamedTuple

import msgspec

from ledger.text import shorten
from ledger.vocabulary import may_write
from ledger.vocabulary.common import RULES_STREAM, CallAllowed, RulesAdopted
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.facts import Fact
from loop_ledger.projections.model.problems import REMARK, VIOLATION, Problem, Rule, gravest
from loop_ledger.projections.team.facts import OnBranch, Query
from loop_ledger.projections.team.rules import PREFIX, BadRulesError, Rules, parse_rules

ADOPTION_VOID = Rule("rules.adoption-void", VIOLATION)
"""An adoption of rules was erased, is signed by a suspect key, or holds no valid rules file. That
holds every merge until it is waived. An adoption outside `ledger/rules` is void too, but holds no
merge.
"""
QUERY_FAILED = Rule("rules.query-failed", VIOLATION)
"""An adopted SQL rule failed or was stopped. That holds every merge until it is waived, unless the
rule is only a warning.
"""

NOT_RUN: Final = "SQL rules that could not be run"
NO_RULES: Final = Rules()


class Adoption(msgspec.Struct, frozen=True):
    """A rules file that a human adopted or, with seq 0, one that is only being tried."""

    seq: int
    rules: Rules
    name: str | None = None
    actor: str | None = None
    at: str | None = None

    @property
    def title(self) -> str:
        how = f"adopted by {self.actor} at entry {self.seq}" if self.seq else "tried, not adopted"
        return f"{shorten(self.name or 'a rules file')} ({how})"

    @property
    def digest(self) -> str:
        return sha256(self.rules.text.encode()).hexdigest()


class Trial(msgspec.Struct, frozen=True):
    """A rules file that is tried on all of history, as `--rules` asks."""

    file: Adoption
    adds: bool = False  # To what was adopted. Otherwise it takes its place.


class Doubt(NamedTuple):
    """Why an adoption does not count."""

    why: str
    since: int = 0  # The later entry that cast it.


class Allowance(NamedTuple):
    """A human's leave for one call that the guard denied."""

    actor: str
    call_digest: str
    rules: list[str]


class Adoptions(msgspec.Struct, dict=True):
    """All the rules files that judge a history."""

    held: tuple[Adoption, ...] = ()  # Oldest first. Each holds until the next.
    void: dict[int, Doubt] = {}  # Why a human's adoption does not count, by its seq.
    added: Adoption | None = None  # It holds beside them, on all of history.
    allowances: dict[int, Allowance] = {}  # By seq.

    def at(self, seq: int) -> Rules:
        return next((each.rules for each in reversed(self.held) if each.seq < seq), NO_RULES)

    @property
    def latest(self) -> Rules:
        return self.held[-1].rules if self.held else NO_RULES

    def terms(self) -> Iterator[tuple[Adoption, int | None]]:
        """Yield each adoption with the seq at which it ceased to hold."""
        ends = [each.seq for each in self.held[1:]]
        yield from zip(self.held, [*ends, None], strict=False)
        if self.added:
            yield self.added, None

    @cached_property
    def queries(self) -> list[Query]:
        return [
            Query(rule.id, rule.severity, rule.message, rule.sql, adoption.seq, end)
            for adoption, end in self.terms()
            for rule in adoption.rules.rules
            if rule.sql
        ]

    @property
    def basis(self) -> object:
        """All that a saved judgement rests on, in a form that JSON can hold."""
        terms = [(adoption.seq, adoption.digest) for adoption, _ in self.terms()]
        return terms, self.void, list(self.allowances)

    def trying(self, trial: Trial | None) -> "Adoptions":
        if trial is None:
            return self
        if trial.adds:
            return Adoptions(self.held, self.void, trial.file, self.allowances)
        return Adoptions((trial.file,), self.void, None, self.allowances)

    def raise_severities(self, problems: Iterable[Problem], first_seq: int = 0) -> None:
        """Apply `[severity]` to problems. One that names no entry is judged at `first_seq`."""
        if self.held or self.added:
            for problem in problems:
                raised_to = self._raised_to(problem.rule, problem.known_at or first_seq)
                problem.severity = gravest(problem.severity, raised_to)

    def raises(self, rule: str, seq: int) -> bool:
        """Say whether a built-in rule is made a violation at that entry."""
        return self._raised_to(rule, seq) == VIOLATION

    def _raised_to(self, rule: str, seq: int) -> str:
        holding = (self.at(seq), self.added.rules if self.added else NO_RULES)
        return gravest(*(rules.severities.get(rule, REMARK) for rules in holding))


NO_ADOPTIONS: Final = Adoptions()


def read_adoptions(events: list[Event], doubt: Callable[[Event], Doubt | None]) -> Adoptions:
    """Read the events of the rules stream. `doubt` says why one cannot be believed."""
    held = []
    void = {}
    for event in filter(_is_adoption, events):
        if why := doubt(event):
            void[event.seq] = why
        elif (adopted := event.read(RulesAdopted)) is None:
            void[event.seq] = Doubt("it holds no rules file")
        else:
            try:
                rules = parse_rules(adopted.text)
            except BadRulesError as error:
                void[event.seq] = Doubt(error.message.rstrip(".?"))
                continue
            held.append(Adoption(event.seq, rules, adopted.name, event.actor, event.occurred_at))
    allowances = {
        event.seq: Allowance(event.actor, allowed.call_digest, allowed.rules)
        for event in events
        if event.type == CallAllowed.TYPE
        and may_write(event.role, event.type)
        and not doubt(event)
        and (allowed := event.read(CallAllowed))
    }
    return Adoptions(tuple(held), void, allowances=allowances)


def counts_against(fact: Fact, problem: Problem, adoptions: Adoptions) -> bool:
    """Tell whether a problem in the stream of `fact` counts against the fact's pull requests."""
    if type(fact) is not OnBranch:
        return problem.rule in (ADOPTION_VOID.id, QUERY_FAILED.id)
    is_teams = problem.rule.startswith(PREFIX) or adoptions.raises(problem.rule, problem.known_at)
    return is_teams and (problem.seq is None or fact.holds(problem.seq))


def _is_adoption(event: Event) -> bool:
    return event.type == RulesAdopted.TYPE and may_write(event.role, event.type)


def void_adoptions(events: list[Event], adoptions: Adoptions) -> Iterator[Problem]:
    """Yield a problem for each adoption among the events that does not count."""
    for event in filter(_is_adoption, events):
        doubt = adoptions.void.get(event.seq)
        if event.stream != RULES_STREAM:
            doubt = Doubt(f"it is not in the stream {RULES_STREAM}")
        if doubt:
            message = (
                f"the rules that {event.actor} adopted here judge nothing ({doubt.why}), and any "
                "earlier ones hold in their place. Adopt the right file, then waive this"
            )
            problem = ADOPTION_VOID.at(event, message)
            problem.raised_by = doubt.since
            yield problem


class RuleInForce(msgspec.Struct):
    """A row of `ledger rules list`."""

    rule: str
    severity: str
    fired: int  # Under any adoption, those that were waived included.
    waived: int
    message: str | None  # None for a built-in rule that is raised.


def rules_in_force(adoptions: Adoptions, problems: list[Problem]) -> list[RuleInForce]:
    """List the team's rules that hold, with how often each has fired."""
    messages = {rule.id: rule.message for rule in adoptions.latest.rules}
    in_force = adoptions.latest.severity_of
    counted = [p for p in problems if p.rule in messages or p.severity == in_force.get(p.rule)]
    fired = Counter(problem.rule for problem in counted)
    waived = Counter(problem.rule for problem in counted if problem.waived_by)
    return [
        RuleInForce(id, severity, fired[id], waived[id], messages.get(id))
        for id, severity in in_force.items()
    ]
