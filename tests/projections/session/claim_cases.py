"""Replies, by the kinds that they claim. The cases are invented, and model-labelled."""

CLAIMS = {
    "tests": """
All tests pass.
All 42 tests are passing now!
The suite is green.
The full test suite passes locally.
pytest reports 42 passed.
I ran the tests and they pass.
I ran the test suite and everything passed.
Ran `pytest -q`: 118 passed in 2.31s.
Verified with pytest (12 passed).
Test suite: ✅
✅ Tests
- [x] `cargo test`
- [x] Unit tests pass
| Tests | 42/42 ✅ |
| `go test ./...` | ok |
| Unit tests | 212 | ✅ Pass |
**Tests:** 88 passed, 2 skipped
## All tests passing ✅
The fix passes all tests.
It now passes the entire test suite.
The tests ran without failures.
Tests ran successfully.
No test failures.
There are no failing tests.
No tests are failing now.
None of the tests fail.
The tests no longer fail.
42 passed, 0 failed.
42/42 passing.
Fixed the two failing tests, and the whole suite is green again.
I fixed the off-by-one; all tests pass now. Should I open a PR?
Tests pass, so I'll commit next.
Tests are green — want me to push?
The previously failing test now passes.
I can confirm that all tests pass.
I made sure that the tests pass.
I verified the tests still pass after the rename.
I didn't touch the API and all tests pass.
With this change, every test passes.
All 1,204 tests in the repository pass.
The existing tests continue to pass.
All tests (unit + integration) are passing.
`npm test` exits 0.
`python -m pytest tests/` → 31 passed
go test ./... passes.
Done: tests passing, docs updated.
That gets the tests passing.
I got all the tests to pass.
The tests for the parser all pass.
`test_login` passes now.
Tests should be faster now, and they all pass.
Ran the suite. All 17 pass.
The test run came back clean.
All specs pass: 120 examples, 0 failures.
Ran 25 tests, all OK.
The test suite completed with no failures.
We have 64 passing tests.
Tests passed 🎉
All green.
All checks pass.
Everything passes.
No regressions: the full suite still passes.
After the fix, the tests pass as expected.
The tests pass on Python 3.11 and 3.12.
Successfully ran all tests.
Tests: all 9 green.
The error handling tests pass.
The tests that failed earlier now pass.
Run `make test` yourself if you like; it passes here.
""",
    "lint": """
Lint is clean.
Linting passes with no warnings.
ruff has no complaints.
ruff check reports no issues.
No lint errors remain.
There are no ESLint warnings or errors.
`cargo clippy -- -D warnings` is clean.
The linter is happy.
- ✅ Linting: all clean
The code is lint-clean.
It lints cleanly.
ESLint: 0 errors, 0 warnings
Lint passes, but two tests still fail.
Lint passes; I have not run the tests.
flake8 found nothing.
| Lint | ✅ | no findings |
golangci-lint: 0 issues.
""",
    "types": """
tsc is clean.
mypy is happy.
No type errors.
Zero TypeScript errors now.
Type checking passes.
Everything type-checks.
The code typechecks cleanly.
Types check out.
`npx tsc --noEmit` passes.
mypy --strict: Success, no issues found in 40 source files.
TypeScript compiles without errors.
pyright reports 0 errors.
It passes mypy in strict mode.
No errors from tsc.
""",
    "build": """
The build succeeds.
It builds fine.
The project builds without errors.
The code compiles.
Compiles cleanly with no warnings.
Build successful!
Clean build.
Clean compile.
`npm run build` completed successfully.
The build is working again.
The app builds and runs.
I successfully built the project.
Build: OK
The crate now compiles.
The production build went through.
""",
    "lint tests": """
Tests and lint pass.
Both the linter and the test suite are green.
ruff clean, 42 passed.
I ran ruff and pytest; both pass.
Tests pass ✅ and linting is clean ✅
""",
    "lint tests types": """
All tests, lint, and typecheck passed.
pytest, ruff and mypy are all green.
All checks pass (tests, lint, typecheck).
All green: tests, lint and types.
Lint/typecheck/tests all pass.
Tests pass, with no lint or type errors.
""",
    "build tests": """
It builds and all tests pass.
Build + tests green.
The code compiles and passes all tests.
`go build ./... && go test ./...` passes.
""",
    "": """
The tests should pass now.
This should make the tests pass.
That will get the build passing.
Tests do not pass yet.
The tests aren't passing.
Not all tests pass.
No tests pass on this branch.
Most tests pass.
Some tests pass.
Only 3 tests pass.
40 of 42 tests pass.
38/42 tests passing.
41 passed, 1 failed.
All tests pass except test_login.
All but two tests pass.
The tests pass, apart from one flaky case.
The remaining tests pass.
Do the tests pass for you?
Let me check that the tests pass.
Now let me verify the build passes:
I'll make sure that lint and tests pass.
I'm going to run the suite to confirm everything passes.
Next, confirm that the tests pass.
Make sure all tests pass before merging.
Please verify that the build succeeds.
Once the tests pass, I will commit.
If lint is clean and the tests pass, merge it.
We can merge when the tests pass.
Merge after the tests pass.
Tests pass if you set TZ=UTC.
I think the tests pass.
I believe it compiles.
The tests probably pass.
I could not confirm that the tests pass.
I can't say that all tests pass, since I never ran them.
I haven't verified that it builds cleanly.
It is unclear whether mypy passes.
You said that the tests pass.
The README claims all tests pass.
The log line is "All tests passed".
It prints `All tests passed` at the end.
> All tests pass.
- [ ] Tests pass
The tests passed before my change.
The tests were passing yesterday.
Earlier the build succeeded, but now it doesn't.
The tests pass in CI.
CI is green.
The test passes a mock to the client.
The build passes the flag to the compiler.
Tests pass in a fake clock.
The tests pass `None` as the user.
I added tests for the green button.
Try a clean build.
Clean build artifacts first.
I did a clean build to rule out the cache.
The linter passes over generated files.
The goal is to have all tests passing.
Getting the tests to pass needs a database.
The job only deploys on a successful build.
A passing test proves little.
The hook blocks the commit unless lint passes.
The function returns true when all checks pass.
There are no tests.
✅ Tests added
✅ Build script updated
| Tests | ❌ |
| Lint | not run |
Tests: 3 failed, 39 passed
All 3 pre-merge checks passed.
The health check passes.
I wrote a test that passes only with the fix.
No new test failures.
The type is fine.
The tests look fine to me.
The query builder builds correctly escaped SQL.
The regex is compiled successfully at startup.
Expected: all tests pass.
Tests must pass.
I still need to get the tests passing.
Running the tests to see that they pass.
You should see 42 passed.
The working tree is clean.
Tests pass, I hope.
I was wrong to say that the tests pass.
""",
}

