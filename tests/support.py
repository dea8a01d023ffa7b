"""Drives the real command, and builds histories for the folds."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest

from ledger import Ledger
from ledger.chain import Chain
from ledger.files.location import ledger_at
from ledger.store import url_of
from loop_ledger.commands.admin.keys import add_key
from loop_ledger.commands.admin.lifecycle import initialize
from loop_ledger.projections.audit.admission import TrustFacts
from loop_ledger.projections.audit.judgement import Judgement
from loop_ledger.projections.audit.streams import audit_stream
from loop_ledger.projections.model.event import Event
from tests.postgres import connect
from tests.processes import PIPE_CAPACITY, run_forked

ROOT = Path(__file__).parent.parent
LEDGER = str(Path(sys.executable).parent / "ledger")
SHARED = ROOT.parent / "shared" / "fixtures"

# The user's variables start with one of these.
_USERS_VARIABLES = (
    *("LEDGER_", "XDG_", "OACP_", "PG", "GIT_", "PYTHONUNBUFFERED", "PYTHONDONT"),
    *("RUN_ID", "OKR_ID", "INTENT_THREAD_UUID", "PHASE", "REPO_PATH"),
    *("CLAUDE", "CODEX_", "COPILOT_", "GEMINI_"),
    *("GITHUB_ACTIONS", "FORCE_COLOR", "PY_COLORS"),  # Each makes Typer colour a pipe.
)

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the full fixture sets are absent")


def needs(what, available):
    """Mark a test that needs a program or an optional extra. `conftest.py` makes it slow."""
    return pytest.mark.needs(what=what, available=bool(available))


def isolate(monkeypatch, folder):
    """Work in `folder/project`, with `folder/home` as home and none of the user's variables."""
    for name in list(os.environ):
        if name.startswith(_USERS_VARIABLES):
            monkeypatch.delenv(name)
    for name in ("home", "project"):
        (folder / name).mkdir(exist_ok=True)
    monkeypatch.setenv("HOME", str(folder / "home"))
    monkeypatch.chdir(folder / "project")


@dataclass
class Result:
    code: int
    stdout: bytes
    err: str

    @property
    def out(self):
        return self.stdout.decode()

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def json_lines(self):
        return [json.loads(line) for line in self.stdout.splitlines()]


@dataclass
class Project:
    path: Path

    @property
    def folder(self):
        return Path(ledger_at(str(self.path)) or self.path / ".ledger")

    def init(self, db=None, **roles):
        """Set up in this process, which is quicker than running the command for each key."""
        initialize(origin=None, lock_owner_key=False, url=db)
        return self.grant(**roles)

    def grant(self, **roles):
        with Chain(str(self.folder)) as chain:
            for name, role in roles.items():
                add_key(chain, name, role, owner="owner", public_key=None, locked=False)
        return self

    def run(self, *words, stdin=b"", code=0, env=None, cwd=None, unprivileged=False, **options):
        """Run `ledger`, and check its exit code unless `code` is None."""
        words = [str(word) for word in words]
        cwd = cwd or self.path
        stdin = stdin.encode() if isinstance(stdin, str) else stdin
        env = {name: str(value) for name, value in (env or {}).items()}
        sets_up_python = any(name.startswith(("PYTHON", "LC_", "LANG", "TZ")) for name in env)
        env = os.environ | env
        if options or unprivileged or sets_up_python or len(stdin) > PIPE_CAPACITY:
            # Root ignores file modes until it gives up its capabilities.
            drop = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
            command = [*(drop if unprivileged and os.geteuid() == 0 else []), LEDGER, *words]
            done = subprocess.run(
                command, input=stdin, capture_output=True, cwd=cwd, env=env, timeout=120, **options
            )
            result = Result(done.returncode, done.stdout, done.stderr.decode())
        else:
            exit_code, out, err = run_forked(words, stdin, cwd, env, timeout=120)
            result = Result(exit_code, out, err.decode())
        assert "Traceback" not in result.err and "internal error" not in result.err, result.err
        assert code is None or result.code == code, f"exit {result.code}\n{result.out}{result.err}"
        return result

    def emit(self, event_type, stream, actor, data=None, **options):
        with Ledger.open(self.folder) as ledger:
            return ledger.emit(event_type, stream=stream, actor=actor, data=data, **options)

    def tamper(self, statement, *parameters):
        """Run SQL on the store behind the ledger's back. `{table}` and `?` suit both stores."""
        if url := url_of(str(self.folder)):
            with connect(url) as connection:
                statement = statement.format(table="ledger_events").replace("?", "%s")
                cursor = connection.execute(statement, parameters)
                return cursor.fetchall() if cursor.description else []
        with closing(sqlite3.connect(self.folder / "ledger.db")) as connection, connection:
            return connection.execute(
                statement.format(table="stored_events"), parameters
            ).fetchall()

    def edit_entry(self, seq, old, new):
        where = "WHERE originator_id = 'entries' AND originator_version = ?"
        [(state,)] = self.tamper("SELECT state FROM {table} " + where, seq)
        assert old in state
        self.tamper("UPDATE {table} SET state = ? " + where, state.replace(old, new), seq)

    def replay(self, *words, code=None):
        return self.run("replay", "--json", *words, code=code).json

    def log(self, *words):
        return self.run("log", "--json", *words).json_lines


ROLES = {"owner": "owner", "hana": "human", "runtime": "runtime", "importer": "importer"}


def events(stream, *steps):
    """Events from (actor, type, data) or (actor, type, data, time). Other names are agents."""
    return [
        Event(
            seq=seq,
            stream=stream,
            version=seq,
            type=event_type,
            actor=actor,
            role=ROLES.get(actor, "agent"),
            key=f"key-of-{actor}",
            occurred_at=at[0] if at else "2026-01-15T09:30:00.000000Z",
            raw=json.dumps(data, separators=(",", ":")).encode(),
        )
        for seq, (actor, event_type, data, *at) in enumerate(steps, 1)
    ]


def audit(stream, *steps):
    return audit_stream(stream, events(stream, *steps), TrustFacts())


def raised(audited):
    """The rule and seq of each problem that holds at the stream's own clock."""
    return [(problem.rule, problem.seq) for problem in problems(audited)]


def problems(audited, *others):
    """Those that stand in one stream, once it is judged together with any others."""
    now = max(each.clock or "" for each in (audited, *others))
    return Judgement([audited, *others], now).problems_of(audited.stream)
