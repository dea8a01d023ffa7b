import json
import shutil

import msgspec
import pytest

from loop_ledger.commands.sources.archeflow.review import read_review
from loop_ledger.commands.sources.detection import import_path
from loop_ledger.projections.cycle.effectiveness import effectiveness
from loop_ledger.projections.cycle.summary import summarize, verdict_word
from tests.commands.sources.archeflow.workspace import (
    FIXTURES,
    Workspace,
    expected_runs,
    loaded,
    snapshot,
)
from tests.support import needs_shared

pytestmark = needs_shared
SOURCE = FIXTURES / "workspace"
RUNS = expected_runs()


def test_the_command_imports_and_replays_the_fixtures(project):
    before = snapshot(SOURCE)
    assert project.run("import", SOURCE, "--json").json["notices"] == []
    assert project.run("import", SOURCE, "--json").json == {"added": 0, "notices": []}
    assert snapshot(SOURCE) == before
    replay = project.replay(code=1)
    assert [run["run_id"] for run in replay["runs"]] == list(RUNS)
    for run in replay["runs"]:
        wanted = RUNS[run["run_id"]]
        rules = sorted(p["rule"] for p in replay["problems"] if p["stream"] == run["stream"])
        assert rules == wanted["derived"]["audit"]
        for cycle, want in zip(run["cycles"], wanted["cycles"], strict=True):
            assert cycle["cycle"] == want["cycle"]
            assert cycle["convergence"] == want["upstream"]["score"]
            ours, theirs = cycle["oscillation"] or {}, want["upstream"]["oscillation"] or {}
            assert ours | {"reason": ""} == theirs | {"reason": ""}
            for name in ("verdicts", "break_triggers", "exit_condition", "decision"):
                assert cycle[name] == want["derived"][name]
    early = project.replay("--until", "2026-09-01T09:10:00Z", code=0)
    assert [(run["status"], len(run["cycles"])) for run in early["runs"]] == [(None, 1)]


@pytest.mark.slow
@pytest.mark.parametrize("removed", [None, "findings-cycle-*", "check-*", "convergence-*"])
def test_the_derived_values_hold_whichever_files_are_missing(project, removed):
    shutil.copytree(SOURCE, ".archeflow")
    for path in project.path.rglob(removed or "nothing"):
        path.unlink()
    import_path(".")
    for run_id, wanted in RUNS.items():
        run = loaded(run_id).audit.states["runs"]
        assert msgspec.to_builtins(effectiveness(run)) == wanted["derived"]["effectiveness"]
        for cycle, want in zip(run.cycles, wanted["cycles"], strict=True):
            got, derived = cycle.derived, want["derived"]
            fields = derived["findings"][0].keys()
            assert [{k: getattr(f, k) for k in fields} for f in got.findings] == derived["findings"]
            verdicts = {role: verdict_word(v) for role, v in cycle.record.verdicts.items()}
            assert (verdicts, got.counts) == (derived["verdicts"], derived["counts"])
            assert (got.row, got.max_cycles) == (derived["decision_row"], derived["max_cycles"])
            assert got.break_type == derived["break_type"]
            if oscillation := want["upstream"]["oscillation"]:
                assert got.oscillating == oscillation["finding_ids"]


@pytest.mark.parametrize("run_id", RUNS)
def test_the_gate_gives_the_reviews_as_upstream_left_them(run_id):
    top = SOURCE / "artifacts" / run_id
    for want in RUNS[run_id]["cycles"]:
        folder = archive if (archive := top / f"cycle-{want['cycle']}").exists() else top
        for role, gate in want["upstream"]["evidence_gate"].items():
            path, original = folder / f"check-{role}.md", folder / f"check-{role}.md.orig"
            review = read_review(path, (original if original.exists() else path).read_bytes())
            assert len(review.findings) == gate["findings"]
            downgrades = [(d.severity, d.reason, d.line) for d in review.downgrades]
            assert downgrades == [(d["from"], d["reason"], d["line"]) for d in gate["downgrades"]]
            assert (review.gated, review.notices) == (path.read_bytes(), [])


