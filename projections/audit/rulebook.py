"""What a replay runs. Nothing is found by name: what is not listed here judges nothing."""

from hashlib import sha256
from typing import Any, Final

from ledger.text import counted
from loop_ledger.projections import cycle, loop, self_review
from loop_ledger.projections.cross import check_runs, conduct, merge_gate, requirements
from loop_ledger.projections.cycle import rules as cycle_rules
from loop_ledger.projections.cycle.facts import MergedCycle
from loop_ledger.projections.loop import rules as loop_rules
from loop_ledger.projections.loop.facts import LoopFact, LoopRecord
from loop_ledger.projections.model import trust_rules, workflow
from loop_ledger.projections.model.decided import RunFact
from loop_ledger.projections.model.facts import CrossRule, Fact
from loop_ledger.projections.model.problems import Rule
from loop_ledger.projections.model.workflow import Workflow
from loop_ledger.projections.self_review import rules as self_review_rules
from loop_ledger.projections.session import conversation, edited_tests
from loop_ledger.projections.session import fold as session
from loop_ledger.projections.session.authorship import Authorship
from loop_ledger.projections.session.facts import SessionFact
from loop_ledger.projections.team import adoptions
from loop_ledger.projections.team.facts import Adopted, OnBranch

NAME: Final = "built-in"

# Stage 1: each folds one stream.
WORKFLOWS: Final[tuple[Workflow[Any], ...]] = (
    cycle.WORKFLOW,
    self_review.WORKFLOW,
    loop.WORKFLOW,
    session.WORKFLOW,
)

# What those folds may tell the next stage.
FACTS: Final[tuple[type[Fact], ...]] = (
    LoopFact,
    LoopRecord,
    MergedCycle,
    RunFact,
    conduct.SignedByHumans,
    SessionFact,
    Authorship,
    OnBranch,
    Adopted,
    requirements.HeadWaived,
)

# Stage 2: each judges one fact. Deadlines, waivers and the merge gate follow: see `judgement`.
CROSS_RULES: Final[tuple[CrossRule, ...]] = (
    CrossRule(LoopRecord, check_runs.judge_verdicts),
    CrossRule(LoopRecord, check_runs.judge_replays),
    CrossRule(LoopRecord, conduct.judge_pushes),
    CrossRule(LoopRecord, conduct.judge_staging),
    CrossRule(LoopRecord, conduct.judge_approvals),
    CrossRule(conduct.SignedByHumans, conduct.judge_keys),
    CrossRule(MergedCycle, conduct.judge_late_edits),
)

DEFINED_IN: Final = (
    *(trust_rules, workflow),
    self_review_rules,
    loop_rules,
    cycle_rules,
    conversation,
    edited_tests,
    *(check_runs, conduct),
    adoptions,
    merge_gate,
    requirements,
)
RULES: Final[dict[str, Rule]] = {
    rule.id: rule
    for module in DEFINED_IN
    for rule in vars(module).values()
    if isinstance(rule, Rule)
}


def describe(team: adoptions.Adoptions = adoptions.NO_ADOPTIONS) -> dict[str, object]:
    """The object `rulebook` of `replay --json`. `rules` are those that hold at the end."""
    rules = {id: RULES[id].severity for id in sorted(RULES)}
    rules |= team.latest.severity_of
    files = [
        {"name": file.name, "digest": file.digest, "seq": file.seq or None, "actor": file.actor}
        for file, _ in team.terms()
    ]
    listing = "".join(f"{id} {severity}\n" for id, severity in rules.items())
    listing += "".join(f"{file['seq']} {file['digest']}\n" for file in files)
    digest = sha256(listing.encode()).hexdigest()
    return {"name": name_of(team), "digest": digest, "rules": rules, "files": files}


def name_of(team: adoptions.Adoptions) -> str:
    names = [NAME, *(file.title for file in (*team.held[-1:], team.added) if file)]
    earlier = len(team.held) - 1
    return " + ".join(names) + (f", after {counted(earlier, 'adoption')}" if earlier > 0 else "")
