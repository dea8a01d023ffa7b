"""Builds `.archeflow/` folders, and reads back what a ledger made of them."""

import json
from pathlib import Path

from ledger.chain import Chain
from loop_ledger.commands.sources.detection import import_path
from loop_ledger.commands.workflows.cycle.act import decide_cycle
from loop_ledger.queries.audit.stream import load_stream
from tests.support import SHARED

FIXTURES = SHARED / "findings-cycle"
RUN = "r1"
TIME = "2026-09-01T09:00:00Z"
BYPASS = "| src/a.py:31 | CRITICAL | security | The key trusts a header | Key on the account |"
SLOW = "| src/b.py:5 | WARNING | reliability | Errors are swallowed | Log them |"
VAGUE = "| src/c.py | CRITICAL | security | This might be usable to list accounts | Hide it |"


def table(verdict, *rows):
    head = ["| Location | Severity | Category | Description | Fix |", "|---|---|---|---|---|"]
    body = "\n".join([*head, *rows]) if rows else "No findings."
    return f"# Review\n\n{body}\n\n### Verdict: {verdict} - why\n\nSTATUS: DONE\n"


def expected_runs():
    path = FIXTURES / "expected.json"
    return json.loads(path.read_text())["runs"] if path.exists() else {}


def snapshot(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def loaded(run_id=RUN):
    with Chain() as chain:
        return load_stream(chain, f"run/{run_id}")


def ledger_size():
    with Chain() as chain:
        return chain.reader.stored.size()


class Workspace:
    """One run's part of `.archeflow/` in the working folder."""

    def __init__(self, run_id=RUN):
        self.run_id, self.root = run_id, Path.cwd() / ".archeflow"
        self.log = self.root / "events" / f"{run_id}.jsonl"
        self.artifacts = self.root / "artifacts" / run_id
        self.log.parent.mkdir(parents=True, exist_ok=True)
        self.artifacts.mkdir(parents=True, exist_ok=True)

    def add(self, kind, agent=None, /, phase="plan", **data):
        seq = self.log.read_bytes().count(b"\n") + 1 if self.log.exists() else 1
        line = {"ts": TIME, "run_id": self.run_id, "seq": seq, "parent": [], "type": kind}
        with self.log.open("a") as file:
            print(json.dumps(line | {"phase": phase, "agent": agent, "data": data}), file=file)
        return self

    def write(self, name, content):
        path = self.artifacts / name
        path.parent.mkdir(exist_ok=True)
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return self

    def review(self, verdict, *rows, role="guardian"):
        return self.write(f"check-{role}.md", table(verdict, *rows))

    def budget(self, usd):
        (self.root / "config.yaml").write_text(f"costs:\n  budget_usd: {usd}\n")
        return self

    @property
    def lines(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]

    @property
    def run(self):
        return loaded(self.run_id).audit.states["runs"]

    @property
    def rules(self):
        return sorted(problem.rule for problem in loaded(self.run_id).audit.problems)

    def import_(self):
        return import_path(str(self.root))

    def act(self, actor="runtime", **options):
        with Chain() as chain:
            return decide_cycle(chain, self.run_id, actor=actor, **options).summary()
