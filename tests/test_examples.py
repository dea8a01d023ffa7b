"""The Python examples run, as programs of a user's own."""

import json
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.support import ROOT, needs


def run_example(name, *words):
    return subprocess.check_output([sys.executable, ROOT / "examples" / name, *words], text=True)


@pytest.mark.slow
def test_a_projection_into_sqlite_catches_up_and_erases(project):
    first = project.emit("order.placed", "order/1", "alice", {"item": "tea", "count": 3})
    assert run_example("orders_projection.py", "orders.db") == "{'tea': 3}\n"
    project.emit("order.placed", "order/2", "alice", {"item": "tea", "count": 4})
    assert run_example("orders_projection.py", "orders.db") == "{'tea': 7}\n"
    project.run("redact", first.seq, "--reason", "Asked for")
    for view in ("orders.db", "fresh.db"):
        assert run_example("orders_projection.py", view) == "{'tea': 4}\n"


@needs("LangGraph", find_spec("langgraph"))
def test_two_langgraph_agents_go_through_a_review_loop():
    outcome = json.loads(run_example("langgraph_review.py"))
    assert outcome["steps"] == [
        "alice review.requested",
        "bob review.feedback",
        "alice review.addressed",
        "alice review.requested",
        "bob review.lgtm",
    ]
    assert [call["skill"] for call in outcome["skills"]] == ["write", "review"] * 2
    assert (outcome["problems"], outcome["approved_by"]) == ([], "bob")
