"""Builds the events of a run, and audits them."""

import math

from tests.support import audit


def start(workflow="fast", **fields):
    return "alice", "cycle.run.started", {"workflow": workflow, **fields}


def found(location, severity="WARNING", description="Errors are swallowed", **fields):
    return {"location": location, "severity": severity, "description": description, **fields}


def verdict(word="APPROVED", *findings, role="guardian"):
    return role, "cycle.verdict", {"verdict": word, "findings": list(findings)}


def entry(id, severity="WARNING", **fields):
    return {"id": id, "severity": severity, **fields}


def listed(*entries):
    """A findings file. A bare name stands for a WARNING with that id."""
    findings = [entry(item) if isinstance(item, str) else item for item in entries]
    return "alice", "cycle.findings", {"findings": findings}


def boundary(decision=None, **fields):
    return "alice", "cycle.boundary", {"decision": decision, **fields}


def step(kind, **fields):
    return "alice", f"cycle.{kind}", fields


def imported(kind, **fields):
    return "importer", f"cycle.{kind}", fields | {"imported_from": {"format": "archeflow"}}


def rejected(*entries, decision="cycle_back"):
    return verdict("REJECTED"), listed(*entries), boundary(decision)


def run_of(*steps):
    return audit("run/7", *steps).states["runs"]


def outcome_of(*steps):
    return run_of(*steps).cycles[-1].derived


def rules_of(*steps):
    return [problem.rule for problem in audit("run/7", *steps).problems]


def standing(composites):
    """What `report reviewers` must give for one role's scores, oldest run first."""
    newest = composites[-10:]
    average = math.floor(sum(newest) / len(newest) * 100 + 0.5) / 100
    advice = "keep" if average >= 0.7 else "optimize" if average >= 0.4 else "consider_removing"
    if len(newest) < 10:
        return average, advice, "n/a"
    change = round((sum(newest[5:]) - sum(newest[:5])) / 5, 9)
    trend = "improving" if change > 0.05 else "declining" if change < -0.05 else "stable"
    return average, advice, trend
