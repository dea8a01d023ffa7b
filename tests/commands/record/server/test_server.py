import json
import os
import random
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from ledger.chain import Chain
from ledger.errors import StoreUnavailableError
from ledger.store.lock import FileLock
from ledger.store.sqlite import SQLiteStore
from ledger.write.sealing import new_id
from loop_ledger.commands.admin.keys import add_key
from loop_ledger.commands.record import client, wire
from loop_ledger.commands.record.handler import Access, Request, RequestHandler
from loop_ledger.commands.record.hooks.guard import Judge
from tests.commands.record.server.support import ask, connect, emit_fields, recorded, serving
from tests.support import Project

pytestmark = pytest.mark.slow

NOTE = ("emit", "note", "--stream", "s", "--as", "alice")
BATCH = ("emit", "--batch", "--as", "alice")
LINE = '{"type": "note", "stream": "s"}\n'
NO_KEYS = {"LEDGER_KEYS": "/nonexistent"}  # So that only the server can have signed.

CALLS = [
    ((*NOTE, "--data", '{"n": 1.50, "é": "\\u202e"}', "--at", "2026-01-15T09:30:00+02:00"), ""),
    ((*NOTE, "--id", "é-1"), '{"n": 1}'.encode("utf-16")),
    ((*NOTE, "--id", "é-1"), '{"n": 1}'),
    ((*NOTE, "--id", "é-1"), '{"n": 2}'),
    ((*NOTE, "--id", ""), ""),
    ((*NOTE, "--data", "{"), ""),
    (NOTE, b'{"a": "' + b"x" * (9 << 20) + b'"}'),
    ((*NOTE, "--attach", "file.bin", "--attach", "empty"), ""),
    ((*NOTE, "--attach", "absent"), ""),
    (("emit", "skill.cal", "--stream", "s", "--as", "alice"), ""),
    (("emit", "problem.waived", *NOTE[2:], "--data", '{"rule": "r", "reason": "r"}'), ""),
    (("emit", "note", "--stream", "\udcff", "--as", "alice"), ""),
    (("emit", "note", "--stream", "s", "--as", "nobody"), ""),
    (("emit", "note", "--stream", "s"), ""),
    (BATCH, LINE * 3 + '{"type": "verdict", "stream": "s", "id": "b"}\n' * 2),
    (BATCH, LINE + "{]\n"),
    (BATCH, ""),
]


def outcomes(project, env):
    (project.path / "file.bin").write_bytes(bytes(range(256)) * 2000)
    (project.path / "empty").touch()
    seen = []
    for words, stdin in CALLS:
        is_handed_back = "problem.waived" in words  # The client judges a decision, with its keys.
        result = project.run(*words, stdin=stdin, code=None, env={} if is_handed_back else env)
        receipts = [r | {"hash": len(r["hash"]), "id": len(r["id"])} for r in result.json_lines]
        seen.append((result.code, receipts, result.err))
    return seen, [(e.type, e.stream, e.actor, e.data) for e in recorded(project)]


def test_results_and_errors_are_the_same_served_and_direct(project, tmp_path):
    twin = Project(tmp_path / "twin")
    shutil.copytree(project.path, twin.path)
    with serving(project):
        served = outcomes(project, NO_KEYS)
    direct = outcomes(twin, {})
    for call, through_server, alone in zip(CALLS, served[0], direct[0], strict=True):
        assert through_server == alone, call[0]
    assert served[1] == direct[1]
    assert {code for code, _, _ in served[0]} == {0, 1, 2}
    assert recorded(project)[0].occurred_at == "2026-01-15T07:30:00.000000Z"


@pytest.mark.parametrize("words", [NOTE, ("hook", "codex")])
def test_the_served_path_imports_almost_nothing(project, words):
    def imports(report):
        return {line.split("|")[-1].strip() for line in report.splitlines()}

    profile = {"PYTHONPROFILEIMPORTTIME": "1"}
    launcher = [sys.executable, "-c", "import json, signal, socket"]
    bare = subprocess.run(launcher, env=os.environ | profile, capture_output=True, text=True)
    with serving(project):
        extra = imports(project.run(*words, stdin="{}", env=profile).err) - imports(bare.stderr)
    assert [name for name in extra if "ledger" not in name] == []
    assert len(recorded(project)) == 1


