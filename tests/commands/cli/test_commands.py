"""`ledger sql`, `ledger report` and the Parquet export, as a user meets them."""

import duckdb
import pytest

from ledger import InputError
from loop_ledger.commands.admin.parquet import export_parquet
from loop_ledger.commands.cli import run
from loop_ledger.queries.answers import Question, query_rows
from loop_ledger.queries.sql import schema
from loop_ledger.queries.sql.arguments import read_sql
from tests.queries.support import all_tables, record_mix, write_export

QUERY = "-- Größe\nSELECT actor\nFROM events WHERE seq = $seq;\n"


@pytest.fixture
def ledger(capsys):
    """Runs the command in this process, and returns what it printed."""

    def call(*words):
        assert run(list(map(str, words))) == 0
        return capsys.readouterr()

    return call


def test_a_query_comes_from_an_argument_a_file_or_standard_input(project, ledger):
    (project.path / "q.sql").write_text(QUERY)
    options = ("--param", "seq=1", "--format", "csv")
    assert ledger("sql", *options, "--", QUERY).out == "actor\nowner\n"
    assert ledger("sql", "-f", "q.sql", *options).out == "actor\nowner\n"
    assert project.run("sql", *options, stdin=QUERY.encode("utf-16")).out == "actor\nowner\n"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    (tmp_path / "q.sql").write_bytes(QUERY.replace("\n", "\r\n").encode(encoding))
    assert read_sql(str(tmp_path / "q.sql")) == QUERY


def test_a_mistake_gets_duckdbs_message_and_exit_2(project):
    result = project.run("sql", "SELECT seq,\n  actr FROM events", code=2)
    assert 'Referenced column "actr" not found' in result.err and "Line 2, at: actr" in result.err
    assert result.out == "" and result.err.count("\n") == 1


def test_the_schema_needs_no_ledger(empty, ledger):
    assert (
        "skill_calls: One call of a skill or tool.\n  seq BIGINT," in ledger("sql", "--schema").out
    )
    assert "events,data,JSON\n" in ledger("sql", "--schema", "--format", "csv").out


def test_sql_and_reports_run_over_an_export(project, ledger, tmp_path, monkeypatch):
    export = write_export(project, tmp_path / "export.jsonl")
    monkeypatch.chdir(tmp_path)
    assert "hana" in ledger("report", "keys", "--export", export).out
    piped = (tmp_path / "export.jsonl").read_bytes()
    assert "hana" in project.run("sql", "FROM keys", "--export", "-", stdin=piped, cwd=tmp_path).out


def test_the_export_of_one_stream_is_named_as_a_part(project, ledger, tmp_path):
    project.emit("note", "mine", "alice")
    project.run("export", "--stream", "mine", "-o", part := tmp_path / "part.jsonl")
    assert "holds only the stream mine" in ledger("report", "summary", "--export", part).err
    whole = write_export(project, tmp_path / "whole.jsonl")
    assert ledger("report", "summary", "--export", whole).err == ""


