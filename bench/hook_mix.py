"""A ledger as teams really have it: sessions of hook events of 2 to 16 KB, and a few loops."""

import random
import sysconfig
from collections.abc import Iterator
from functools import cache
from itertools import count, islice
from pathlib import Path

import msgspec

from bench.commands import check_command, reading_command
from bench.harness import Scratch
from ledger.chain import Chain
from ledger.write.drafts import Draft

Step = tuple[str, dict[str, object]]

TOP = "/home/dev/shop"
EVENTS_A_SESSION = 400


@cache
def _corpus() -> str:
    """Real code, with its quotes, backslashes and brackets."""
    files = sorted(Path(sysconfig.get_paths()["stdlib"]).glob("*.py"))
    return "".join(path.read_text(errors="replace") for path in files)


def _text(dice: random.Random) -> str:
    size = int(1800 * 8 ** dice.random())
    start = dice.randrange(len(_corpus()) - size)
    return _corpus()[start : start + size]


class _Session:
    """Claude Code at work: it reads, edits, runs checks, commits and reports."""

    def __init__(self, dice: random.Random, number: int) -> None:
        self._dice = dice
        self.branch = f"fix-{number}"
        self._calls = count()
        self.head = self._mark()
        self._content = self._mark()

    def _mark(self) -> str:
        return self._dice.randbytes(20).hex()

    def _git(self, **more: object) -> dict[str, object]:
        return {"top": TOP, "head": self.head, "files": {"content": self._content}} | more

    def steps(self) -> Iterator[Step]:
        dice = self._dice
        yield "session.started", {"event": "SessionStart", "cause": "startup"}
        while True:
            yield "session.prompt", {"event": "UserPromptSubmit", "text": _text(dice)[:8000]}
            for _ in range(dice.randint(4, 12)):
                path = f"src/module_{dice.randrange(300)}.py"
                yield from dice.choice((self._read, self._edit, self._edit, self._look))(path)
            yield from self._shell(check_command(dice), f"{_text(dice)}\n41 passed in 0.52s\n")
            if dice.random() < 0.3:
                yield from self._commit()
            reply = (
                f"I have made the change:\n```python\n{_text(dice)[:3000]}\n```\nAll tests pass."
            )
            yield "session.reply", {"event": "Stop", "text": reply}

    def _call(self, tool: str, kind: str, given: object, **more: object) -> dict[str, object]:
        id = f"toolu_{next(self._calls):024x}"
        return {"tool": tool, "call_id": id, "input": given, "kind": kind} | more

    def _read(self, path: str) -> Iterator[Step]:
        call = self._call("Read", "read", {"file_path": f"{TOP}/{path}"}, paths=[f"{TOP}/{path}"])
        yield "session.tool.requested", call
        output = {"type": "text", "file": {"filePath": path, "content": _text(self._dice)}}
        yield "session.tool.finished", call | {"output": output, "outcome": "ok"}

    def _edit(self, path: str) -> Iterator[Step]:
        text = _text(self._dice)
        full = f"{TOP}/{path}"
        given = {"file_path": full, "old_string": text[::2], "new_string": text[: len(text) // 2]}
        call = self._call("Edit", "edit", given, paths=[full])
        yield "session.tool.requested", call | {"git": self._git()}
        before = {"content": self._content}
        self._content = self._mark()
        git = self._git(before=before, changed=[path])
        output = {"filePath": full, "originalFile": _text(self._dice)[:8000]}
        yield "session.tool.finished", call | {"output": output, "outcome": "ok", "git": git}

    def _look(self, path: str) -> Iterator[Step]:
        return self._shell(reading_command(self._dice, path), _text(self._dice))

    def _commit(self) -> Iterator[Step]:
        commit = {"sha": self._mark(), "tree": self._mark(), "parents": [self.head]}
        commit |= {"subject": "Mend it", "patch_id": self._mark(), "content": self._content}
        yield from self._shell(f"git commit -qam 'Mend {self._mark()}'", "", [commit])

    def _shell(self, command: str, printed: str, commits: list | None = None) -> Iterator[Step]:
        call = self._call("Bash", "shell", {"command": command}, command=command)
        yield "session.tool.requested", call | {"git": self._git()}
        self.head = commits[-1]["sha"] if commits else self.head
        ended = {"outcome": "ok", "exit_code": 0, "output": {"stdout": printed, "stderr": ""}}
        git = self._git(changed=[], commits=commits or [])
        yield "session.tool.finished", call | ended | {"git": git}


def hook_drafts(seed: int = 1) -> Iterator[Draft]:
    """An endless history. Every fifth session ends in a pull request that is reviewed."""
    dice = random.Random(seed)
    encode = msgspec.json.encode
    for number in count(1):
        session = _Session(dice, number)
        common = {"host": "claude-code", "cwd": TOP, "person": "dev@example.com"}
        common |= {"repo": "acme/shop", "branch": session.branch}
        common |= {"details": {"permission_mode": "default", "prompt_id": session.head}}
        for event_type, data in islice(session.steps(), EVENTS_A_SESSION):
            yield Draft(event_type, f"session/c-{number}", "runtime", encode(common | data))
        if number % 5 == 0:
            yield from _reviewed(1000 + number, session)


def _reviewed(pr: int, session: _Session) -> Iterator[Draft]:
    asked = {"to": "bob", "pr": pr, "repo": "acme/shop", "branch": session.branch, "round": 1}
    asked |= {"diff_summary": "A fix", "declared_head": session.head, "max_rounds": 2}
    asked |= {"side_effects": [], "artifact_class": "code"}
    passed = {"quality_gate_result": "pass", "merge_ready": True, "validated_head": session.head}
    for actor, event_type, data in (
        ("alice", "review.requested", asked),
        ("bob", "review.lgtm", passed),
        ("owner", "review.merged", {"head": session.head}),
    ):
        yield Draft(event_type, f"loop/default/acme/shop/{pr}", actor, msgspec.json.encode(data))


def hook_ledger(folder: Path, events: int) -> Scratch:
    scratch = Scratch(folder / f"hooks-{events}")
    drafts = islice(hook_drafts(), events)
    with Chain(str(scratch.folder)) as chain:
        while chunk := list(islice(drafts, 1000)):
            chain.append(chunk)
    return scratch
