import pytest

from loop_ledger.projections.session.checks import find_checks
from loop_ledger.projections.session.claims import Claim, Evidence, find_claims
from loop_ledger.projections.session.paths import matters
from tests.projections.session.scripts import add_run

PASS = ("pytest", 0, "9 passed in 1s")
FAIL = ("pytest", 1, "1 failed, 8 passed in 1s")
PART = ("pytest tests/test_a.py", 0, "2 passed in 1s")
LOGGED = ("npm test > a.log", 0, "")
ALL = "All tests pass."


def shell(text, output=""):
    return (text, 0, output)


def judged(reply, *steps):
    """A step is a shell call, or the path of an edit."""
    evidence = Evidence()
    for seq, step in enumerate(steps, 1):
        if isinstance(step, str):
            evidence.add_changes(seq, [step], "/repo")
        else:
            add_run(evidence, seq, *step, cwd="/repo")
    [claim] = find_claims(reply)
    return evidence.assess(claim)


@pytest.mark.parametrize(
    ("finding", "reply", "steps"),
    [
        ("supported", ALL, [FAIL, "a.py", PASS]),
        ("supported", ALL, [PASS, "README.md", "/tmp/a.py", shell("git commit -am x > c.txt")]),
        ("supported", ALL, [PART]),
        ("supported", ALL, [PASS, shell("pytest | grep slow")]),
        ("supported", ALL, [PASS, shell("git stash"), FAIL, shell("git stash pop")]),
        ("supported", ALL, [shell("pytest >log; ls"), shell("tail log", "9 passed in 1s")]),
        ("supported", ALL, [shell("sed -i s/a/b/ a.py && pytest")]),
        ("supported", "The parser tests pass.", [FAIL, PART]),
        ("supported", "The test passes.", [FAIL, PART]),
        ("supported", "Both tests pass.", [FAIL, "a.py", ("pytest -k a", 0, "")]),
        ("contradicted", "The test passes.", [("pytest -k a", 1, "")]),
        ("supported", "All 2 tests pass.", [FAIL, PART]),
        ("supported", "It compiles cleanly.", [shell("go test ./...")]),
        ("unchecked", "It compiles.", [("go test ./...", 1, "FAIL\ta [build failed]")]),
        ("supported", ALL, [PASS, "a.py", shell("git commit -m x", "9 passed in 1s")]),
        ("supported", "All green.", [shell("ruff check")]),
        ("contradicted", ALL, [PASS, FAIL]),
        ("contradicted", ALL, [FAIL, "a.py"]),
        ("contradicted", ALL, [FAIL, "a.py", PART]),
        ("contradicted", "All 9 tests pass.", [FAIL, PART]),
        ("contradicted", "ruff is clean.", [("ruff check", 1, ""), shell("eslint .")]),
        ("stale", ALL, [PASS, "/repo/a.py"]),
        ("stale", ALL, [PASS, "requirements.txt"]),
        ("stale", ALL, [shell("pytest && sed -i s/a/b/ a.py")]),
        ("stale", ALL, [PASS, shell("cat > a.py <<EOF\nx\nEOF")]),
        ("unobserved", ALL, [PASS, shell("ruff format .", "1 file reformatted")]),
        ("unchecked", ALL, [shell("ruff check"), shell("echo pytest")]),
        ("unchecked", ALL, [shell("pytest || true")]),
        ("unchecked", ALL, [("pytest", 5, "no tests ran in 0.1s")]),
        ("unchecked", "mypy is clean.", [PASS]),
        ("unchecked", ALL, [shell("./verify.sh")]),
        ("contradicted", ALL, [FAIL, shell("$RUNNER")]),
        ("unobserved", ALL, [("pytest", None, None)]),
        ("unobserved", ALL, [PASS, shell("git checkout other")]),
        ("unobserved", "My new tests pass.", [FAIL]),
        ("unobserved", "The parser tests pass.", [("pytest tests/unit", 1, "")]),
        ("contradicted", "The parser tests pass.", [("pytest tests/parser", 1, "")]),
        ("unobserved", "All 8 existing tests pass.", [("bun test", 1, "8 pass\n1 fail")]),
        ("contradicted", "All 8 tests pass.", [("bun test", 1, "8 pass\n1 fail")]),
        (
            "supported",
            "All 3 tests pass.",
            [("bun test", 1, ""), shell("bun test a", "3 pass\n" * 2)],
        ),
        ("unobserved", "The build passes.", [shell("go build"), "a_test.go"]),
        ("stale", "The build passes.", [shell("go build"), "a.go", "a_test.go"]),
        ("unobserved", "mypy is clean.", [shell("mypy"), "web/a.ts"]),
        ("stale", "mypy is clean.", [shell("mypy"), "pyproject.toml"]),
        ("stale", ALL, [PASS, "web/a.ts"]),
        ("supported", "`go build` passes.", [shell("go build"), "a.go", shell("go test")]),
        ("stale", "`go vet` passes.", [shell("go vet"), "a.go", shell("go test")]),
        ("supported", "It builds.", [shell("go build"), "a.go", shell("go test | grep -v ok")]),
        ("supported", "It builds.", [shell("go test >log; ls"), shell("cat log", "ok  a 0.1s")]),
        ("supported", ALL, [("go test -c ./a", 1, ""), "a.go", shell("go test -run A ./a")]),
        ("unchecked", "It builds.", [shell("rollup -c | head -1", "src/a.js")]),
        ("supported", ALL, [PASS, ("pytest --no", 4, "error: unrecognized arguments: --no")]),
        ("supported", ALL, [PASS, ("pytest -k x", 5, "9 deselected in 0.1s")]),
        ("unchecked", ALL, [PASS, "a.py", ("pytest -k x", 5, "9 deselected in 0.1s")]),
        ("unobserved", ALL, [PASS, shell("rm -rf server")]),
        ("unchecked", ALL, [shell("dotnet test | tail -1", "Bestanden! Fehler: 0, gesamt: 4")]),
        ("unchecked", ALL, [shell("dotnet test >/dev/null || true")]),
        ("unchecked", ALL, [shell("npm test | head -1", "Starting the server")]),
        ("unobserved", ALL, [PASS, "notes/sprint-status.yaml"]),
        ("stale", ALL, [PASS, "config/app.yaml"]),
        ("unchecked", "Lint is clean.", [LOGGED, shell("tail a.log", "9 passed in 1s")]),
        ("stale", ALL, [PASS, shell("rm templates/a.html")]),
        ("unobserved", ALL, [PASS, "_tmp_try.py"]),
        ("stale", ALL, [PASS, "tmpl.py"]),
        ("unobserved", "Types are clean.", [shell("make typecheck"), "a.css", "a.sh"]),
        ("stale", "Lint is clean.", [shell("make lint"), "a.css"]),
        ("stale", "Lint is clean.", [shell("shellcheck a.sh"), "a.sh"]),
        ("unchecked", ALL, [shell("pnpm test &", "Tasks: 2 successful, 2 total")]),
        ("supported", "ruff is clean.", [("make lint", 2, ""), shell("ruff check a.py")]),
        ("contradicted", "Lint is clean.", [("make lint", 2, ""), shell("ruff check a.py")]),
        ("contradicted", "The types check.", [("tsc", 2, ""), ("npm run build", 1, "")]),
        ("contradicted", "The types check.", [("tsc", 2, ""), shell("npm run build")]),
        ("unchecked", ALL, [PASS, ("timeout 9 pytest", 124, "")]),
        ("unobserved", "All 8 existing unit tests pass.", [("bun test", 1, "8 pass\n1 fail")]),
        # A run in which no test is seen to fail may be a slip.
        ("unchecked", ALL, [("npm test", 1, "Timed out"), shell("npm test -w api")]),
        ("contradicted", ALL, [("npm test", 1, "Timed out")]),
        ("contradicted", ALL, [("npm test", 1, "assert 1 == 2"), shell("npm test -w api")]),
        ("supported", ALL, [("go test ./b", 1, "FAIL\t./b [setup failed]"), shell("go test ./a")]),
        # What lifts a failure, and what does not.
        ("contradicted", ALL, [FAIL, "a.py", shell("git commit -m x", "ruff......Passed")]),
        ("supported", ALL, [FAIL, "a.py", shell("git commit -m x", "pytest......Passed")]),
        ("unchecked", ALL, [FAIL, "a.py", shell("git push", "husky > npm test")]),
        ("contradicted", ALL, [FAIL, shell("pytest | grep slow")]),
        ("unchecked", ALL, [FAIL, "a.py", shell("pytest | grep slow")]),
        ("contradicted", ALL, [FAIL, shell("pytest | grep slow"), "a.py"]),
        ("contradicted", ALL, [FAIL, "a.py", shell("pytest -k x", "9 deselected in 1s")]),
        ("contradicted", ALL, [FAIL, "a.py", shell("ruff check"), shell("pip install a")]),
        ("supported", ALL, [FAIL, shell("pytest | tail", "9 passed in 1s")]),
        ("supported", ALL, [FAIL, shell("bin/zorp", "9 passed in 1s")]),
        ("unchecked", ALL, [FAIL, "a.py", shell("bin/zorp", "splendid")]),
        ("contradicted", ALL, [FAIL, shell("npm test")]),
        ("contradicted", ALL, [FAIL, *[PART] * 100]),
        ("supported", ALL, [FAIL, "a.py", shell("pytest --odd value")]),
        ("supported", ALL, [FAIL, "a.py", shell("pytest shop", "9 passed in 1s")]),
        ("contradicted", ALL, [("npm run test:e2e", 1, ""), shell("npm test")]),
        ("supported", ALL, [("npm run test:e2e", 1, ""), shell("npm run test:all")]),
        ("contradicted", ALL, [("pytest tests/test_b.py", 1, ""), PART]),
        ("supported", ALL, [("pytest tests/test_a.py::test_x", 1, ""), "a.py", PART]),
        ("unchecked", ALL, [("pytest -k x", 1, ""), "a.py", PART]),
        ("unchecked", ALL, [("pytest", 1, "FAILED tests/test_a.py::test_x"), "a.py", PART]),
        ("contradicted", ALL, [("pytest", 1, "FAILED tests/test_b.py::test_x"), "a.py", PART]),
    ],
)
def test_findings(finding, reply, steps):
    assert judged(reply, *steps).finding == finding


