"""A human's word on the rules: adopting a rules file, and waiving what a rule has raised."""

import msgspec

from ledger.chain import Chain
from ledger.errors import InputError, RefusedError
from ledger.vocabulary import may_write
from ledger.vocabulary.common import RULES_STREAM, ProblemWaived, RulesAdopted
from ledger.write.drafts import Receipt, draft_of
from loop_ledger.commands.terminal.progress import progress
from loop_ledger.projections.audit.waivers import waiver_stream
from loop_ledger.projections.cross.requirements import CHECK_FAILED, UNMET
from loop_ledger.projections.model.problems import Problem, gravest
from loop_ledger.projections.model.trust_rules import BAD_VOUCH
from loop_ledger.projections.team.adoptions import Adoption, Adoptions
from loop_ledger.projections.team.rules import Rules
from loop_ledger.queries.audit.history import read_history, resume
from loop_ledger.queries.audit.integrity import Checks, require_remembered_head
from loop_ledger.queries.audit.stream import read_trust
from loop_ledger.queries.git.checkout import Checkout

_OF_A_HEAD = (CHECK_FAILED.id, UNMET.id)


class Adopted(msgspec.Struct):
    seq: int
    rules: Rules
    is_new: bool
    given_up: list[str] = []  # Rules that held until now, and are gone or only warnings.


def adopt(file: Adoption, *, actor: str) -> Adopted:
    """Record a rules file in the ledger, where no agent can edit it."""
    with Chain() as chain:
        require_remembered_head(chain)
        grant = chain.keyring.grant_held(actor, chain.reader.trust())
        if not may_write(grant.role, RulesAdopted.TYPE):
            raise RefusedError(
                f"{actor} has the role {grant.role}, and only a human or an owner may adopt rules. "
                "Ask one to run this.",
                code="role-not-allowed",
            )
        trust = read_trust(chain)
        if grant.key in trust.suspects:
            message = f"the key of {actor} is suspect, so this would not count. Use another."
            raise RefusedError(message, code="suspect-key")
        if queries := Adoptions((file,)).queries:
            # Some faults show only on real rows.
            resume(chain, lambda history: history.run_queries(queries))
        held = trust.adoptions.held
        void = trust.adoptions.void
        if held and held[-1].rules.is_same_as(file.rules) and held[-1].seq > max(void, default=0):
            return Adopted(held[-1].seq, file.rules, is_new=False)
        adoption = RulesAdopted(file.rules.text, file.name)
        [receipt] = chain.append([draft_of(adoption, stream=RULES_STREAM, actor=actor)])
    before = trust.adoptions.latest.severity_of
    after = file.rules.severity_of
    given_up = [
        id for id in before if id not in after or gravest(before[id], after[id]) != after[id]
    ]
    return Adopted(receipt.seq, file.rules, is_new=True, given_up=given_up)


class Selection(msgspec.Struct, kw_only=True):
    rule: str
    seq: int | None = None
    stream: str | None = None
    since: int | None = None
    until: int | None = None

    def takes(self, problem: Problem) -> bool:
        seq = problem.seq
        return (
            problem.rule == self.rule
            and self.seq in (None, seq)
            and self.stream in (None, problem.stream)
            and (self.since is None or (seq is not None and seq >= self.since))
            and (self.until is None or (seq is not None and seq <= self.until))
        )


class Waived(msgspec.Struct):
    problems: list[Problem]
    receipts: list[Receipt]  # Empty if they were all waived before.


def waive(wanted: Selection, *, reason: str, actor: str) -> Waived:
    """Waive the selected problems. A waiver reaches no further than those that stand now."""
    _require_reason(reason)
    rule = wanted.rule
    if rule in _OF_A_HEAD:
        raise InputError(f"{rule} is waived for one commit. Name it with --head.")
    if not (matches := list(filter(wanted.takes, _problems(rule)))):
        raise InputError(
            f"there is no such {rule} problem. `ledger replay` lists what can be waived."
        )
    places = list(dict.fromkeys(map(_place, matches)))
    if len(places) > 1 and wanted == Selection(rule=rule):
        listed = "; ".join(places[:5] if len(places) <= 5 else [*places[:5], "..."])
        raise InputError(
            f"{rule} is raised {len(places)} times. Pick one: {listed}. "
            "Or take many, with --stream, --since or --until."
        )
    if not (standing := [problem for problem in matches if problem.waived_by is None]):
        return Waived(matches, [])
    drafts = [
        draft_of(waiver, stream=stream, actor=actor)
        for stream, waiver in _waivers(standing, reason)
    ]
    with Chain() as chain:
        return Waived(standing, chain.append(drafts))


class WaivedHead(msgspec.Struct):
    head: str
    seq: int


def waive_head(rule: str, revision: str, *, reason: str, actor: str) -> WaivedHead:
    """Accept a failed or unmet check for one commit, in whichever ledger of a team it stands."""
    _require_reason(reason)
    if rule not in _OF_A_HEAD:
        raise InputError(f"--head goes with {' or '.join(_OF_A_HEAD)}. Leave it out for others.")
    head = Checkout().whole_id(revision)
    waiver = ProblemWaived(rule, reason, head=head)
    with Chain() as chain:
        [receipt] = chain.append([draft_of(waiver, stream=f"commit/{head}", actor=actor)])
    return WaivedHead(head, receipt.seq)


def _require_reason(reason: str) -> None:
    if not reason.strip():
        raise InputError("the reason is empty. Say why this problem is accepted.")


def _problems(rule: str) -> list[Problem]:
    if rule == BAD_VOUCH.id:  # Only a check of every signature finds these.
        checks = Checks(every_signature=True, progress=progress)
        return read_history(checks).require_intact().problems
    with Chain() as chain:
        return resume(chain, lambda history: history.problems, Checks(progress=progress))


def _waivers(problems: list[Problem], reason: str) -> list[tuple[str, ProblemWaived]]:
    """Make one waiver for each stream's entries, and one for each run at fault as a whole."""
    rule = problems[0].rule
    seqs: dict[tuple[str, bool], list[int]] = {}
    for problem in problems:
        place = (waiver_stream(problem.stream), problem.seq is None)
        seqs.setdefault(place, []).append(problem.seq or 0)
    waivers = []
    for (stream, _), raised_at in seqs.items():
        first = min(raised_at)
        last = max(raised_at)
        through = last if last > first else None
        waivers.append((stream, ProblemWaived(rule, reason, first or None, through)))
    return waivers


def _place(problem: Problem) -> str:
    return f"--stream {problem.stream}" if problem.seq is None else f"--seq {problem.seq}"