def test_a_closed_standard_input_is_an_empty_query(project, monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    with pytest.raises(InputError, match="query"):
        run(["sql"])


def test_a_mistake_does_not_quote_a_huge_value(project):
    with pytest.raises(InputError, match="Could not convert") as caught:
        run(["sql", "SELECT repeat('x', 100000)::INTEGER"])
    assert len(caught.value.message) < 1200


def test_the_summary_lists_problems_gravest_first(project, ledger):
    lines = ledger("report", "summary", "--format", "csv").out.splitlines()
    assert lines[3:] == ["problems,violation,0", "problems,warning,0", "problems,waived,0"]


def test_a_page_that_fails_without_a_violation_says_why(project, capsys):
    assert run(["report", "--html", "a.html", "--root", "A" * 43]) == 3
    assert capsys.readouterr().out == "Wrote a.html. FAIL: the record does not verify.\n"


def test_a_team_adds_a_report_by_adding_a_file(project, ledger, monkeypatch):
    project.emit("note", "mine", "alice")
    (folder := project.path / "ledger-reports").mkdir()
    (folder / "Actors.SQL").write_text(
        "-- Who signs.\nSELECT DISTINCT actor FROM events WHERE in_scope(stream, seq, occurred_at)"
    )
    (folder / "all.sql").write_text("SELECT $word AS word")
    (folder / "problems.sql").write_text("SELECT 'all is well'")
    (folder / "._all.sql").write_bytes(b"\0\5\xff")
    (folder / "latin.sql").write_bytes(b"-- Gr\xf6\xdfe")
    monkeypatch.chdir(folder)
    listing = ledger("report", "--format", "csv")
    assert "problems.sql is ignored" in listing.err
    assert [line.split(":")[0] for line in listing.out.splitlines() if ",team," in line] == [
        "Actors,team,Who signs.",
        "all,team,",
        "latin,team,Unusable",
    ]
    markdown = ledger("report", "Actors", "--stream", "mine", "--format", "markdown").out
    assert markdown == "| actor |\n| --- |\n| alice |\n"
    assert "hello" in ledger("report", "all.sql", "--param", "word=hello").out
    assert "all is well" not in ledger("report", "problems").out
    with pytest.raises(InputError, match="would ignore --stream"):
        run(["report", "all", "--since", "3"])
    monkeypatch.setenv("LEDGER_REPORTS", str(project.path))
    assert ",team," not in ledger("report", "--format", "csv").out


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["sql", "SELECT 1", "--schema"], "only one"),
        (["sql", "-f", "absent.sql"], "cannot read absent.sql"),
        (["sql", "--export", "-"], "standard input"),
        (["sql", "SELECT $a", "--param", "a"], "NAME=VALUE"),
        (["sql", "SELECT $a", "--param", "a=1", "--param", "A=2"], "twice"),
        (["sql", "SELECT '\udcff'"], "not valid UTF-8"),
        (["report", "skils"], "Did you mean `skills`"),
        (["report", "skills", "--stream", "absent"], "no stream 'absent'"),
        (["report", "skills", "--since", "2026-01-01T00:00"], "no time zone"),
        (["report", "skills", "--since", "2026-13-45"], "'2026-13-45' is not a seq, a date"),
        (["report", "skills", "--since", "5", "--until", "4"], "Swap them"),
        (["report", "skills", "--since", "2026-01-02", "--until", "2026-01-01"], "Swap them"),
        (["report", "--stream", "ledger"], "need a report's name"),
        (["report", "absent.sql"], "cannot read absent.sql"),
        (["report", "skills.sql"], "Did you mean `skills`"),
        (["sql", "/* nothing */"], "the query is empty"),
        (["report", "skills", "--root", "key"], "go with --html"),
        (["report", "skills", "--html", "a.html"], "whole audit"),
        (["report", "--html", "absent/a.html"], "cannot write"),
        (["report", "--html", "a.jsonl", "--export", "a.jsonl"], "would replace"),
    ],
)
def test_bad_usage_says_what_is_wrong(project, words, reason):
    with pytest.raises(InputError, match=reason):
        run(words)


def test_a_date_is_that_whole_day(project, ledger):
    for at in ("01T23:59:59Z", "02T00:00:00Z", "02T23:59:59.5Z", "03T00:00:00Z"):
        project.emit("skill.call", "s", "alice", {"skill": "lint"}, at=f"2026-01-{at}")
    day = ("--since", "2026-01-02", "--until", "2026-01-02")
    assert "\nlint,2," in ledger("report", "skills", *day, "--format", "csv").out


def test_query_rows_says_when_there_are_more(project):
    question = Question("SELECT seq FROM events WHERE seq < 3 ORDER BY seq")
    assert query_rows(question, 1) == ([{"seq": 1}], True)
    assert query_rows(question, 2) == ([{"seq": 1}, {"seq": 2}], False)


def test_parquet_files_hold_the_tables(project):
    record_mix(project, 200)
    folder = project.path / "it's" / "out"
    export_parquet(str(folder))
    size = project.emit("note", "s", "alice").seq
    assert export_parquet(str(folder))["events.parquet"] == size
    assert len(list(folder.iterdir())) == len(schema.TABLES)
    with duckdb.connect() as warehouse:
        for name, expected in all_tables().items():
            file = str(folder / f"{name}.parquet")
            assert (
                warehouse.execute("FROM read_parquet(?) ORDER BY ALL", [file]).fetchall()
                == expected
            )


@pytest.mark.parametrize("place", [".ledger/out", "file", "file/out", ""])
def test_parquet_needs_a_folder_outside_the_ledger(project, place):
    (project.path / "file").touch()
    with pytest.raises(InputError):
        export_parquet(place)
