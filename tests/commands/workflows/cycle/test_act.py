import json
import subprocess
from hashlib import sha256

import pytest

from ledger.errors import InputError, RefusedError
from ledger.files.location import require_folder
from ledger.vocabulary.common import ArchiveStored
from tests.commands.sources.archeflow.workspace import (
    BYPASS,
    SLOW,
    VAGUE,
    Workspace,
    ledger_size,
    loaded,
    snapshot,
    table,
)
from tests.support import LEDGER

GO_ON = ("act", "r1", "--continue")


@pytest.fixture
def space(project):
    """A first cycle that will go round again, with one finding to downgrade."""
    space = Workspace().add("run.start", workflow="fast", max_cycles=3)
    space.write("plan-creator.md", "plan").write("do-maker.md", "done").write("task.md", "task")
    return space.add("agent.start", "guardian").review("REJECTED", BYPASS, SLOW, VAGUE)


def state(project):
    return snapshot(project.path / ".archeflow"), ledger_size()


def assert_refused(project, space, error, words, **options):
    before = state(project)
    with pytest.raises(error, match=words):
        space.act(**options)
    assert state(project) == before


def test_two_cycles_by_the_command(project, space):
    (source := project.path / "src").mkdir()
    (source / "a.py").write_text("code")
    first = project.run("act", "r1", cwd=source)
    assert first.out.startswith(
        "r1, cycle 1: cycle_back (findings_open)\n  reason       1 CRITICAL"
    )
    assert "the CRITICAL of line 7 counts as INFO (hedge without evidence)" in first.err
    assert set(snapshot(space.artifacts)) == {
        *("task.md", "plan-creator.md", "act-feedback.md", "findings-cycle-1.json"),
        *("cycle-1/plan-creator.md", "cycle-1/act-feedback.md", "cycle-1/do-maker.md"),
        *("cycle-1/check-guardian.md", "cycle-1/check-guardian.md.orig"),
    }
    space.review("APPROVED", SLOW)
    second = project.run("act", "r1", "--json", "--as", "alice").json
    assert (second["cycle"], second["decision"], second["already_decided"]) == (2, "merge", False)
    assert [cycle.event.actor for cycle in space.run.cycles] == ["runtime", "alice"]
    assert project.replay("--strict", code=0)["runs"][0]["cycles"][1]["decision"] == "merge"
    assert snapshot(source) == {"a.py": b"code"}


def test_the_archive_is_signed_with_each_files_digest(space):
    space.act()
    stored = space.run.archives[1]
    archive = stored.read(ArchiveStored)
    files = snapshot(space.artifacts / "cycle-1")
    assert {f.path: f.sha256 for f in archive.files} == {
        name: sha256(content).hexdigest() for name, content in files.items()
    }
    assert (stored.actor, archive.path) == ("runtime", ".archeflow/artifacts/r1/cycle-1")


def test_the_log_gains_lines_as_archeflow_writes_them(space):
    space.act()
    space.review("APPROVED", SLOW).act()
    assert [
        (n["seq"], n["parent"], n["type"], n["phase"], n["agent"]) for n in space.lines[2:]
    ] == [
        (3, [1], "evidence.downgrade", "check", "guardian"),
        (4, [2], "review.verdict", "check", "guardian"),
        (5, [1], "cycle.boundary", "act", None),
        (6, [2], "review.verdict", "check", "guardian"),
        (7, [5], "fix.applied", "act", None),
        (8, [5], "fix.applied", "act", None),
        (9, [5], "cycle.boundary", "act", None),
    ]


def test_a_dry_run_writes_nothing_and_gives_the_same_answer(project, space):
    before = state(project)
    dry = project.run("act", "r1", "--dry-run", "--json").json
    assert state(project) == before
    assert dry == space.act() | {"dry_run": True}


@pytest.mark.parametrize("review", [table("REJECTED", BYPASS), table("APPROVED")])
def test_acting_again_changes_nothing(project, space, review):
    first = space.write("check-guardian.md", review).act()
    before = state(project)
    assert space.act() == first | {"already_decided": True}
    assert (space.import_().added, state(project)) == (0, before)


def test_acting_and_importing_in_any_order_doubles_nothing(space):
    space.import_()
    space.act()
    space.add("agent.complete", "maker", estimated_cost_usd=1).import_()
    space.add("review.verdict", "guardian", verdict="approved")
    space.add("fix.applied", source="guardian", finding="Errors are swallowed", file="src/b.py")
    space.review("APPROVED").act()
    space.add("run.complete", status="merged").import_()
    run = space.run
    assert (len(run.cycles), len(run.verdicts), len(run.fixes), run.cost_usd) == (2, 2, 3, 1)
    assert (run.status, space.rules) == ("merged", [])


@pytest.mark.slow
def test_simultaneous_runs_decide_once(space):
    words = [LEDGER, "act", "r1", "--json"]
    runs = [subprocess.Popen(words, stdout=subprocess.PIPE) for _ in range(3)]
    answers = [json.loads(run.communicate()[0]) for run in runs]
    assert sorted(answer["already_decided"] for answer in answers) == [False, True, True]
    assert [line["type"] for line in space.lines].count("cycle.boundary") == 1


