"""What only a shared ledger does. The contract that both stores meet is tested elsewhere."""

from contextlib import closing
from itertools import islice

import pytest

from ledger import Ledger, StoreUnavailableError
from ledger.chain import Chain
from tests.postgres import Server, connect, free_port, needs_postgres

pytestmark = needs_postgres

NOTE = ("emit", "team.note", "--stream", "s", "--as")
PASSWORD = "s3cret-pass"


def test_a_second_machine_joins_with_keys_of_its_own(empty, postgres, tmp_path):
    first = empty.init(url := postgres.new_database(), alice="agent")
    second = {"env": {"LEDGER_DIR": tmp_path / "second", "LEDGER_KEYS": tmp_path / "second-keys"}}
    assert "Joined" in first.run("init", "--db", url, **second).out
    first.run(*NOTE, "alice", code=2, **second)
    public = first.run("key", "new", "alice", **second).out.strip()
    first.run("key", "add", "alice", "--role", "agent", f"--public-key={public}")
    assert [first.run(*NOTE, "alice", **where).json["version"] for where in (second, {})] == [1, 2]
    assert first.run("export", **second).stdout == first.run("export").stdout


def test_a_local_ledger_moves_with_every_hash_unchanged(project, postgres):
    (project.path / "file").write_text("content")
    project.emit("team.note", "s", "alice", attach=["file"], id="first")
    before, url = project.run("export").stdout, postgres.new_database()
    assert "ledger move" in project.run("init", "--db", url, code=1).err
    with Ledger.open() as still_open:
        project.run("move", "--db", url)
        with pytest.raises(StoreUnavailableError, match="moved"):
            still_open.emit("team.note", stream="s", actor="alice")
    assert not (project.folder / "ledger.db").exists()
    assert project.run("export").stdout == before
    assert project.emit("team.note", "s", "alice", attach=["file"], id="first").duplicate
    assert project.emit("team.note", "s", "alice").version == 2
    project.run("move", "--db", url)


def test_a_move_goes_on_from_a_prefix_and_refuses_another_history(project, postgres):
    other, url = postgres.new_database(), postgres.new_database()
    project.run("init", "--db", other, env={"LEDGER_DIR": "other"})
    assert "another history" in project.run("move", "--db", other, code=1).err
    assert len(project.run("log", "--json", env={"LEDGER_DIR": "other"}).json_lines) == 3
    project.run("restore", project.folder, "--db", url, env={"LEDGER_DIR": "half"})
    project.emit("team.note", "s", "alice")
    assert "7 entries" in project.run("move", "--db", url).out


def test_a_writer_role_can_only_insert_and_read(empty, postgres):
    project = empty.init(url := postgres.new_database(), alice="agent")
    project.tamper(f"CREATE ROLE ledger_writer LOGIN PASSWORD '{PASSWORD}'")
    project.tamper("GRANT SELECT, INSERT ON ledger_events TO ledger_writer")
    project.tamper("GRANT USAGE ON SEQUENCE ledger_events_notification_id_seq TO ledger_writer")
    as_writer = url.replace("admin@", "ledger_writer@")
    env = {"LEDGER_DIR": "writer", "PGPASSWORD": PASSWORD}
    refused = project.run("init", "--db", as_writer, env=env | {"PGPASSWORD": "wr0ng"}, code=4)
    assert "password" in refused.err and "wr0ng" not in refused.err
    said = project.run("init", "--db", as_writer, env=env).out
    project.run(*NOTE, "alice", env=env)
    project.run("replay", env=env)
    assert "owns" in project.run("redact", 5, "--reason", "r", env=env, code=4).err
    assert len(project.log()) == 5
    stored = "".join(file.read_text() for file in (project.path / "writer").iterdir())
    assert PASSWORD not in said + stored
    from psycopg.errors import InsufficientPrivilege

    with connect(as_writer, password=PASSWORD, autocommit=True) as connection:
        for statement in (
            "DELETE FROM {}",
            "UPDATE {} SET state = ''",
            "TRUNCATE {}",
            "DROP TABLE {}",
        ):
            with pytest.raises(InsufficientPrivilege):
                connection.execute(statement.format("ledger_events"))


@pytest.mark.parametrize(
    "url",
    [
        f"postgresql://me:{PASSWORD}@127.0.0.1/db",
        f"postgresql://me:{PASSWORD}/x@127.0.0.1/db",
        f"postgresql://127.0.0.1/db?pass%77ord={PASSWORD}",
        f"host=127.0.0.1 password={PASSWORD}",
    ],
)
def test_a_password_in_the_url_is_refused_and_not_repeated(empty, url):
    result = empty.run("init", "--db", url, code=2)
    assert "PGPASSWORD" in result.err and PASSWORD not in result.err
    assert not (empty.folder / "database-url").exists()


def test_a_server_that_is_down_gives_exit_4(empty):
    result = empty.run("init", "--db", f"postgresql://admin@127.0.0.1:{free_port()}/db", code=4)
    assert "refused" in result.err and result.err.count("\n") == 1


def test_ledgers_can_share_a_database_by_schema(empty, postgres):
    project = empty.init(url := postgres.new_database())
    project.tamper("CREATE SCHEMA team")
    env = {"LEDGER_DIR": "team"}
    assert (
        "Created" in project.run("init", "--db", url + "?options=-csearch_path%3Dteam", env=env).out
    )
    project.run(*NOTE, "owner", env=env)
    assert len(project.log()) == 3


