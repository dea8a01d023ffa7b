"""A real, throwaway PostgreSQL server on the loopback address."""

import os
import shutil
import socket
import subprocess
import tempfile
from importlib.util import find_spec
from itertools import count
from pathlib import Path

import pytest


def connect(url, **options):
    import psycopg  # An optional extra, which `make test` does without.

    return psycopg.connect(url, **options)


def find_programs():
    """The folder with `initdb` and `pg_ctl`, or None."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = debian[-1] if debian else shutil.which("initdb")
    return Path(found).resolve().parent if found else None


needs_postgres = pytest.mark.needs(
    what="PostgreSQL, with psycopg,", available=bool(find_programs() and find_spec("psycopg"))
)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Server:
    """`admin` needs no password. Every other role does."""

    def __init__(self, *, durable=False, parent=None):
        self.folder = Path(tempfile.mkdtemp(prefix="ledger-pg-", dir=parent))
        self.port = free_port()
        self._settings = "" if durable else "fsync = off\n"
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
        self._numbers = count()
        self._databases = []

    def __enter__(self):
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run(
            "initdb",
            "--no-sync",
            "--username=admin",
            "--encoding=UTF8",
            "--locale=C",
            "--auth=reject",
        )
        (self.folder / "pg_hba.conf").write_text(
            "host all admin 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        )
        with (self.folder / "postgresql.conf").open("a") as file:
            file.write(f"port = {self.port}\nlisten_addresses = '127.0.0.1'\n")
            file.write(f"unix_socket_directories = ''\n{self._settings}")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        self._run("pg_ctl", "start", "--wait", f"--log={self.folder}/server.log")

    def stop(self):
        """As abrupt as a crash."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate", check=False)

    def new_database(self):
        name = f"ledger{next(self._numbers)}"
        with connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        self._databases.append(name)
        return self.url(name)

    def drop_databases(self):
        """Files that have not reached the disk yet are far quicker to delete."""
        with connect(self.url("postgres"), autocommit=True) as connection:
            while self._databases:
                connection.execute(f"DROP DATABASE IF EXISTS {self._databases.pop()} (FORCE)")

    def url(self, database):
        return f"postgresql://admin@127.0.0.1:{self.port}/{database}"

    def _run(self, program, *words, check=True):
        subprocess.run(
            [find_programs() / program, "--pgdata", self.folder, *words],
            user=self._user,
            cwd="/",
            check=check,
            stdout=subprocess.DEVNULL,
        )