def test_an_unreadable_review_stops_it_before_anything_is_written(project, space):
    space.write("check-sage.md", "There is a CRITICAL hole somewhere.\nAPPROVED")
    before = state(project)
    assert "check-sage.md is unreadable: line 1" in project.run("act", "r1", code=2).err
    assert state(project) == before


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("cycle-1/check-guardian.md", "other", "never overwritten"),
        ("cycle-1/plan-creator.md", "other", "never overwritten"),
        ("cycle-1", "a file", "is not a folder"),
        ("check-Guardian.md", "APPROVED", "a second review"),
        ("../../config.yaml", "costs: [", "not valid YAML"),
        ("../../events/r1.jsonl", '{"type":"x"}\n'.encode("utf-16"), "not in UTF-8"),
    ],
)
def test_a_file_in_the_way_stops_it(project, space, name, content, words):
    assert_refused(project, space.write(name, content), InputError, words)


@pytest.mark.parametrize("name", ["check-sage.md", "act-feedback.md", "cycle-1"])
def test_it_never_goes_through_a_link(project, space, name):
    (space.artifacts / name).symlink_to(project.path)
    assert_refused(project, space, InputError, f"{name} is a symbolic link")


def test_a_changed_log_is_refused(project, space):
    space.act()
    space.log.write_text(space.log.read_text().replace("REJECTED", "APPROVED"))
    assert_refused(project, space.review("APPROVED"), RefusedError, "import.source-changed")


def test_a_torn_line_does_not_swallow_ours(space):
    with space.log.open("a") as log:
        log.write('{"ts": "2026')
    assert "is torn" in space.act()["notices"][0]
    assert json.loads(space.log.read_text().splitlines()[-1])["seq"] == 6
    assert (space.import_().added, space.rules) == (0, [])


def test_a_review_alone_is_enough(project):
    space = Workspace().review("APPROVED")
    space.log.parent.rmdir()
    assert (space.act()["decision"], space.lines[0]["parent"]) == ("merge", [])


