"""A real server for a test, and a look at what was recorded."""

import json
import os
import socket
import subprocess
import time
from contextlib import contextmanager
from types import SimpleNamespace

from ledger.chain import Chain
from ledger.verify.whole import verify_chain
from loop_ledger.commands.record import client, wire
from tests.support import LEDGER


@contextmanager
def serving(project, *words, program=(LEDGER,), env=None):
    with subprocess.Popen(
        [*program, "serve", *words],
        cwd=project.path,
        env=os.environ | (env or {}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as server:
        try:
            assert server.stdout.readline().startswith(b"Serving ")
            yield server
        finally:
            server.kill()


def recorded(project):
    """Every event outside the stream of trust, from a verified chain."""
    entries = []
    with Chain(str(project.folder)) as chain:
        verify_chain(chain.reader.stored, collect=entries.extend).require_intact()
    return [
        SimpleNamespace(
            **{name: getattr(entry.header, name) for name in entry.header.__struct_fields__},
            role=entry.role,
            data=json.loads(entry.data),
        )
        for entry in entries
        if entry.header.stream != "ledger"
    ]


def connect(project):
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(60)
    wire.at_socket(str(project.folder), connection.connect)
    return connection


def emit_fields(actor="alice", data=b"{}", id=None, event_type=b"note"):
    return [b"emit", client.new_token().encode(), actor.encode(), event_type, b"s", id, None, data]


def ask(project, fields):
    return client.ask(str(project.folder), fields, 60)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)
    return result


def files_holding(text, *folders):
    paths = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    return [path for path in paths if text.encode() in path.read_bytes()]
