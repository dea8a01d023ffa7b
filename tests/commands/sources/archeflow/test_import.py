import json
import shutil

import pytest

from ledger.format import jsondata
from ledger.vocabulary.common import ArchiveStored
from loop_ledger.commands.sources.detection import import_path
from loop_ledger.commands.sources.reviews import markdown
from loop_ledger.projections.cycle.summary import summarize
from tests.commands.sources.archeflow.workspace import BYPASS, VAGUE, Workspace, loaded, snapshot

BLOCKER = {"id": "src/a.py:security", "severity": "CRITICAL"}


@pytest.fixture
def space(project):
    return Workspace().add("run.start", workflow="fast")


@pytest.fixture
def merged(space):
    """A run whose one cycle was approved, rightly."""
    space.review("APPROVED").write("findings-cycle-1.json", [])
    return space.add("cycle.boundary", decision="merge")


def data_of(event_type):
    entries = (entry for entry in loaded().entries if entry.header.type == event_type)
    return [jsondata.decode(entry.data or b"{}") for entry in entries]


def test_every_event_says_where_it_came_from(merged):
    merged.budget(5).write("cycle-1/do-maker.md", "done")
    before = snapshot(merged.root)
    assert merged.import_().notices == []
    for entry in loaded().entries:
        origin = jsondata.decode(entry.data)["imported_from"]
        assert origin.keys() >= {"format", "source", "sha256", "sender", "role"}
        assert entry.header.occurred_at == "2026-09-01T09:00:00.000000Z"
    assert [file.path for file in merged.run.archives[1].read(ArchiveStored).files] == [
        "do-maker.md"
    ]
    assert (merged.rules, merged.import_().added, snapshot(merged.root)) == ([], 0, before)


@pytest.mark.parametrize("path", [".", ".archeflow/events", ".archeflow/events/r1.jsonl"])
def test_the_folder_is_found(merged, path):
    import_path(path)
    assert (len(merged.run.cycles), merged.import_().added) == (1, 0)


def test_old_spellings(project):
    space = Workspace().add("run.start", team="story", config={"max_cycles": 3})
    space.add("agent.complete", "sage", cost_usd=0.5, model="m", tokens_input=3, tokens_output=4)
    space.add("agent.timeout", "sage").add("cost.recorded", estimated_cost_usd=1, extra=[1])
    bug = {"severity": "bug", "description": "x", "fix_required": True}
    space.add("review.verdict", "Guardian", verdict="needs_changes", findings=[bug])
    space.add("cycle.boundary", next_action="continue", met=False)
    space.add("review.verdict", archetype="guardian", verdict="approve")
    space.add("cycle.boundary", met=True, exit_condition="all_approved", convergence={"new": "?"})
    space.add("run.complete", status="completed", agents=3)
    space.import_()
    run = space.run
    assert [cycle.recorded_decision for cycle in run.cycles] == ["cycle_back", "merge"]
    assert [cycle.derived.decision for cycle in run.cycles] == ["cycle_back", "merge"]
    assert (run.max_cycles, run.cycles[0].derived.counts["warning"]) == (3, 1)
    assert [(c.usd, c.model) for c in run.costs] == [(0.5, "m"), (1, None)]
    assert [c.event.fields().get("tokens") for c in run.costs] == [7, None]
    assert set(space.rules) == {"cycle.incomplete-record", "cycle.rejected-without-critical"}
    assert [(d["kind"], d["extra"]) for d in data_of("cycle.other")] == [("cost.recorded", [1])]
    assert data_of("cycle.verdict")[0]["original"] == {"findings": [bug]}


def test_a_shadows_cycle_may_stand_beside_its_data(space):
    with space.log.open("a") as log:
        for cycle in (2, 2, 1):
            print(json.dumps({"type": "shadow.detected", "cycle": cycle}), file=log)
    space.add("cycle.boundary").add("shadow.detected", cycle=2).add("cycle.boundary").import_()
    assert [len(cycle.derived.triggers) for cycle in space.run.cycles] == [0, 1]


def test_the_older_place_of_the_convergence_file_is_read(merged):
    merged.add("cycle.boundary").write("cycle-2/convergence.json", {"convergence_score": 0.3})
    merged.import_()
    assert "cycle.convergence-mismatch" in merged.rules


