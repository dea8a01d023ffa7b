import os
import shutil
from pathlib import Path

import pytest

from loop_ledger.commands.sources import imported_files, research_runner, transcripts
from loop_ledger.commands.sources.detection import import_path, import_sessions
from tests.commands.record.hosts.homes import HOSTS, added, copy_capture, recorded

pytestmark = pytest.mark.usefixtures("project")


@pytest.fixture(autouse=True)
def opened(monkeypatch):
    """The transcripts that were opened. Files count as settled at once."""
    paths = []
    records_in = transcripts.records_in
    monkeypatch.setattr(transcripts, "records_in", lambda p: paths.append(p) or records_in(p))
    monkeypatch.setattr(imported_files, "_CLOCK_TICK", -1)
    return paths


def test_an_unchanged_file_is_not_opened_and_its_faults_are_told_again(project, opened):
    main = copy_capture("claude-code", cwd=project.path)
    main.write_text(main.read_text() + '{"type":"novel"}\n' * 3)
    first = import_sessions()
    opened.clear()
    for again in (import_sessions(), import_path(str(Path.home()))):
        assert (again.added, again.places, again.notices) == (0, first.places, first.notices)
    assert first.notices and opened == []


def test_no_other_importer_opens_an_unchanged_file(monkeypatch):
    main = copy_capture("claude-code")
    added(main.parent)
    monkeypatch.setattr(research_runner, "_looks_like_chain", lambda path: pytest.fail(str(path)))
    assert added(main.parent) == 0


def test_a_change_shows_even_with_the_old_size_and_time(opened):
    main = copy_capture("claude-code")
    copy_capture("codex")
    whole = main.read_bytes()
    start = b"".join(whole.splitlines(keepends=True)[:20])
    main.write_bytes(start.ljust(len(whole)))
    added()
    before = main.stat()
    main.write_bytes(whole)
    os.utime(main, ns=(before.st_atime_ns, before.st_mtime_ns))
    opened.clear()
    assert added() > 0
    assert set(opened) == {main}


def test_a_file_that_was_written_just_now_is_read_again(opened, monkeypatch):
    monkeypatch.setattr(imported_files, "_CLOCK_TICK", 3600 * 10**9)
    main = copy_capture("claude-code")
    added()
    opened.clear()
    added()
    assert main in opened


def test_a_ledger_that_was_put_back_gets_the_events_again(project, tmp_path):
    copy_capture("codex")
    shutil.copyfile(project.folder / "ledger.db", tmp_path / "earlier.db")
    count = added()
    shutil.copyfile(tmp_path / "earlier.db", project.folder / "ledger.db")
    assert added() == count > 0


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:-9],
        lambda text: text.replace('"importer_code": "', '"importer_code": "0'),
    ],
)
def test_a_damaged_list_or_that_of_other_code_is_not_used(project, opened, damage):
    main = copy_capture("codex")
    added()
    saved = project.folder / "imported.json"
    saved.write_text(damage(saved.read_text()))
    opened.clear()
    assert added() == 0
    assert main in opened


@pytest.mark.slow
def test_a_redaction_removes_the_list(project):
    copy_capture("codex")
    added()
    assert (project.folder / "imported.json").exists()
    project.run("redact", recorded()[0]["seq"], "--reason", "private", "--as", "owner")
    assert not (project.folder / "imported.json").exists()


@pytest.mark.slow
def test_workers_record_what_one_process_does(project, tmp_path, monkeypatch):
    for host in HOSTS:
        main = copy_capture(host)
        shutil.copy(main, main.with_stem(f"{main.stem}-copy"))
    shutil.copyfile(project.folder / "ledger.db", tmp_path / "empty.db")
    added()
    alone = recorded()
    shutil.copyfile(tmp_path / "empty.db", project.folder / "ledger.db")
    monkeypatch.setattr(transcripts, "_WORTH_A_FORK", 0)
    monkeypatch.setattr(transcripts, "_BATCH_BYTES", 20_000)
    assert added() == len(alone)
    assert recorded() == alone
