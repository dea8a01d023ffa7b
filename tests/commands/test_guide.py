"""An agent that has only the guide gets through each workflow."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.commands.workflows.review.team import Team
from tests.support import LEDGER

HEADINGS = {"review": "Review loop", "cycle": "Findings cycle", "self-review": "Self-review gate"}
FIX = "echo $$$RANDOM >>cart.py; git commit -qam Fix; git push -q origin HEAD\n"


def follow(guide):
    """Run the guide's commands. Between its blocks, do the work that its prose asks for."""
    Path("Makefile").write_text("lint:\n")
    script = ""
    for prose, block in re.findall(r"(.*?)```text\n(.*?)```", guide, re.DOTALL):
        if asked := re.search(r"`(ledger review authorize .*?)THEIR-NAME`", prose):
            script += f"{asked[1]}hana\n"
        elif script:
            script += FIX
        script += block
    identity = {
        f"GIT_{who}_{what}": "t" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
    }
    path = {"PATH": f"{Path(LEDGER).parent}:{os.environ['PATH']}"}
    subprocess.run(
        ["bash", "-exc", script], env=os.environ | path | identity, check=True, input=b""
    )


@pytest.mark.slow
@pytest.mark.parametrize("topic", [None, *HEADINGS])
def test_its_commands_lead_to_a_closed_run_and_a_clean_replay(project, topic):
    Team(project)
    follow(project.run("guide", *filter(None, [topic])).out)
    replayed = project.replay("--strict", code=0)
    ended = {
        "review": [(loop["state"], loop["next_action"]) for loop in replayed["loops"]],
        "cycle": [run["status"] for run in replayed["runs"]],
        "self-review": [gate["outcome"] for gate in replayed["gates"]],
    }
    expected = {"review": [("merged", None)], "cycle": ["merged"], "self-review": ["converged"]}
    assert ended == {name: each if topic in (None, name) else [] for name, each in expected.items()}


@pytest.mark.parametrize("topic", HEADINGS)
def test_a_topic_is_a_skill_file_with_one_workflow(empty, topic):
    text = empty.run("guide", topic).out
    assert text.startswith(f"---\nname: ledger-{topic}\n") and "| Exit |" in text
    assert re.findall(r"^## (.*)", text, re.M) == [HEADINGS[topic]]


def test_it_is_saved_whole_and_an_unknown_topic_writes_nothing(empty):
    assert "Use review, cycle, self-review" in empty.run("guide", "x", "-o", "a/b.md", code=2).err
    assert not Path("a").exists()
    empty.run("guide", "-o", "a/b.md")
    text = Path("a/b.md").read_text()
    assert text == empty.run("guide").out and text.startswith("---\nname: ledger\n")
