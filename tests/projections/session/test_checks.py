import pytest

from loop_ledger.projections.session.checks import find_checks, result_of
from loop_ledger.projections.session.shell import parse_pattern

PASSED = "....\n\x1b[32m===== 4 passed, 1 warning in 0.10s =====\x1b[0m\n"
FAILED = "FAILED tests/test_a.py::test_b - assert 1 == 2\n1 failed, 3 passed in 0.10s\n"
RUNNERS = {
    "tests": "pytest -q tests/, uv run python -m pytest -n 4, python -m unittest discover, tox, "
    "npm test, pnpm run test:ci, yarn jest, npx vitest run, bun test, node --test, make -j 2 test, "
    "go test -race ./..., cargo +nightly test --all, ./gradlew test, mvn -q test, just test, "
    "python manage.py test, bash scripts/test.sh, docker compose exec web pytest",
    "tests part": "pytest tests/test_a.py, pytest -k slow, npm test -- a.test.ts, go test ./api, "
    "go test -run X ./..., cargo test parser, cargo test -p core, mvn test -Dtest=A, "
    "npm run test:unit, pnpm --filter web test, python test_a.py",
    "lint": "ruff check ., npx eslint src, npm run lint, cargo clippy -- -D warnings, make lint, "
    "go vet ./..., golangci-lint run, pre-commit run -a",
    "lint part": "ruff check a.py",
    "types": "mypy pkg, npx tsc --noEmit -p ., npm run type-check, pnpm tsc, cargo check",
    "build": "npm run build, go build ./..., cargo build --release, make, python -m build, "
    "mvn package -DskipTests",
    "": "echo pytest, pip install pytest, pytest --version, pytest --collect-only, npm ci, "
    "go test -c, ruff format ., git commit -m 'npm test', cat test_a.py, make clean, test -f a, "
    "python build_index.py, npm i jest, pnpm add vitest, make -n test, which tsc, mkdir build",
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [(text, kind) for kind, texts in RUNNERS.items() for text in texts.split(", ")],
)
def test_knows_the_usual_runners(text, expected):
    checks = find_checks(text, 0, "")
    assert " ".join(c.kind + (" part" if c.part else "") for c in checks) == expected


def test_a_team_adds_its_own():
    team = (("tests", parse_pattern("bin/prove --all")),)
    assert [check.kind for check in find_checks("./bin/prove --all", 0, "", team)] == ["tests"]
    assert find_checks("./bin/prove --all", 0, "") == []


@pytest.mark.parametrize(
    ("text", "code", "output", "expected"),
    [
        ("cd a && pytest", 1, "", "failed"),
        ("pytest", 0, FAILED, "failed"),
        ("pytest", None, PASSED, "passed"),
        ("pytest", None, "", "untold"),
        ("pytest", 1, PASSED + "FAIL Required test coverage", "failed"),
        ("pytest | tail -3", 0, FAILED, "failed"),
        ("pytest | tail -3", 0, PASSED, "passed"),
        ("pytest | head -1", 0, "collected 4 items", "hidden"),
        ("pytest | head -1", 0, None, "untold"),
        ("pytest || true", 0, "", "hidden"),
        ("pytest | grep x", 1, "", "hidden"),
        ("pytest &", 0, "", "unfinished"),
        ("timeout 9 pytest", 124, "..", "unfinished"),
        ("pytest", 127, "pytest: command not found", "not-started"),
        ("pytest -k x", 5, "4 deselected in 0.01s", "no-tests"),
        ("jest --passWithNoTests", 0, "No tests found, exiting with code 0", "no-tests"),
        ("go test ./...", 0, "?   \ta\t[no test files]", "no-tests"),
        ("go test ./...", 0, "?   \ta\t[no test files]\nok  \tb\t0.1s", "passed"),
        ("go test ./... | tail", 0, "FAIL\ta\t0.1s\nok  \tb\t0.1s", "failed"),
        ("cargo test x", 0, "test result: ok. 0 passed; 0 failed", "no-tests"),
        ("cargo test|tail", 0, "test result: ok. 2 passed;\ntest result: ok. 0 passed;", "passed"),
        ("cargo test | tail -2", 0, "test result: ok. 0 passed; 0 failed", "hidden"),
        ("make lint | tail", 0, "scanned 9 files, no problems", "passed"),
        ("make lint | tail", 0, "scanning", "hidden"),
        ("go test ./... | grep -v ^ok", 1, "", "passed"),
        ("go test -json | python3 sum.py", 0, "Passed: 254", "hidden"),
        ("make build test", 2, "boom", "untold untold"),
        ("mise run lint | tail", 0, "[lint:go] 0 issues.", "passed"),
        ("go vet ./... | grep -v '^#'", 1, "", "passed"),
        ("npm test | tail", 0, "Tests:       1 failed, 2 passed, 3 total", "failed"),
        ("npm test | tail", 0, "      Tests  3 passed (3)", "passed"),
        ("npm test | tail", 0, "  3 passing (4ms)\n  1 failing", "failed"),
        ("make test | tail", 0, "Ran 2 tests in 0.1s\n\nOK", "passed"),
        ("make test | tail", 0, "make: *** [Makefile:2: test] Error 1", "failed"),
        ("mvn test | tail", 0, "[ERROR] Tests run: 3, Failures: 1, Errors: 0", "failed"),
        ('pytest >log; echo "exit=$?"', 0, "exit=1", "failed"),
        ("pytest | tail -0; echo $?", 0, "0", "hidden"),
        ("mypy >log && echo fine || echo bad", 0, "fine", "passed"),
        ("tsc | head", 0, "", "passed"),
        ("tsc | grep a.ts", 1, "", "hidden"),
        ("tsc | head", 0, "a.ts(1,1): error TS2304: Cannot find name", "failed"),
        ("npm run lint | tail", 0, "> a@1 lint\n> eslint .\n", "passed"),
        ("npm run ci", 0, "Tests:       2 passed, 2 total", "passed"),
        ("ruff check && pytest", 1, FAILED, "passed failed"),
        ("ruff check && pytest", 1, "Found 2 errors.", "failed"),
        ("ruff check && pytest", 1, "", "untold untold"),
        ("mypy; pytest", 0, "Found 1 error in 1 file\n" + PASSED, "failed passed"),
        ("pytest && git push", 1, PASSED + "rejected", "passed"),
        ("pytest a; pytest b", 0, FAILED + PASSED, "failed passed"),
        ("pytest a | tail; pytest b | tail", 0, FAILED + PASSED, "hidden hidden"),
        ("rails test | tail", 0, "9 runs, 18 assertions, 0 failures, 3 errors", "failed"),
        ("turbo run test | tail", 0, "a:test: # pass 5\n ERROR  run failed: command", "failed"),
        ("vitest | tail", 0, " Tests  3 passed (3)\n Errors  1 error", "hidden"),
        ("ctest", 0, "No tests were found!!!", "no-tests"),
        ("pytest --nope", 4, "usage: pytest [options]", "not-started"),
        ("go test ./...", 1, "go: cannot find main module", "not-started"),
    ],
)
def test_results(text, code, output, expected):
    assert " ".join(c.doubt or c.result for c in find_checks(text, code, output)) == expected


