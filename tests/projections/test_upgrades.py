import json

import msgspec
import pytest

from loop_ledger.projections.upgrades import CallData, upgrade_request, upgrade_result
from tests.projections.team.scripts import outcome, rule

FINISHED = "session.tool.finished"


def upgraded(event_type=FINISHED, **fields):
    data = msgspec.json.decode(json.dumps(fields), type=CallData)
    upgrade_request(data)
    upgrade_result(event_type, data)
    return data


def test_a_call_with_only_its_host_s_words_gets_today_s_fields():
    old = upgraded(tool="Bash", input={"command": "make"}, reason="Exit code 2\nboom")
    assert (old.kind, old.command, old.outcome, old.exit_code) == ("shell", "make", "failed", 2)
    edit = upgraded("session.tool.failed", tool="Edit", input={"file_path": "a.py"})
    assert (edit.kind, edit.paths, edit.outcome) == ("edit", ("a.py",), "failed")


def test_a_call_that_has_today_s_fields_keeps_them():
    new = upgraded(tool="Bash", kind="other", input={"command": "x"}, outcome="ok", reason="no")
    assert (new.kind, new.command, new.outcome) == ("other", None, "ok")


@pytest.mark.parametrize(
    ("pattern", "command", "expected"),
    [
        ("**/.ledger/**", "rm -r .git/ledger", "fires"),
        ("**/.ledger/**", "echo > /srv/shop/.git/ledger/settings.toml", "fires"),
        ("**/.ledger/**", "rm .git/modules/lib/ledger/ledger.db", "fires"),
        ("**/.ledger/**", "rm .git/refs/heads/ledger/x", "passes"),
        ("**/.ledger/**", "rm -r src/ledger", "passes"),
        ("**/.cache/**", "rm -r .git/ledger", "passes"),
    ],
)
def test_a_rule_that_protected_the_old_place_protects_the_new(pattern, command, expected):
    call = {"host": "codex", "cwd": "/srv/shop", "tool": "Bash", "input": {"command": command}}
    assert outcome(rule(never_change=[pattern]), [("runtime", FINISHED, call)]) == expected
