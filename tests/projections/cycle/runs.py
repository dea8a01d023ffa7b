"""Builds the events of a run, and audits them."""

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