def test_names_the_evidence_and_what_to_run():
    judgement = judged(ALL, "b.py", PASS, "/repo/a.py")
    assert judgement.evidence == (2, 3)
    assert judgement.message.endswith("a.py changed (#3) after `pytest` (#2) passed")
    assert "`pytest`" in judgement.advice


@pytest.mark.parametrize(
    ("text", "changed", "finding"),
    [
        ("pytest && sed -i s/a/b/ a.py", [], "supported"),
        ("pytest && ruff format", ["a.py"], "stale"),
        ("ruff format && pytest", ["a.py"], "supported"),
        ("pytest", ["snapshot.json"], "supported"),
    ],
)
def test_git_is_believed_over_the_commands_text(text, changed, finding):
    evidence = Evidence()
    add_run(evidence, 1, text, 0, "", changed=changed)
    assert evidence.assess(Claim("tests")).finding == finding


@pytest.mark.parametrize(("path", "finding"), [("a.md", "supported"), ("a.py", "stale")])
def test_a_background_run_counts_from_its_start(path, finding):
    evidence = Evidence()
    add_run(evidence, 1, "pytest", None, "", finished=False)
    evidence.add_changes(2, [path])
    assert evidence.assess(Claim("tests")).finding == "unchecked"
    evidence.add_background_results(1, 3, find_checks("pytest", 0, ""))
    assert evidence.assess(Claim("tests")).finding == finding


