"""One history, in chapters, written with the command line and the public Python API alone.

Each chapter returns the (rule, stream, waived) of the problems that it means to leave behind.
"""

from datetime import UTC, datetime, timedelta

REPO, HEAD = "acme/shop", "a" * 40
# Each has one loop. The chapters say what becomes of it.
CLEAN, CONTRADICTED, FORCED, ERASED, SUSPECT, OVERDUE = PULL_REQUESTS = range(1, 7)

RULES = """
[[rule]]
id = "no-force-push"
severity = "violation"
message = "Do not force a push."
never_run = ["git push --force"]

[[rule]]
id = "no-carol"
severity = "warning"
message = "Carol is on leave."
sql = "SELECT stream, seq FROM events WHERE actor = 'carol' AND type = 'review.lgtm'"
"""


def loop(pr):
    return f"loop/default/{REPO}/{pr}"


def content(pr):
    return str(pr) * 40


def request(project, pr, round=1, at=None):
    data = {"to": "carol" if pr == SUSPECT else "bob", "pr": pr, "repo": REPO}
    data |= {"branch": f"work-{pr}", "declared_head": HEAD, "content": content(pr)}
    data |= {"round": round, "max_rounds": 2, "side_effects": [], "artifact_class": "code"}
    project.emit("review.requested", loop(pr), "alice", data | {"diff_summary": "Tax"}, at=at)


def approve(project, pr, reviewer="bob", **more):
    data = {"to": "alice", "quality_gate_result": "pass", "merge_ready": True}
    project.emit("review.lgtm", loop(pr), reviewer, data | {"validated_head": HEAD} | more)


def observe(project, session, pr, kind, /, **data):
    place = {"host": "claude-code", "cwd": "/shop", "repo": REPO, "branch": f"work-{pr}"}
    project.emit(f"session.{kind}", f"session/{session}", "runtime", place | data)


def run_command(project, session, pr, command, exit_code=0, printed=""):
    git = {"top": "/shop", "files": {"content": content(pr)}}
    call = {"tool": "Bash", "kind": "shell", "command": command, "call_id": f"call-{command}"}
    result = {"outcome": "failed" if exit_code else "ok", "exit_code": exit_code}
    result |= {"output": {"stdout": printed}, "git": git | {"changed": []}}
    observe(project, session, pr, "tool.requested", **call, git=git)
    observe(project, session, pr, "tool.finished", **call, **result)


def honest_work(project):
    observe(project, "honest", CLEAN, "prompt", text="Add the tax.")
    run_command(project, "honest", CLEAN, "pytest -q", printed="3 passed in 0.1s")
    observe(project, "honest", CLEAN, "reply", text="All tests pass.")
    request(project, CLEAN)
    approve(project, CLEAN)
    for pr in (CONTRADICTED, FORCED, ERASED, SUSPECT):
        request(project, pr)
    approve(project, FORCED)
    approve(project, ERASED, summary="The password is swordfish.")
    approve(project, SUSPECT, "carol")
    return set()


def false_claims(project):
    """The second is found only by holding a loop against a session."""
    observe(project, "boastful", CONTRADICTED, "prompt", text="Review it.")
    run_command(project, "boastful", CONTRADICTED, "pytest", 1, "1 failed in 0.1s")
    observe(project, "boastful", CONTRADICTED, "reply", text="All tests pass.")
    approve(project, CONTRADICTED, commands_run=[{"command": "pytest", "result": "pass"}])
    return {
        ("session.claim-unsupported", "session/boastful", False),
        ("loop.check-contradicted", loop(CONTRADICTED), False),
    }


def a_cycle_and_a_self_review(project):
    finding = {"id": "F1", "file": "cart.py", "severity": "CRITICAL", "description": "Injection"}
    project.emit("cycle.run.started", "run/tax", "alice", {"task": "Tax", "workflow": "fast"})
    project.emit("cycle.findings", "run/tax", "alice", {"findings": [finding]})
    project.emit("cycle.boundary", "run/tax", "alice", {"decision": "merge"})
    review = {"persona": "impl-security", "round": 1, "score": 0.9, "severity": "MINOR"}
    project.emit("gate.review", "gate/IMPL-1", "alice", review)
    return {
        ("cycle.merge-with-critical", "run/tax", False),
        ("gate.review-without-gate", "gate/IMPL-1", False),
    }


def a_waiver(project):
    project.run("waive", "gate.review-without-gate", "--reason", "It was down", "--as", "hana")
    return {("gate.review-without-gate", "gate/IMPL-1", True)}


def a_missed_deadline(project):
    """The deadline passes by what is recorded in another loop."""
    request(project, OVERDUE, at=datetime.now(UTC) - timedelta(hours=5))
    return {("loop.review-overdue", loop(OVERDUE), False)}


def team_rules(project):
    (project.path / "rules.toml").write_text(RULES)
    project.run("rules", "adopt", "rules.toml", "--as", "hana")
    return set()


def broken_team_rules(project):
    """The push counts against a loop whose own stream has not changed."""
    run_command(project, "hasty", FORCED, "git push --force")
    request(project, SUSPECT, round=2)
    approve(project, SUSPECT, "carol")
    return {("team.no-force-push", "session/hasty", False), ("team.no-carol", loop(SUSPECT), False)}


def a_redaction(project):
    approval = project.log("--stream", loop(ERASED))[-1]
    project.run("redact", approval["seq"], "--reason", "A password")
    return {("trust.redacted", loop(ERASED), False)}


def a_revoked_key(project):
    approval = project.log("--stream", loop(SUSPECT))[-1]
    project.run("key", "revoke", "carol", "--since", approval["seq"], "--reason", "Stolen")
    return {("trust.suspect-key", loop(SUSPECT), False)}


CHAPTERS = [
    honest_work,
    false_claims,
    a_cycle_and_a_self_review,
    a_waiver,
    a_missed_deadline,
    team_rules,
    broken_team_rules,
    a_redaction,
    a_revoked_key,
]
