"""The checks that `setup` finds, and the texts that it writes."""

import json
import tomllib
from pathlib import Path

import pytest
import yaml

from loop_ledger.commands.setup.checks import find_checks
from loop_ledger.commands.setup.project_file import first_text, with_ledger
from loop_ledger.commands.setup.workflow import package_at, workflow_text
from loop_ledger.projections.team.rules import parse_rules
from loop_ledger.queries.remote.roster import Member, default_ref, parse_roster
from tests.commands.sharing.laptops import git

PYTEST = "pytest --junitxml={report}"


def npm(**scripts):
    return json.dumps({"scripts": scripts})


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"README.md": ""}, {}),
        ({"Makefile": "test := 1\n.PHONY: test\nall:\n\ttest: x\n# lint:\n"}, {}),
        ({"Makefile": "\ufefflint test: a\r\n"}, {"tests": "make test", "lint": "make lint"}),
        ({"Makefile": "test:\n", "pytest.ini": "", "api/go.mod": ""}, {"tests": "make test"}),
        ({"package.json": npm(test='echo "Error: no test specified" && exit 1')}, {}),
        ({"package.json": "{"}, {}),
        (
            {"package.json": npm(test="jest", lint="x")},
            {"tests": "npm test", "lint": "npm run lint"},
        ),
        ({"package.json": npm(test="jest"), "pnpm-lock.yaml": ""}, {"tests": "pnpm test"}),
        ({"package.json": npm(test="jest"), "bun.lock": ""}, {"tests": "bun run test"}),
        ({"tests/test_cart.py": ""}, {"tests": PYTEST}),
        ({"pyproject.toml": "[project]"}, {}),
        ({"pyproject.toml": "[tool.pytest]", "uv.lock": ""}, {"tests": f"uv run {PYTEST}"}),
        ({"Cargo.toml": "[workspace]", "a/Cargo.toml": ""}, {"tests": "cargo test --workspace"}),
        ({"go.mod": "", "Cargo.toml": ""}, {"tests": "go test ./...", "tests-cargo": "cargo test"}),
        (
            {
                "api/pytest.ini": "",
                "apps/my web/package.json": npm(test="x"),
                "examples/go.mod": "",
            },
            {"api-tests": PYTEST, "apps-my-web-tests": "npm test"},
        ),
    ],
)
def test_the_checks_that_are_found(files, expected):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    declared = parse_rules(first_text(find_checks(".", list(files)), "")).declared
    assert {check.name: check.run for check in declared} == expected
    for check in declared:
        assert check.concerns(str(Path(check.dir, "a.py")))
        assert check.concerns("other/a.py") == (not check.dir)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "ledgers", ["", "[ledgers]\n", f"[ledgers]\ndana = '{'a' * 43}' # Hers.\n"]
)
def test_a_ledger_is_listed_once_and_the_rest_stays(ledgers, newline):
    text = f"# Ours.\n{ledgers}\n[checks]\ntests = ['bin/prove']".replace("\n", newline)
    member = Member("dana", "b" * 43, default_ref("b" * 43))
    after = with_ledger(text, member)
    assert parse_roster(after)[-1].name == ("dana-2" if "dana" in ledgers else "dana")
    assert set(text.split(newline)) <= set(after.split(newline))
    assert tomllib.loads(after)["checks"] == {"tests": ["bin/prove"]}
    assert with_ledger(after, member) == after


@pytest.mark.parametrize(
    ("origin", "package"),
    [
        ({}, None),
        ({"url": "file:///tmp/a.whl", "archive_info": {}}, None),
        ({"url": "https://a.example/l.whl"}, "https://a.example/l.whl"),
        ({"url": "https://a.example/${{ github.token }}.whl"}, None),
        (
            {"url": "https://me:token@a.example/l", "vcs_info": {"vcs": "git", "commit_id": "1"}},
            "git+https://a.example/l@1",
        ),
    ],
)
def test_ci_installs_from_where_this_copy_came(origin, package):
    assert package_at(json.dumps(origin)) == package
    given = yaml.safe_load(workflow_text(package))["env"]["LEDGER_PACKAGE"]
    assert given == (package or "")


def test_a_local_clone_stands_for_its_remote_if_that_has_the_commit():
    git(".", "init", "-q")
    git(".", "commit", "-qm", "Start", "--allow-empty")
    git(".", "remote", "add", "origin", "git@a.example:team/ledger.git")
    origin = json.dumps({"url": Path.cwd().as_uri(), "dir_info": {}})
    assert package_at(origin) is None
    git(".", "update-ref", "refs/remotes/origin/main", "HEAD")
    head = git(".", "rev-parse", "HEAD").decode().strip()
    assert package_at(origin) == f"git+https://a.example/team/ledger.git@{head}"
