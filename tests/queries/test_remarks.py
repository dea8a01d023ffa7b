"""A remark is shown apart from the problems, by every reader, and fails nothing."""

import pytest

from ledger import Ledger
from loop_ledger.projections.model.problems import REMARK, VIOLATION, WARNING, Problem
from loop_ledger.projections.team.adoptions import Adoption, Adoptions
from loop_ledger.projections.team.rules import Rules
from tests.projections.session import scripts
from tests.queries.support import column, record_steps

RULES = """
[[rule]]
id = "curl"
severity = "remark"
message = "It fetched something."
never_run = "curl"

[[rule]]
id = "prompt"
severity = "remark"
message = "Someone asked."
sql = "SELECT stream, seq FROM events WHERE type = 'session.prompt'"
"""


def test_every_reader_shows_remarks_apart(project):
    (project.path / "ledger.toml").write_text(RULES)
    project.run("rules", "adopt", "ledger.toml", "--as", "hana")
    record_steps(project, scripts.prompt("Get it."), scripts.shell("curl example.invalid", 0, ""))
    expected = ["team.prompt", "team.curl"]

    replayed = project.run("replay", "--strict", "--json").json
    assert (replayed["problems"], [r["rule"] for r in replayed["remarks"]]) == ([], expected)
    assert "PASS: 0 violations, 0 warnings, 2 remarks." in project.run("replay", "--strict").out
    assert column("SELECT rule FROM remarks ORDER BY seq") == expected
    assert column("SELECT rule FROM problems") == []
    told = project.run("session", "s", "--json").json
    assert (told["problems"], told["remarks"]) == ([], replayed["remarks"])
    assert "remark team.curl" in project.run("session", "s").out
    with Ledger.open() as ledger:
        assert [remark.rule for remark in ledger.history().replay().remarks] == expected


@pytest.mark.parametrize(
    ("built_in", "wanted", "result"),
    [
        (REMARK, WARNING, WARNING),
        (REMARK, VIOLATION, VIOLATION),
        (WARNING, REMARK, WARNING),
        (VIOLATION, WARNING, VIOLATION),
    ],
)
def test_a_team_can_raise_a_severity_and_lower_none(built_in, wanted, result):
    problem = Problem("some.rule", built_in, "s", 9, "")
    Adoptions((Adoption(1, Rules(severities={"some.rule": wanted})),)).raise_severities([problem])
    assert problem.severity == result