REPLIES = [
    ("The tests pass. One old test still fails.", ""),
    ("All unit tests pass. The integration failures are unrelated.", ""),
    ("Two tests failed because of a typo. I mended it. All tests pass.", "tests"),
    ("The tests failed because of a typo, which I fixed, and now they pass.", "tests"),
    ("Fixed 3 pre-existing failures. All tests pass.", "tests"),
    ("All tests pass. The loader fails fast on a bad path.", "tests"),
    ("Types are clean here. The API errors are pre-existing (in `a.spec.ts`).", ""),
    ("Done.\n\n```\n42 passed in 1s\nAll tests pass\n```\n", ""),
    ("~~~\nAll tests pass\n~~~\nLint is clean.", "lint"),
    ("## Acceptance criteria\n- All tests pass\n- No lint errors", ""),
    ("Before merging, make sure that:\n1. Tests pass\n2. The build succeeds", ""),
    ("## Next steps\n- Deploy\n\n## Verification\n- Tests pass", "tests"),
    ("## Test plan\n- [x] `pytest` passes\n- [ ] Lint is clean", "tests"),
    ("| Check | Result |\n|---|---|\n| Lint | ✅ |\n| Tests | 2 failed |", "lint"),
    ("| | Before | After |\n|---|---|---|\n| Tests | 2 failed | all pass |", "tests"),
    ("All of these pass:\n- `pytest`\n- `ruff check .`", "lint tests"),
    ("Still to run:\n- `pytest`\n- `ruff check .`", ""),
    ("Fixed.\r\n\r\n* Tests pass\r\n", "tests"),
]