def test_a_token_has_the_shape_of_an_id():
    before, token, after = new_id(), client.new_token(), new_id()
    assert len(token) == len(before) and before[:14] <= token[:14] <= after[:14]


def handler_of(project):
    return RequestHandler(str(project.folder), Access(), Judge(str(project.folder)))


def packed(*fields):
    return wire.pack([b"build", b"%d" % wire.BUILD, *fields])


def answers(handler, *requests):
    return [wire.unpack(r) for r in handler.answer([Request(os.geteuid(), r) for r in requests])]


def test_requests_share_a_commit_and_a_refusal_spares_the_others(project, monkeypatch):
    inserts, insert = [], SQLiteStore.insert
    monkeypatch.setattr(SQLiteStore, "insert", lambda *a: (inserts.append(1), insert(*a)))
    handler = handler_of(project)
    together = answers(handler, emit_fields(id=b"1"), emit_fields("bob"), emit_fields(data=b"["))
    assert [reply[0] for reply in together] == [b"0", b"0", b"2"] and len(inserts) == 1
    mixed = answers(
        handler, emit_fields(), emit_fields(id=b"1", data=b'{"a":1}'), emit_fields("bob")
    )
    assert [reply[1] for reply in mixed] == [b"", b"id-reused", b""]
    assert [event.actor for event in recorded(project)] == ["alice", "bob"] * 2


def test_it_outlives_an_unavailable_store(project, monkeypatch):
    def fail(*_):
        raise StoreUnavailableError("the disk is full. Retry.")

    handler = handler_of(project)
    with monkeypatch.context() as patch:
        patch.setattr(SQLiteStore, "insert", fail)
        assert [r[0] for r in answers(handler, emit_fields(), emit_fields())] == [b"4", b"4"]
    assert answers(handler, emit_fields())[0][0] == b"0"
    assert len(recorded(project)) == 1


def test_many_clients_at_once_each_get_their_own_receipt(project):
    with serving(project) as server, ExitStack() as stack:
        server.send_signal(signal.SIGSTOP)
        connections = [stack.enter_context(connect(project)) for _ in range(16)]
        for number, connection in enumerate(connections):
            connection.sendall(packed(*emit_fields(id=b"%d" % number)))
        server.send_signal(signal.SIGCONT)
        ids = [json.loads(client.exchange(c, b"").output)["id"] for c in connections]
    assert ids == [str(number) for number in range(16)]
    assert len({event.recorded_at for event in recorded(project)}) == 1  # One commit.


DYING = """
import os
from ledger.store.lock import FileLock
from ledger.store.sqlite import SQLiteStore
from loop_ledger.commands.main import main
insert = SQLiteStore.insert
SQLiteStore.insert = lambda *a: ({commits} and insert(*a), os.kill(os.getpid(), 9))
main()
"""


@pytest.mark.parametrize("commits", [False, True])
@pytest.mark.parametrize(
    ("words", "stdin", "events"),
    [(NOTE, "{}", 1), (BATCH, LINE * 2500, 2500), (("hook", "gemini"), '{"prompt": "hi"}', 1)],
    ids=["emit", "batch", "hook"],
)
def test_an_event_is_recorded_once_if_the_server_dies(project, commits, words, stdin, events):
    with serving(project, program=(sys.executable, "-c", DYING.format(commits=commits))) as server:
        receipts = project.run(*words, stdin=stdin).json_lines
        assert server.wait(60) == -signal.SIGKILL
    assert len(chain := recorded(project)) == events
    if words[0] == "emit":
        assert [(r["id"], r["duplicate"]) for r in receipts] == [(e.id, False) for e in chain]


def test_a_stale_socket_is_passed_over_and_replaced(project):
    with serving(project):
        pass
    assert (project.folder / "serve.sock").exists()
    assert project.run(*NOTE, stdin='{"n": 1}').err == ""
    with serving(project):
        project.run(*NOTE, env=NO_KEYS)
    assert [event.data for event in recorded(project)] == [{"n": 1}, {}]


def test_a_batch_too_large_to_send_is_written_directly(project):
    imports = "from loop_ledger.commands import main; from loop_ledger.commands.record"
    program = f"{imports} import wire; wire.MAX_REQUEST = 100; main.main()"
    with serving(project):
        subprocess.run([sys.executable, "-c", program, *BATCH], input=LINE * 9, text=True)
    assert len(recorded(project)) == 9


