"""Plays one script under one host, and checks the record. Only `__main__` may start this.

usage: python -m tests.hosts.play HOST SCRIPT
"""

import json
import subprocess
import sys
from pathlib import Path

from tests.hosts import model
from tests.hosts.hosts import HOSTS
from tests.hosts.scripts import FILES, SCRIPTS

SKILL = "---\nname: lint\ndescription: Check the style.\n---\nRead the code and check its style.\n"
GIT_CONFIG = "[user]\nname = Dev\nemail = dev@example.com\n[init]\ndefaultBranch = main\n"


class Play:
    def __init__(self, host, script):
        self.host, self.script = host, script
        self.home = Path.home()
        self.shop = self.home / "shop"
        self.place = self.shop  # Where the host starts.
        self.requests = []  # What the model was asked, with its reply and tokens.

    def sh(self, command):
        options = {"shell": True, "cwd": self.place, "check": True, "text": True}
        return subprocess.run(command, stdout=subprocess.PIPE, **options).stdout

    def events(self):
        return [json.loads(line) for line in self.sh("ledger export").splitlines()]

    def set_up(self):
        self._write(self.shop, FILES | {f"{self.host.skills}/lint/SKILL.md": SKILL})
        self._write(self.home, self.host.files | {".gitconfig": GIT_CONFIG})
        self.sh(
            "git init -q && git init -q --bare ../shop.git && git remote add origin ../shop.git"
        )
        self.script.install(self)
        self.script.prepare(self)
        self.sh("git add -A && git commit -qm 'Start the shop' && git push -qu origin main")
        self.script.start(self)

    def converse(self):
        plan, resume = {}, None
        for prompt, steps in self.script.turns:
            self._plan(plan, prompt, steps, is_subagent=False)
        self.requests = model.start(json.loads(self._filled(json.dumps(plan))))
        for prompt, _ in self.script.turns:
            with open(self.home.parent / "host.log", "a") as log:
                streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
                command = self.host.argv(prompt, resume, is_sandboxed=self.script.is_sandboxed)
                subprocess.run(command, cwd=self.place, check=True, timeout=600, **streams)
            resume = self.events()[-1]["header"]["stream"].removeprefix("session/")

    def faults(self, check):
        try:
            yield from check(self)
        except subprocess.CalledProcessError as error:
            yield str(error)

    def _plan(self, plan, prompt, steps, *, is_subagent):
        replies = plan[prompt] = []
        for method, arguments, truth in steps:
            if method == "agent":
                self._plan(plan, *arguments, is_subagent=True)
                replies += [{"calls": [call]} for call in self.host.agent(arguments[0])]
            elif method == "say" and is_subagent and hasattr(self.host, "finish"):
                replies.append({"calls": [self.host.finish(*arguments)]})
            elif method == "say":
                replies.append({"text": arguments[0], "is_subagent": is_subagent})
            elif call := getattr(self.host, method)(*arguments):
                truth = truth | {"is_subagent": is_subagent}
                if "kind" in call:  # This host has no tool of that kind.
                    truth["kind"] = call["kind"]
                replies.append({"text": f"Next: {method}.", "calls": [call | {"truth": truth}]})

    def _write(self, folder, files):
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(self._filled(text))

    def _filled(self, text):
        return text.replace("{shop}", str(self.shop))


def main(host, script):
    play = Play(HOSTS[host], SCRIPTS[script])
    play.set_up()
    play.converse()
    wrong = [f"{c.__name__}: {fault}" for c in play.script.checks for fault in play.faults(c)]
    print("\n  ".join([f"{host} {script}: {'FAILED' if wrong else 'passed'}", *wrong]))
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
