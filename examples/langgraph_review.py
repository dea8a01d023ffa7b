"""Two LangGraph agents take a change through a review loop, and the ledger records every step.

    pip install langgraph
    python langgraph_review.py

It works in a scratch repository, with scripted models, so it needs no network and no API key. For
real ones, pass `build_graph` any LangChain chat models.
"""

import json
import os
import subprocess
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Any, TypedDict

from langchain_core.language_models import BaseChatModel, FakeListChatModel
from langgraph.graph import END, START, StateGraph
from langsmith import tracing_context

from ledger import Ledger

PR = 7
FILE = Path("cart.py")
DRAFTS = [
    "def mean(prices):\n    return sum(prices) / len(prices)\n",
    "def mean(prices):\n    return sum(prices) / len(prices) if prices else 0\n",
]
REVIEWS = [
    "Verdict: changes requested\n\n- [P1] cart.py:2: An empty cart divides by zero\n",
    "Verdict: approved\n",
]


class State(TypedDict):
    task: str
    review: str | None  # The last one, if it asked for changes.


def git(*words: str) -> str:
    identity = ["-c", "user.name=Alice", "-c", "user.email=alice@example.com"]
    return subprocess.check_output(["git", *identity, *words], text=True).strip()


def build_graph(ledger: Ledger, author: BaseChatModel, reviewer: BaseChatModel) -> Any:
    @ledger.skill("write", stream=f"task/{PR}", actor="alice")
    def write(state: State) -> State:
        FILE.write_text(author.invoke(f"{state['task']}\n\n{state['review'] or ''}").text)
        git("commit", "--quiet", "--all", "--message", state["task"])
        git("push", "--quiet", "origin", "HEAD")
        loop = ledger.review(pr=PR, actor="alice")
        if state["review"]:
            loop.addressed(summary="Dealt with the findings")
        loop.request(to="bob")  # Raises RefusedError when the rounds are used up.
        return state

    @ledger.skill("review", stream=f"task/{PR}", actor="bob")
    def review(state: State) -> State:
        text = reviewer.invoke(f"Review this change.\n\n{git('diff', 'main')}").text
        given = ledger.verdict(text, pr=PR, actor="bob")
        return {"task": state["task"], "review": None if given.verdict == "APPROVED" else text}

    graph = StateGraph(State)
    graph.add_node("write", write)
    graph.add_node("review", review)
    graph.add_edge(START, "write")
    graph.add_edge("write", "review")
    graph.add_conditional_edges("review", lambda state: "write" if state["review"] else END)
    return graph.compile()


def make_repository(remote: Path) -> None:
    git("init", "--quiet", "--bare", str(remote))
    git("init", "--quiet", "--initial-branch", "main")
    git("remote", "add", "origin", str(remote))
    FILE.touch()
    git("add", str(FILE))
    git("commit", "--quiet", "--message", "Start")
    git("push", "--quiet", "origin", "HEAD")
    git("switch", "--quiet", "--create", "mean")


def main(scratch: Path) -> None:
    os.environ["LEDGER_KEYS"] = str(scratch / "keys")  # A real ledger's keys are in your home.
    (shop := scratch / "shop").mkdir()
    with chdir(shop), tracing_context(enabled=False):
        make_repository(scratch / "shop.git")
        with Ledger.create(shop) as ledger:
            ledger.add_key("alice", role="agent")
            ledger.add_key("bob", role="agent")
            author = FakeListChatModel(responses=DRAFTS)
            reviewer = FakeListChatModel(responses=REVIEWS)
            build_graph(ledger, author, reviewer).invoke({"task": "Add mean()", "review": None})
            history = ledger.history()

        outcome = {
            "steps": [f"{event.actor} {event.type}" for event in history.events(type="review.*")],
            "skills": history.sql("SELECT skill, ok FROM skill_calls ORDER BY seq"),
            "problems": [problem.rule for problem in history.replay().problems],
            "approved_by": history.receipt("main..HEAD", pr=PR).approved_by,
        }
    print(json.dumps(outcome, indent=2))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