def test_bad_requests_are_refused_and_hold_nobody_up(project):
    generator = random.Random(7)
    valid = packed(*emit_fields(data=b"["))
    malformed = [
        b"GET / HTTP/1.1\r\n\r\n",
        wire.MAGIC + (1 << 31).to_bytes(4),
        wire.MAGIC + (3).to_bytes(4) + b"abc",
        wire.pack([]),
        wire.pack(emit_fields()),  # It does not say which install it is from.
        packed(),
        packed(b"emit"),
        packed(b"emit", b"not a token", *emit_fields()[2:]),
        packed(*emit_fields()[:-1]),
        packed(*emit_fields(event_type=b"\xff")),
        packed(b"observed", b"[" * 5000),
        packed(*[None] * 5000),
    ]
    with serving(project), connect(project) as slow:
        slow.sendall(valid[:20])
        for request in malformed:
            with connect(project) as connection:
                assert client.exchange(connection, request).code == "bad-request", request[:40]
        for _ in range(200):
            at = generator.randrange(wire.HEAD_SIZE, len(valid) - 1)
            damaged = valid[:at] + generator.randbytes(1) + valid[at + 1 :]
            with connect(project) as connection:
                assert client.exchange(connection, damaged).exit_code == 2
        assert ask(project, emit_fields()).exit_code == 0
    assert len(recorded(project)) == 1


def server_with(change):
    """The `ledger` program, after a change to its module `server`."""
    imports = (
        "from loop_ledger.commands import main; from loop_ledger.commands.record import server"
    )
    return sys.executable, "-c", f"{imports}; server.{change}; main.main()"


def test_a_slow_or_silent_caller_is_refused_in_time(project):
    with serving(project, program=server_with("REQUEST_SECONDS = 0.2")):
        for sent in (b"", packed(*emit_fields())[:20]):
            with connect(project) as connection:
                assert "took over 0.2 seconds" in client.exchange(connection, sent).messages[0]


def test_large_requests_share_a_limit_on_memory(project):
    large = emit_fields(data=b'{"a": "%s"}' % (b"x" * 300_000))
    with serving(project, program=server_with("_MAX_BUFFERED = 1000")):
        with connect(project) as first:
            first.sendall(packed(*large)[:-1])
            assert "too many large" in ask(project, large).messages[0]
            assert ask(project, emit_fields()).exit_code == 0
            assert client.exchange(first, b"}").exit_code == 0
        assert ask(project, large).exit_code == 0


def test_a_stopped_server_answers_what_it_has_and_waits_for_no_silent_caller(project):
    batch = [b"batch", client.new_token().encode(), b"alice", LINE.encode()]
    program = server_with("REQUEST_SECONDS = 600")
    with serving(project, program=program) as server, connect(project), connect(project) as caller:
        with FileLock(project.folder / "write.lock", 60):
            caller.sendall(packed(*batch))
            assert ask(project, [b"status"]).exit_code == 0
            assert ask(project, [b"stop"]).exit_code == 0
        assert client.exchange(caller, b"").exit_code == 0
        assert server.wait(60) == 0
    assert len(recorded(project)) == 1


def test_a_crowd_of_silent_callers_does_not_shut_others_out(project):
    with serving(project), ExitStack() as stack:
        crowd = []
        for _ in range(220):
            crowd.append(stack.enter_context(connect(project)))
            assert ask(project, [b"status"]).exit_code == 0
        assert client.exchange(crowd[0], b"").code == "bad-request"
        assert ask(project, emit_fields()).exit_code == 0


def test_it_never_opens_a_path_that_a_client_names(project):
    (secret := project.path / "secret").write_text("only the server can read this")
    with serving(project):
        assert ask(project, [*emit_fields(), bytes(secret), b"sent"]).exit_code == 0
    assert recorded(project)[0].data["_attachments"][0]["size"] == len("sent")


@pytest.mark.parametrize("without_proc", [False, True])
def test_a_deep_path_does_not_break_the_socket(tmp_path, monkeypatch, without_proc):
    deep = Project(tmp_path.joinpath(*["a deep folder's name " * 4] * 3))
    deep.path.mkdir(parents=True)
    monkeypatch.chdir(deep.path)
    deep.init(alice="agent")
    if without_proc:
        monkeypatch.delattr(os, "O_PATH", raising=False)
    with serving(deep):
        deep.run(*NOTE, env=NO_KEYS)
        assert ask(deep, emit_fields()).exit_code == 0
    assert len(recorded(deep)) == 2 and os.path.samefile(".", deep.path)