def test_the_log_is_locked_with_a_folder_where_there_is_no_flock(space, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr("loop_ledger.commands.sources.archeflow.log._LOCK_WAIT", 0)
    (lock := space.log.with_suffix(".jsonl.lock.d")).mkdir()
    with pytest.raises(Exception, match="is held"):
        space.act()
    lock.rmdir()
    space.act()
    assert (space.lines[-1]["type"], lock.exists()) == ("cycle.boundary", False)


def test_a_finished_run_does_not_go_on(project, space):
    space.review("APPROVED").act()
    assert_refused(project, space, RefusedError, "continued-after-stop", go_on=True)
    assert_refused(project, space.review("REJECTED"), RefusedError, "continued-after-stop")


def test_going_on_after_an_escalation(project, space):
    project.run("key", "add", "hana", "--role", "human")
    space.act()
    assert space.review("REJECTED", BYPASS).act()["decision"] == "escalate"
    assert not (space.artifacts / "cycle-2").exists()
    assert "Cycle 3 begins at Plan" in project.run(*GO_ON, "--as", "hana").out
    assert (space.artifacts / "act-feedback.md").read_text().startswith("## Cycle 2 -> Cycle 3")
    assert "check-guardian.md" in [
        file.path for file in space.run.archives[2].read(ArchiveStored).files
    ]
    assert (space.review("APPROVED").act()["decision"], space.rules) == ("merge", [])


def test_an_earlier_cycles_approval_never_counts(space):
    space.act()
    space.review("APPROVED").review("REJECTED", BYPASS, role="sage").act()
    result = space.review("APPROVED", role="sage").act()
    assert (result["verdicts"], result["decision"]) == ({"sage": "APPROVED"}, "stop")


def test_it_takes_over_a_run_that_archeflow_began(space):
    listed = {"id": "src/b.py:reliability:2", "severity": "WARNING", "file": "src/b.py"}
    space.write("findings-cycle-1.json", [listed]).add("cycle.boundary", decision="cycle_back")
    result = space.review("APPROVED", SLOW).act()
    assert [(f["id"], f["cycles_open"]) for f in result["findings"]] == [(listed["id"], 2)]
    assert result["break_triggers"] == ["unchanged"]


@pytest.mark.parametrize(
    ("cause", "code"),
    [
        (lambda space: space.budget(1).add("cost.recorded", estimated_cost_usd=0.95), "budget"),
        (lambda space: space.write("post-merge-test-result", "FAILED\n"), "post-merge-marker"),
        (lambda s: s.add("decision", what="post_merge_test", chosen="revert"), "merge-reverted"),
        (
            lambda s: s.add("agent.timeout").add("agent.failed").add("agent.failed"),
            "agent-failures",
        ),
    ],
)
def test_a_break_is_logged_before_the_boundary_and_replay_agrees(space, cause, code):
    result = cause(space).act()
    assert (result["break_triggers"], result["decision"], space.rules) == ([code], "stop", [])
    assert [line["type"] for line in space.lines[-2:]] == ["wiggum.break", "cycle.boundary"]


def test_the_review_file_replaces_a_logged_verdict_that_differs(space):
    result = space.add("review.verdict", "guardian", verdict="APPROVED").act()
    assert result["verdicts"] == {"guardian": "REJECTED"}
    assert "differs from the verdict in the run's log" in result["notices"][-1]


def test_a_review_file_does_not_overrule_a_signed_verdict(project, space):
    project.grant(guardian="agent").emit("cycle.verdict", "run/r1", "guardian", {"verdict": "no"})
    assert_refused(project, space.review("APPROVED"), InputError, "that guardian signed")


def test_an_earlier_original_is_kept_and_a_private_review_stays_private(space):
    (space.artifacts / "check-guardian.md").chmod(0o600)
    space.write("check-guardian.md.orig", "first draft").act()
    assert (space.artifacts / "cycle-1/check-guardian.md.orig.1").read_text() == "first draft"
    for name in ("check-guardian.md", "check-guardian.md.orig"):
        assert (space.artifacts / "cycle-1" / name).stat().st_mode & 0o777 == 0o600


def test_it_works_from_emitted_verdicts_alone(project):
    def say(verdict, *findings):
        project.emit("cycle.verdict", "run/r1", "bob", {"verdict": verdict, "findings": findings})

    terms = {"workflow": "fast", "max_cycles": 2, "reviewers": {"guardian": "bob"}}
    project.emit("cycle.run.started", "run/r1", "alice", terms)
    assert "has no review" in project.run("act", "r1", code=2).err
    shown = {"severity": "critical", "location": "a.py:3", "description": "Leaks\x1b[2J"}
    say("REJECTED", shown, {"severity": "CRITICAL", "location": "b.py", "category": "design"})
    project.emit("cycle.verdict", "run/r1", "alice", {"role": "guardian", "verdict": "APPROVED"})
    first = project.run("act", "r1")
    assert "1 CRITICAL, 0 WARNING, 1 INFO" in first.out and "| Leaks\\x1b[2J |" in first.out
    assert "alice gave the verdict of guardian" in first.err
    say("APPROVED")
    project.grant(carol="agent")
    assert "not-a-participant" in project.run("act", "r1", "--as", "carol", code=1).err
    assert project.run("act", "run/r1", "--json").json["decision"] == "merge"
    assert [problem.rule for problem in loaded().audit.problems] == ["cycle.role-not-held"]
    assert [path.name for path in project.path.iterdir()] == [".ledger"]


def test_a_run_id_cannot_name_another_folder(project):
    assert "is not a run id" in project.run("act", "../r1", code=2).err


def test_a_redacted_verdict_is_not_imported_back_from_the_log(project, space):
    space.act()
    project.run("redact", space.run.verdicts[0][1].event.seq, "--reason", "private", "--shared-too")
    assert (space.import_().added, space.run.verdicts) == (0, [])


def test_a_run_with_a_folder_is_not_decided_without_it(project, space, tmp_path, monkeypatch):
    space.add("review.verdict", "guardian", verdict="REJECTED").import_()
    moved = space.root.rename(tmp_path / "moved")
    assert_refused(project, space, InputError, "has an .archeflow folder, and it is not here")
    moved.rename(space.root)
    monkeypatch.setenv("LEDGER_DIR", require_folder())
    monkeypatch.chdir(tmp_path / "home")
    assert space.act()["counts"]["critical"] == 1


@pytest.mark.slow
def test_findings_beyond_one_event_stop_it(project, space):
    rows = (f"| f{number}.py:1 | INFO | design | {'x' * 20_000} | |" for number in range(60))
    assert_refused(project, space.review("APPROVED", *rows), InputError, "take over 1 MiB")


def test_a_misnamed_review_is_pointed_out(space):
    notices = space.write("check-sage.txt", BYPASS).act()["notices"]
    assert notices[0].startswith("check-sage.txt: it is not read")


@pytest.mark.parametrize("name", ["check-sage.txt", "review-sage.md", "Check_Sage.markdown"])
def test_it_does_not_merge_past_a_rejection_in_a_misnamed_file(project, space, name):
    space.review("APPROVED").write(name, table("REJECTED", BYPASS))
    assert_refused(project, space, InputError, "Rename it to check-sage.md")
    (space.artifacts / name).rename(space.artifacts / "check-sage.md")
    assert space.act()["decision"] == "cycle_back"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("check-sage.txt", table("APPROVED")),
        ("check-output.txt", "CRITICAL:root:a line of a log"),
        ("review-guardian.md", table("REJECTED", BYPASS)),
    ],
    ids=["approves", "gives no verdict", "has a review that counts"],
)
def test_any_other_misnamed_file_does_not_hold_a_merge(space, name, content):
    assert space.review("APPROVED").write(name, content).act()["decision"] == "merge"


def test_it_does_not_send_a_wrongly_ended_run_round_again(project, space):
    space.add("cycle.boundary", decision="merge")
    assert "The record says merge, against the rules" in project.run("act", "r1").out
    assert space.act()["next_phase"] is None
