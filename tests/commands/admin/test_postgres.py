"""What only a shared ledger does. The contract that both stores meet is tested elsewhere."""

import psycopg
import pytest

from ledger import Ledger, StoreUnavailableError
from tests.postgres import free_port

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
    with psycopg.connect(as_writer, password=PASSWORD, autocommit=True) as connection:
        for statement in (
            "DELETE FROM {}",
            "UPDATE {} SET state = ''",
            "TRUNCATE {}",
            "DROP TABLE {}",
        ):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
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