@pytest.mark.skipif(sys.platform != "linux", reason="it takes /proc")
def test_a_path_too_long_for_sqlite_records_and_verifies(tmp_path, monkeypatch):
    deep = Project(tmp_path.joinpath(*["é?#%" * 25] * 8))
    deep.path.mkdir(parents=True)
    monkeypatch.chdir(deep.path)
    deep.init(alice="agent")
    assert deep.run("hook", "codex", stdin="{}").err == ""
    deep.run(*NOTE)
    assert [event.type for event in recorded(deep)] == ["session.other", "note"]


def test_it_exits_when_idle_stopped_signalled_or_orphaned(project):
    socket_file = project.folder / "serve.sock"
    with serving(project, "--idle", "0.1") as server:
        assert server.wait(60) == 0 and not socket_file.exists()
    with serving(project) as server:
        assert socket_file.stat().st_mode & 0o777 == 0o600
        assert "has a server already" in project.run("serve", code=1).err
        assert "has stopped" in project.run("serve", "--stop").out
        assert server.wait(60) == 0
    assert "No server" in project.run("serve", "--stop").out
    with serving(project) as server:
        server.terminate()
        assert server.wait(60) == 0 and not socket_file.exists()
    with serving(project) as server:
        shutil.rmtree(project.folder)
        assert server.wait(60) == 0


ORPHANED = """
import os, shutil, sys
from loop_ledger.commands.record.handler import Access
from loop_ledger.commands.record.server import serve
folder = sys.argv[1]
serve(folder, Access(), idle=None, ready=lambda: {loss})
"""


@pytest.mark.parametrize(
    "loss", ["shutil.rmtree(folder)", "os.rename(folder, folder + '2')"], ids=["removed", "moved"]
)
def test_it_exits_if_orphaned_the_moment_it_is_ready(project, loss):
    words = [sys.executable, "-c", ORPHANED.format(loss=loss), project.folder]
    assert subprocess.run(words, timeout=60).returncode == 0
    assert not project.folder.exists()


def test_it_follows_other_writers_revocations_and_a_replaced_store(project):
    with serving(project):
        project.emit("note", "s", "alice")
        assert json.loads(ask(project, emit_fields()).output)["version"] == 2
        project.run("key", "revoke", "alice", "--reason", "leaked")
        assert ask(project, emit_fields()).code == "revoked-key"
        for path in project.folder.glob("ledger.db*"):
            path.unlink()
        assert ask(project, emit_fields("bob")).code == "no-ledger"


def test_it_never_unlocks_a_key_and_the_client_asks_for_itself(project, monkeypatch):
    (project.path / "phrase").write_text("open sesame\n")
    monkeypatch.setenv("LEDGER_PASSPHRASE_FILE", str(project.path / "phrase"))
    with Chain() as chain:
        add_key(chain, "lena", "human", owner="owner", public_key=None, locked=True)
    with serving(project):
        assert ask(project, emit_fields("lena")).code == "passphrase-needed"
        project.run("emit", "note", "--stream", "s", "--as", "lena")
    assert [event.actor for event in recorded(project)] == ["lena"]


@pytest.mark.parametrize(
    ("allowance", "fault"),
    [
        ("12345", "Write it like"),
        ("no-such-user=alice", "there is no user"),
        ("12345=carol", "no key is granted to 'carol'"),
        (f"{os.geteuid()}=alice", "cannot limit it"),
    ],
)
def test_a_bad_allowance_stops_it_from_starting(project, allowance, fault):
    assert fault in project.run("serve", "--allow", allowance, code=2).err


def test_it_outlives_a_restart_of_postgresql(empty, postgres):
    project = empty.init(postgres.new_database(), alice="agent")
    with serving(project):
        project.run(*NOTE, env=NO_KEYS)
        postgres.stop()
        try:
            assert "retry with --id" in project.run(*NOTE, code=4).err
            assert "waits in" in project.run("hook", "codex", stdin="{}").err
        finally:
            postgres.start()
        project.run("hook", "flush", env={"LEDGER_KEYS": project.path / "none"})
        project.run(*NOTE, env=NO_KEYS)
    assert [event.type for event in recorded(project)] == ["note", "session.other", "note"]
