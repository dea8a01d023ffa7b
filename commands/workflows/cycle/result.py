"""What `ledger act` answers, as JSON and as text."""

import msgspec

from ledger.text import counted
from loop_ledger.commands.workflows.cycle.feedback import feedback_for
from loop_ledger.projections.audit.replay import summarize_problem
from loop_ledger.projections.cycle.consolidation import as_entry
from loop_ledger.projections.cycle.findings import written_in
from loop_ledger.projections.cycle.state import Run
from loop_ledger.projections.cycle.summary import grid, summarize_cycle
from loop_ledger.projections.model.problems import Problem

_NEXT_STEP = {
    "merge": "The change may be merged.",
    "stop": "The run ends here, unmerged.",
    "escalate": "A person must decide. To go round again: ledger act {run} --continue --as HUMAN",
}


class ActResult(msgspec.Struct):
    """The answer about the last cycle of `run`, which includes this call's events."""

    run: Run
    problems: list[Problem]
    notices: list[str]
    is_new: bool  # False if the cycle had been decided before this call.
    goes_on: bool
    dry_run: bool
    feedback_path: str | None

    def summary(self) -> dict[str, object]:
        cycle = self.run.cycles[-1]
        feedback = feedback_for(cycle) if self.goes_on else None
        written = written_in(cycle)
        return {
            "run_id": self.run.run_id,
            "stream": self.run.stream,
            **summarize_cycle(cycle),
            "max_cycles": cycle.derived.max_cycles,
            "counts": cycle.derived.counts,
            "findings": [
                as_entry(f) | {"life": f.life} | msgspec.structs.asdict(written[f.id])
                for f in cycle.derived.findings
            ],
            "resolved": [finding.id for finding in cycle.derived.resolved],
            "next_phase": feedback and feedback.next_phase,
            "feedback": feedback and feedback.text,
            "already_decided": not self.is_new,
            "dry_run": self.dry_run,
            "problems": [summarize_problem(problem) for problem in self.problems],
            "notices": self.notices,
        }

    def lines(self) -> list[str]:
        cycle = self.run.cycles[-1]
        derived = cycle.derived
        counts = ", ".join(f"{count} {name.upper()}" for name, count in derived.counts.items())
        decided = f"{derived.decision} ({derived.exit_condition})"
        lines = [
            f"{self.run.run_id}, cycle {cycle.number}: {decided}",
            f"  reason       {derived.reason}",
            f"  findings     {counts}",
        ]
        if score := derived.convergence:
            moves = f"{score.resolved} resolved, {score.new} new, {score.persistent} persisting"
            lines.append(f"  convergence  {score.convergence_score:.2f}, {score.status} ({moves})")
        if rows := grid(self.run):
            lines += ["", *("  " + row for row in rows)]
        written = written_in(cycle)
        for finding in derived.findings:
            first, *rest = written[finding.id].body.split("\n")
            line = "" if finding.line is None else f", line {finding.line}"
            lines += ["", f"  {finding.severity} {finding.id}{line}: {first}"]
            lines += [f"    | {text}" for text in rest]
        if self.problems:
            lines += ["", f"Replay raises {counted(len(self.problems), 'problem')} for this cycle"]
            lines += [f"  {p.severity} {p.rule}: {p.message}" for p in self.problems]
        lines += ["", *self._next_step()]
        if not self.is_new:
            lines.append(f"Entry {cycle.event.seq} decided this cycle; nothing new was decided.")
        if self.dry_run:
            lines.append("Dry run: nothing was written.")
        return lines

    def _next_step(self) -> list[str]:
        cycle = self.run.cycles[-1]
        if not self.goes_on:
            if (recorded := cycle.recorded_decision) not in (None, cycle.derived.decision):
                return [f"The record says {recorded}, against the rules. A person must look at it."]
            return [_NEXT_STEP[cycle.derived.decision].format(run=self.run.run_id)]
        feedback = feedback_for(cycle)
        step = f"Cycle {cycle.number + 1} begins at {feedback.next_phase.title()}"
        if self.feedback_path:
            return [f"{step}, with {self.feedback_path}."]
        return [*feedback.text.splitlines(), "", f"{step}, with the feedback above."]