def test_the_last_line_of_the_index_counts(space):
    space.add("cycle.boundary", decision="stop")
    for status, is_wrong in (("merged", True), ("stopped", False)):
        with (space.log.parent / "index.jsonl").open("a") as index:
            print(json.dumps({"run_id": "r1", "status": status}), file=index)
        space.import_()
        assert (space.run.status, "cycle.status-mismatch" in space.rules) == (status, is_wrong)


def test_reviews_stand_in_for_missing_verdicts(space):
    space.review("REJECTED", BYPASS, VAGUE).add("cycle.boundary", decision="merge").import_()
    assert {"cycle.merge-with-critical", "cycle.ungated-finding"} <= set(space.rules)


def test_the_next_cycles_reviews_are_not_taken_for_the_last_ones(space):
    space.add("cycle.boundary", decision="escalate").add("agent.start", "guardian", phase="check")
    space.review("APPROVED").import_()
    assert space.run.cycles[0].record.verdicts == {}


def test_a_torn_line_is_reported_and_read_once_it_is_whole(merged, project):
    whole = merged.log.read_bytes()
    merged.log.write_bytes(whole[:-20])
    assert "events/r1.jsonl: is torn or unreadable from line 2" in project.run("import", ".").err
    assert (merged.run.workflow, merged.run.cycles) == ("fast", [])
    merged.log.write_bytes(whole)
    assert (merged.import_().notices, len(merged.run.cycles), merged.rules) == ([], 1, [])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("config.yaml", "costs: [unclosed"),
        ("events/index.jsonl", "{oops\n"),
        ("events/r2.jsonl", "[]\n"),
        ("events/a..b.jsonl", "{}\n"),
        ("artifacts/r1/findings-cycle-1.json", "[{"),
        ("artifacts/r1/findings-cycle-1.json", '{"id": 1}'),
        ("artifacts/r1/convergence-cycle-1.json", "[" * 100_000),
        ("artifacts/r1/check-sage.md", "A WARNING of sorts"),
        ("artifacts/r1/check-sage (1).md", "APPROVED"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_file_is_named_and_the_rest_is_imported(merged, name, content):
    (merged.root / name).write_text(content)
    ((source, _),) = merged.import_().notices
    assert source in name
    assert merged.run.cycles[0].record.verdicts["guardian"].approves


def test_a_run_without_a_log_is_named(merged):
    Workspace("r2").review("APPROVED")
    assert [source for source, _ in merged.import_().notices] == ["events/r2.jsonl"]


@pytest.mark.parametrize("name", ["artifacts", "artifacts/r1/findings-cycle-1.json"])
def test_links_are_not_followed(merged, tmp_path, name):
    shutil.move(merged.root / name, tmp_path / "elsewhere")
    (merged.root / name).symlink_to(tmp_path / "elsewhere")
    assert merged.import_().notices == [(name, "is a symbolic link, which is not followed")]
    assert merged.run.cycles[0].record.listed is None


def test_any_data_is_imported(space):
    deep = json.loads("[" * 100 + "]" * 100)
    space.add("agent.complete", 7, estimated_cost_usd=float("nan"), summary="\ud800", tokens={})
    space.add(
        "review.verdict", "guardian", verdict=1, findings=[{"severity": "critical"}, 3], x=deep
    )
    space.add("run.start", task="x" * (2 << 20), _attachments=1, imported_from=2, max_cycles=-1)
    space.add("cycle.boundary", decision="merge", cycle="one", critical=10**400)
    with space.log.open("a") as log:
        log.write('\n{"type": "fix.applied", "data": 5, "ts": 5}\n')
    assert space.import_().notices == []
    assert "cycle.merge-with-critical" in space.rules
    assert not [rule for rule in space.rules if rule.startswith("trust.")]


@pytest.mark.parametrize(
    ("edit", "change"),
    [(lambda log: log.replace("merge", "stop"), "altered"), (lambda log: log[:-9], "cut-short")],
)
def test_a_changed_log_is_a_violation(merged, edit, change):
    merged.import_()
    before = summarize(merged.run)
    merged.log.write_text(edit(merged.log.read_text()))
    assert (merged.import_().added, merged.import_().added) == (1, 0)
    assert (merged.rules, summarize(merged.run)) == (["import.source-changed"], before)
    assert data_of("import.changed")[0]["change"] == change


def test_other_line_ends_archiving_and_a_rewritten_review_are_no_change(merged):
    merged.import_()
    merged.log.write_bytes(b"\xef\xbb\xbf" + merged.log.read_bytes().replace(b"\n", b"\r\n"))
    assert merged.import_().added == 0
    (merged.artifacts / "cycle-1").mkdir()
    shutil.move(merged.artifacts / "check-guardian.md", merged.artifacts / "cycle-1")
    assert merged.import_().added == 1  # The archive.
    merged.write("cycle-1/check-guardian.md", "Verdict: APPROVED").import_()
    assert merged.rules == []


def test_a_findings_file_that_comes_late_counts(space):
    space.review("APPROVED").add("cycle.boundary", decision="merge").import_()
    space.write("findings-cycle-1.json", [BLOCKER]).import_()
    assert "cycle.merge-with-critical" in space.rules


def test_a_new_budget_leaves_earlier_cycles_as_they_were(space):
    space.add("agent.complete", estimated_cost_usd=1).add("cycle.boundary").import_()
    space.budget(1).import_()
    assert space.budget(9).import_().added == 0
    space.add("cycle.boundary").import_()
    assert [cycle.derived.break_type for cycle in space.run.cycles] == ["soft", None]


def test_what_was_redacted_does_not_come_back(project, space):
    space.add("agent.complete", summary="a secret").review("REJECTED", BYPASS, VAGUE)
    space.write("findings-cycle-1.json", [BLOCKER]).add("cycle.boundary", decision="stop").import_()
    holding = ("cycle.agent.completed", "cycle.findings", "cycle.file.review", "cycle.file.log")
    for entry in loaded().entries:
        if entry.header.type in holding:
            project.run("redact", entry.header.seq, "--reason", "private", "--shared-too")
    assert space.import_().added == 0
    assert space.add("run.complete", status="stopped").import_().added == 2
    assert not any(b"secret" in (e.data or b"") for e in loaded().entries)
    assert "_attachments" not in data_of("cycle.file.log")[-1]


def test_quoted_numbers_are_read_except_as_a_cost(space):
    space.add("agent.complete", estimated_cost_usd="9", duration_ms="5", tokens="nan")
    space.write("findings-cycle-1.json", [BLOCKER | {"severity": "**Critical**.", "line": "3"}])
    space.add("cycle.boundary", critical="0").import_()
    [cost] = space.run.costs
    recorded = cost.event.fields()
    assert (cost.usd, recorded["duration_ms"], recorded.get("tokens")) == (None, 5, None)
    assert space.run.cycles[0].derived.findings[0].line == 3
    assert "cycle.count-mismatch" in space.rules


@pytest.mark.parametrize(
    ("findings", "severities"),
    [
        (["CRITICAL: it leaks", "It is not critical"], ["CRITICAL", "INFO"]),
        ({"severity": "High (critical)"}, ["CRITICAL"]),
        ([{"severity": "non-critical"}, {"severity": "Bug"}], ["INFO", "WARNING"]),
    ],
)
def test_a_sloppily_logged_critical_stays_one(project, findings, severities):
    space = Workspace().add("review.verdict", "guardian", verdict="APPROVED", findings=findings)
    space.import_()
    assert [f.severity for f in space.run.open.verdicts["guardian"].findings] == severities


def test_a_logged_approval_that_hides_the_review_files_critical_is_noticed(project):
    space = Workspace().add("review.verdict", "guardian", verdict="APPROVED")
    space.review("APPROVED", BYPASS).write("findings-cycle-1.json", [])
    space.add("cycle.boundary", decision="merge").import_()
    assert space.rules == ["cycle.incomplete-record"]


def test_a_review_on_record_is_not_read_anew_until_it_changes(space, monkeypatch):
    space.write("check-guardian.md", "## Blockers\n- It leaks, a.py:4\n\nVerdict: APPROVED\n")
    with monkeypatch.context() as older:
        older.setattr(markdown, "findings_of", lambda *_: [])
        space.add("cycle.boundary", decision="merge").import_()
    space.import_()
    assert "cycle.merge-with-critical" not in space.rules
    space.write("check-guardian.md", "## Blockers\n- It leaks, a.py:5\n\nVerdict: APPROVED\n")
    space.import_()
    assert "cycle.merge-with-critical" in space.rules