@pytest.mark.parametrize(
    ("wanted", "text", "code", "expected"),
    [
        ("pytest tests", "cd a && uv run python -m pytest -q ./tests/ 2>&1", 1, "failed"),
        ("npm run test", "npm test", 0, "passed"),
        ("make test", "make test | tail", 0, "unknown"),
        ("./prove it", "./prove it", 3, "failed"),
        ("ruff check . && mypy", "ruff check && mypy && ls", 0, "passed"),
        ("ruff check . && mypy", "mypy", 0, None),
        ("pytest", "pytest tests/test_a.py", 0, None),
        ("pytest", "echo pytest", 0, None),
        ("", "ls", 0, None),
    ],
)
def test_whether_a_line_ran_the_same_check(wanted, text, code, expected):
    assert result_of(wanted, text, code, "") == expected


@pytest.mark.parametrize(
    ("text", "code", "output", "expected"),
    [
        ("pytest", 0, PASSED, ("passed", "known")),
        ("pytest", 1, "", ("failed", "known")),
        ("pytest | tail", 0, FAILED, ("failed", "seen")),
        ("pytest || true", 0, "no tests ran in 0.1s", ("unknown", "seen")),
        ("pytest | tail", 0, PASSED, ("passed", "guessed")),
        ("tsc | head", 0, "", ("passed", "guessed")),
    ],
)
def test_grades(text, code, output, expected):
    assert [(check.result, check.grade) for check in find_checks(text, code, output)] == [expected]


@pytest.mark.parametrize(
    ("text", "output", "expected"),
    [
        ("pytest", "== 1 failed, 3 passed, 2 skipped in 0.1s ==\n" * 2, 4),
        ("python -m unittest", "Ran 5 tests in 0.1s\n\nOK (skipped=2)", 3),
        ("jest", "Test Suites: 2 passed, 2 total\nTests: 1 skipped, 7 passed, 8 total", 7),
        ("vitest", " Test Files  1 failed (1)\n Tests  1 failed | 2 passed (3)", 3),
        ("node --test", "# tests 5\n# pass 3\n# fail 1\n# skipped 1", 4),
        ("cargo test", "test result: ok. 2 passed; 0 failed; 1 ignored\n" * 2, 4),
        ("cargo test | tail", "test result: ok. 2 passed; 0 failed; 1 ignored", None),
        ("go test -v", "--- PASS: TestA (0s)\n--- SKIP: TestB (0s)\n--- FAIL: TestC (0s)", 2),
        ("go test", "--- FAIL: TestC (0s)", None),
    ],
)
def test_counts_the_tests_that_ran(text, output, expected):
    assert [check.tests for check in find_checks(text, 0, output)] == [expected]