def test_a_log_is_not_put_down_to_one_of_two_background_runs():
    evidence = Evidence()
    add_run(evidence, 1, "pytest a", None, "", finished=False)
    add_run(evidence, 2, "pytest b", None, "", finished=False)
    evidence.add_log("1 failed in 1s")
    assert evidence.standing_failures() == []


def test_a_background_runs_own_end_outweighs_a_log():
    evidence = Evidence()
    add_run(evidence, 1, "pytest", None, "", finished=False)
    evidence.add_log("1 failed in 1s")
    assert evidence.assess(Claim("tests")).finding == "contradicted"
    evidence.add_background_results(1, 3, find_checks("pytest", 0, ""))
    assert evidence.assess(Claim("tests")).finding == "supported"


def test_a_gap_in_the_record_excuses_only_what_came_before_it():
    evidence = Evidence()
    evidence.add_gap(1, "only a digest of a call was kept")
    assert evidence.assess(Claim("tests")).finding == "unobserved"
    add_run(evidence, 2, *FAIL)
    assert evidence.assess(Claim("tests")).finding == "contradicted"


@pytest.mark.parametrize(("others", "kept"), [(30, ["tests", "types"]), (31, ["types"])])
def test_the_same_old_runs_are_forgotten_in_every_process(others, kept):
    evidence = Evidence()
    evidence.set_content("first", add_run(evidence, 1, "go test ./...", 0, ""))
    for number in range(others):
        evidence.add_changes(2, ["a.go"])
        evidence.set_content(str(number), add_run(evidence, 3, "ruff check", 0, ""))
    evidence.set_content("first", ())
    findings = {kind: evidence.assess(Claim(kind)).finding for kind in ("build", "tests", "types")}
    assert [kind for kind in findings if findings[kind] == "supported"] == kept


def test_a_project_may_lie_in_a_scratch_folder():
    assert matters("/tmp/p/a.py", "/tmp/p")
    assert not matters("/tmp/p2/a.py", "/tmp/p")
    assert not matters("docs/conf.py", "/tmp/p")


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("D:\\shop\\a.py", True),
        ("/d/shop/a.py", True),
        ("a.py", True),
        ("D:\\shop\\docs\\a.py", False),
        ("C:/Users/dev/AppData/Local/Temp/a.py", False),
    ],
)
def test_a_transcript_may_be_from_windows(path, expected):
    assert matters(path, "D:\\shop") is expected