def stage(space, cycle, lines):
    """Put a cycle's inputs where agents leave them, with the reviews as yet ungated."""
    top = SOURCE / "artifacts" / space.run_id
    folder = archive if (archive := top / f"cycle-{cycle}").exists() else top
    for path in sorted(folder.iterdir()):
        if path.name.startswith(("check-", "do-", "plan-")):
            space.write(path.name.removesuffix(".orig"), path.read_bytes())
    for line in lines:
        space.add(line["type"], line["agent"], phase=line["phase"], **line["data"])


def lines_by_cycle(run_id):
    cycles = [[]]
    for text in (SOURCE / "events" / f"{run_id}.jsonl").read_text().splitlines():
        cycles[-1].append(line := json.loads(text))
        cycles += [[]] * (line["type"] == "cycle.boundary")
    return cycles


@pytest.mark.slow
@pytest.mark.parametrize("verdicts_logged", [True, False])
@pytest.mark.parametrize("run_id", RUNS)
def test_act_reproduces_each_cycle(project, run_id, verdicts_logged):
    space, top = Workspace(run_id).budget(10), SOURCE / "artifacts" / run_id
    acts_own = {"cycle.boundary", "wiggum.break", "fix.applied", "evidence.downgrade"}
    left_out = acts_own if verdicts_logged else acts_own | {"review.verdict"}
    is_honest = not RUNS[run_id]["derived"]["audit"]
    for want, lines in zip(RUNS[run_id]["cycles"], lines_by_cycle(run_id), strict=False):
        number, derived = want["cycle"], want["derived"]
        stage(space, number, [line for line in lines if line["type"] not in left_out])
        result = space.act()
        for name in ("verdicts", "counts", "break_triggers", "max_cycles", "exit_condition"):
            assert result[name] == derived[name]
        assert (result["decision"], result["problems"]) == (derived["decision"], [])
        assert result["convergence"] == want["upstream"]["score"]
        if feedback := derived["feedback"]:
            assert len(result["feedback"]) == feedback["characters"]
            assert result["next_phase"] == feedback["next_phase"]
        if is_honest:
            assert space.lines[-1]["data"] == want["recorded"]
    wanted = snapshot(top)
    del wanted["task.md"]
    if is_honest:
        assert snapshot(space.artifacts) == wanted
        theirs = [line for cycle in lines_by_cycle(run_id) for line in cycle]
        for kind in ("fix.applied", "evidence.downgrade"):
            ours = [line["data"] for line in space.lines if line["type"] == kind]
            assert ours == [line["data"] for line in theirs if line["type"] == kind]
    else:
        name = "findings-cycle-1.json"
        assert (space.artifacts / name).read_bytes() == wanted[name]
    verdicts = sum(len(cycle["derived"]["verdicts"]) for cycle in RUNS[run_id]["cycles"])
    assert len(space.run.verdicts) == verdicts
    assert (space.rules, space.import_().added) == ([], 0)


@pytest.mark.slow
@pytest.mark.parametrize("run_id", RUNS)
def test_a_run_imported_as_it_goes_replays_like_one_imported_at_the_end(project, run_id):
    space, top = Workspace(run_id).budget(10), SOURCE / "artifacts" / run_id
    for number, lines in enumerate(lines_by_cycle(run_id), 1):
        if number <= len(RUNS[run_id]["cycles"]):
            stage(space, number, [])
        for line in lines:
            space.add(line["type"], line["agent"], phase=line["phase"], **line["data"])
            if line["type"] in ("review.verdict", "cycle.boundary"):
                space.import_()
        for path in [*top.glob(f"*-cycle-{number}.json"), *top.glob(f"cycle-{number}/*")]:
            space.write(path.relative_to(top), path.read_bytes())
    space.import_()
    assert space.rules == RUNS[run_id]["derived"]["audit"]
    assert msgspec.to_builtins(effectiveness(space.run)) == RUNS[run_id]["derived"]["effectiveness"]
    stepwise = summarize(space.run)
    shutil.rmtree(project.folder)
    project.init()
    space.import_()
    assert summarize(space.run) == stepwise
