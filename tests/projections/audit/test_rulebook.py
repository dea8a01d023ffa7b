import re

from loop_ledger.projections.audit import rulebook
from tests.support import ROOT


def test_every_rule_in_the_source_is_in_the_rulebook():
    source = "".join(path.read_text() for path in (ROOT / "projections").rglob("*.py"))
    assert set(re.findall(r'\bRule\(\s*"([\w.-]+)"', source)) == set(rulebook.RULES)


def test_replay_names_the_rulebook(project):
    named = project.replay()["rulebook"]
    assert (named["name"], named["rules"]["merge.no-approval"]) == ("built-in", "violation")
