"""Agents whose commands really run in a git repository, with hook payloads around them."""

import json
import os
import re
import shlex
import subprocess
from itertools import count
from pathlib import Path

from tests.support import LEDGER

TEST = "python -m unittest"
WRONG, RIGHT = "def total():\n    return 2\n", "def total():\n    return 3\n"
_FILES = {
    ".gitignore": "__pycache__/\n",
    "cart.py": RIGHT,
    "test_cart.py": "import unittest, cart\nclass T(unittest.TestCase):\n"
    "    def test_total(self):\n        self.assertEqual(cart.total(), 3)\n",
}
_SETTINGS = "[user]\nname = Dev\nemail = dev@example.com\n[init]\ndefaultBranch = main\n"
_ids = count(1)


def sh(command, check=True):
    path = f"{Path(LEDGER).parent}{os.pathsep}{os.environ['PATH']}"
    # Python would run the old bytecode of a file that is edited within a second, at the same size.
    env = os.environ | {"PATH": path, "PYTHONPYCACHEPREFIX": "", "PYTHONDONTWRITEBYTECODE": "1"}
    merged = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    done = subprocess.run(["bash", "-c", command], env=env, **merged)
    assert not (check and done.returncode), done.stdout
    return done.stdout.strip() if check else (done.returncode, done.stdout)


def open_shop():
    """`main` passes its test, and the branch `work` is checked out."""
    Path.home().joinpath(".gitconfig").write_text(_SETTINGS)
    for name, text in _FILES.items():
        Path(name).write_text(text)
    sh(
        "git init -q . && git init -q --bare ../shop.git && git remote add origin ../shop.git && "
        "git add . && git commit -qm Start && git push -q origin main && git switch -qc work"
    )


class Agent:
    def __init__(self, project, session, subagent=None):
        self.project, self.stream = project, f"session/{session}"
        self._who = {"session_id": session} | ({"agent_id": subagent} if subagent else {})

    def hook(self, event, **fields):
        payload = self._who | {"cwd": os.getcwd(), "hook_event_name": event} | fields
        self.project.run("hook", "claude-code", stdin=json.dumps(payload))

    def run(self, command, code=0):
        call = {"tool_name": "Bash", "tool_input": {"command": command}}
        call["tool_use_id"] = f"call-{next(_ids)}"
        self.hook("PreToolUse", **call)
        if re.fullmatch(r"ledger (?!check\b)[^;&|$]*", command):  # A fork is quicker.
            done = self.project.run(*shlex.split(command)[1:], code=None)
            exit_code, printed = done.code, done.out + done.err
        else:
            exit_code, printed = sh(command, check=False)
        if exit_code:
            self.hook("PostToolUseFailure", **call, error=f"Exit code {exit_code}\n{printed}")
        else:
            self.hook("PostToolUse", **call, tool_response={"stdout": printed, "stderr": ""})
        assert exit_code == code, printed
        return printed

    def write(self, name, text):
        path = Path(name).absolute()
        call = {"tool_name": "Write", "tool_input": {"file_path": str(path), "content": text}}
        call["tool_use_id"] = f"call-{next(_ids)}"
        self.hook("PreToolUse", **call)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        self.hook("PostToolUse", **call, tool_response={"type": "update"})

    def say(self, text):
        self.hook("Stop", last_assistant_message=text)

    def commit(self, name, text, then="true"):
        written = f"printf {shlex.quote(text)} > {name}"
        self.run(f"{written} && git add {name} && git commit -qm {name} && {then}")

    def push(self, name="tax.py", text="RATE = 2\n"):
        self.commit(name, text, then="git push -q origin HEAD")

    def review(self, words, code=0):
        return self.run(f"ledger review {words} --pr 7", code)