def test_an_open_writer_outlives_its_connection(empty, postgres):
    project = empty.init(postgres.new_database(), alice="agent")
    with Ledger.open() as ledger:
        ledger.emit("team.note", stream="s", actor="alice")
        project.tamper(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
        assert ledger.emit("team.note", stream="s", actor="alice").version == 2


def test_a_shared_ledger_s_successor_is_shared_too(empty, postgres):
    project = empty.init(old := postgres.new_database(), alice="agent")
    project.emit("team.note", "s", "alice", {"ok": False})
    project.edit_entry(5, b"false", b"true")
    assert "--db" in project.run("recover", code=2).err
    project.run("recover", "--db", old, code=1)
    project.run("recover", "--db", new := postgres.new_database())
    assert sorted(path.name for path in project.path.iterdir()) == [".ledger", ".ledger-broken-1"]
    assert (
        "Joined"
        in project.run(
            "init", "--db", new + "?application_name=a@b", env={"LEDGER_DIR": "other"}
        ).out
    )


def as_role(project, url, role, *statements):
    """The environment of another machine, which connects as a new role."""
    project.tamper(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
    for statement in statements:
        project.tamper(statement)
    return url.replace("admin@", f"{role}@"), {"LEDGER_DIR": role, "PGPASSWORD": PASSWORD}


def administer(url, statement):
    with connect(url, autocommit=True) as connection:
        connection.execute(statement)


@pytest.mark.parametrize(
    ("role", "set_up"),
    [
        ("own_schema", "CREATE SCHEMA AUTHORIZATION own_schema"),
        ("own_path", "CREATE SCHEMA elsewhere; ALTER ROLE own_path SET search_path = elsewhere"),
    ],
)
def test_roles_that_share_a_url_share_a_ledger(empty, postgres, role, set_up):
    administer(url := postgres.new_database(), "CREATE SCHEMA admin")
    project = empty.init(url, alice="agent")
    url, env = as_role(project, url, role, set_up)
    assert "GRANT USAGE" in project.run("init", "--db", url, env=env, code=4).err
    project.tamper(
        f"GRANT USAGE ON SCHEMA admin TO {role}; GRANT SELECT, INSERT ON ledger_events TO {role};"
        f"GRANT USAGE ON SEQUENCE ledger_events_notification_id_seq TO {role}"
    )
    assert "Joined" in project.run("init", "--db", url, env=env).out
    project.run(*NOTE, "alice", env=env)
    assert len(project.log()) == 5


def test_a_schema_made_later_does_not_hide_the_ledger(empty, postgres):
    project = empty.init(postgres.new_database(), alice="agent")
    project.tamper("CREATE SCHEMA admin")
    assert project.emit("team.note", "s", "alice").seq == 5


def test_joining_only_creates_nothing(empty, postgres):
    join = ("init", "--join", "--db", url := postgres.new_database())
    empty.run(*join, code=2)
    empty.run("init", "--join", code=2)
    assert not empty.folder.exists()
    assert "Created" in empty.run("init", "--db", url, env={"LEDGER_DIR": "first"}).out
    assert "Joined" in empty.run(*join).out


def test_a_database_must_be_able_to_hold_any_name(empty, postgres):
    for name in ("latin1", "sql_ascii"):
        creation = f"CREATE DATABASE {name} ENCODING '{name}' TEMPLATE template0"
        administer(postgres.url("postgres"), creation)
    assert "UTF8" in empty.run("init", "--db", postgres.url("latin1"), code=2).err
    project = empty.init(postgres.url("sql_ascii"), alice="agent")
    assert [project.emit("team.note", "日本", "alice").version for _ in "12"] == [1, 2]
    project.run("verify")


def test_only_a_lost_table_is_damage(empty, postgres):
    project = empty.init(postgres.new_database(), alice="agent")
    project.tamper("DROP FUNCTION ledger_lock_and_read")
    project.run(*NOTE, "alice", code=4)
    project.tamper("DROP TABLE ledger_events")
    project.run("verify", code=3)


def test_a_standby_can_be_joined_audited_and_followed(empty, postgres):
    with Server() as server:
        project = empty.init(url := server.new_database(), alice="agent")
        project.emit("team.note", "s", "alice")
        (project.path / "newer").write_text(project.run("checkpoint").out)
        last_commit = "notification_id > (SELECT max(notification_id) - 4 FROM {table})"
        project.tamper("DELETE FROM {table} WHERE " + last_commit)
        project.run("verify", code=3)
        server.stop()
        (server.folder / "standby.signal").touch()
        server.start()
        project.run("init", "--join", "--db", url, env={"LEDGER_DIR": "auditor"})
        project.run("verify", code=4)  # On a standby, a missing tail may be on its way.
        project.run("verify", "--checkpoint", "newer", env={"LEDGER_DIR": "auditor"}, code=4)
        project.run("verify", env={"LEDGER_DIR": "auditor"})
        assert "standby" in project.run(*NOTE, "alice", code=4).err
        with Chain() as chain, closing(chain.store.changes()) as changes:
            assert list(islice(changes, 2)) == [None, None]


def test_a_prepared_plan_reads_only_the_entries_that_are_asked_for(empty, postgres):
    project = empty.init(url := postgres.new_database(), alice="agent")
    batch = "".join(f'{{"type":"note","stream":"s","data":{{}},"id":"{n}"}}\n' for n in range(1000))
    project.run("emit", "--batch", "--as", "alice", stdin=batch)
    administer(url, "ANALYZE")
    rows_read = (
        "SELECT idx_tup_fetch + seq_tup_read FROM pg_stat_xact_user_tables WHERE relname = %s"
    )
    with Chain() as chain, chain.store.writing([]):
        ask = chain.store._run
        ask("SET plan_cache_mode = force_generic_plan")
        [(before,)] = ask(rows_read, "ledger_events")
        assert list(chain.store.fetch("entries", [900, 901, 5000])) == [900, 901]
        assert ask(rows_read, "ledger_events") == [(before + 2,)]
