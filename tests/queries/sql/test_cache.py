"""The cache holds only what was verified, mends itself, and keeps nothing that was erased."""

import os
import resource
import shutil
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import duckdb
import pytest

from ledger import BrokenChainError
from ledger.chain import Chain
from ledger.store.lock import FileLock
from loop_ledger.commands.admin import parquet
from loop_ledger.commands.admin.parquet import export_parquet
from loop_ledger.queries.audit.history import History, discard_saved, resume
from loop_ledger.queries.audit.integrity import Checks
from loop_ledger.queries.sql import cache
from tests.queries.support import all_tables, column, record_mix, redact, rows, write_export

pytestmark = pytest.mark.slow

SKILLS = "SELECT skill FROM skill_calls ORDER BY seq"
# Too short and too random for DuckDB to compress, so that a search of the file can find it.
SECRET = "hunter2-4f9c1d"


def call(project, skill, stream="s"):
    return project.emit("skill.call", stream, "alice", {"skill": skill}).seq


def cache_file(project):
    return project.folder / "cache" / cache.CACHE_FILE


def files_holding(folder, text):
    return [p for p in folder.rglob("*") if p.is_file() and text.encode() in p.read_bytes()]


def edit_with_duckdb(file):
    with duckdb.connect(str(file)) as connection:
        connection.execute("UPDATE skill_calls SET skill = 'forged'")


def cut_short(file):
    stat = file.stat()
    os.truncate(file, stat.st_size // 2)
    os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))


def rot(file):
    """Damage the table's own blocks, and keep the time of the file."""
    stat, content = file.stat(), file.read_bytes()
    assert SECRET.encode() in content
    file.write_bytes(content.replace(SECRET.encode(), SECRET.upper().encode()))
    os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: shutil.rmtree(file.parent),
        lambda file: file.write_bytes(b""),
        lambda file: file.write_bytes(b"not a database" * 1000),
        cut_short,
        lambda file: file.with_suffix(".json").write_bytes(b"{"),
        lambda file: (file.unlink(), file.mkdir()),
        edit_with_duckdb,
        rot,
    ],
)
def test_a_damaged_cache_is_rebuilt(project, damage):
    call(project, SECRET)
    rows(SKILLS)
    damage(cache_file(project))
    assert column(SKILLS) == [SECRET]
    assert SECRET.encode() in cache_file(project).read_bytes()


def test_damage_that_an_export_to_parquet_meets_is_mended_too(project):
    call(project, SECRET)
    rows(SKILLS)
    rot(cache_file(project))
    assert export_parquet("out")["skill_calls.parquet"] == 1


def test_both_stores_feed_the_cache(any_store):
    call(any_store, "one")
    assert column(SKILLS) == ["one"]
    seq = call(any_store, "two")
    assert column(SKILLS) == ["one", "two"]
    any_store.edit_entry(call(any_store, "three"), b"three", b"four")
    with pytest.raises(BrokenChainError, match=f"entry {seq + 1}"):
        rows(SKILLS)


def test_damage_that_a_catch_up_meets_is_mended_too(project):
    call(project, SECRET)
    rows(SKILLS)
    rot(cache_file(project))
    call(project, "next")
    assert column(SKILLS) == [SECRET, "next"]


def test_a_cache_built_by_other_code_is_rebuilt(project, monkeypatch):
    rows(SKILLS)
    first = cache_file(project).read_bytes()
    rows(SKILLS)
    assert cache_file(project).read_bytes() == first
    for module in ("basis", "audit.history"):
        monkeypatch.setattr(f"loop_ledger.queries.{module}.code_digest", lambda: "a later release")
    rows(SKILLS)
    assert cache_file(project).read_bytes() != first


@pytest.mark.parametrize("since", [[], ["other"], ["other", "more"]])
def test_a_store_that_lost_the_cached_head_is_read_afresh(project, tmp_path, since):
    call(project, "kept")
    shutil.copy(project.folder / "ledger.db", tmp_path / "backup")
    call(project, "lost")
    assert column(SKILLS) == ["kept", "lost"]
    shutil.copy(tmp_path / "backup", project.folder / "ledger.db")
    for skill in since:
        call(project, skill)
    assert column(SKILLS) == ["kept", *since]


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("part", [1, 2], ids=["signature", "data"])
def test_a_bad_new_entry_is_refused_and_not_cached(project, part):
    rows(SKILLS)
    before, seq = cache_file(project).read_bytes(), call(project, SECRET)
    with Chain() as chain:
        right = chain.reader.stored.records([seq])[0][part]
    project.edit_entry(seq, right, bytes([right[0] ^ 1]) + right[1:])
    with pytest.raises(BrokenChainError) as caught:
        rows(SKILLS)
    assert caught.value.seq == seq
    assert cache_file(project).read_bytes() == before
    assert sorted(os.listdir(project.folder / "cache")) == [cache.CACHE_FILE, "tables.json"]


def test_fresh_finds_a_change_behind_the_cached_head(project):
    seq, _ = call(project, "true"), call(project, "last")
    rows(SKILLS)
    project.edit_entry(seq, b'"true"', b'"fake"')
    assert column(SKILLS) == ["true", "last"]
    assert f"entry {seq}" in project.run("sql", SKILLS, "--fresh", code=3).err
    with pytest.raises(BrokenChainError):
        rows(SKILLS)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("erase", [True, False])
def test_a_redaction_made_elsewhere_leaves_no_text_in_the_cache(project, erase):
    seq = call(project, SECRET)
    call(project, "other")
    rows(SKILLS)
    assert files_holding(project.folder / "cache", SECRET)
    redact(project, seq, erase=erase)
    for fresh in (False, True):
        assert column(f"SELECT data FROM events WHERE seq = {seq}", fresh=fresh) == [None]
        assert column(SKILLS) == ["other"]
        assert not files_holding(project.folder / "cache", SECRET)


def test_discard_waits_for_a_build_and_removes_everything(project):
    discard_saved(str(project.folder))
    rows(SKILLS)
    (project.folder / "cache" / "killed-build").mkdir()
    discarding = threading.Thread(target=discard_saved, args=[str(project.folder)])
    with FileLock(project.folder / "resume.lock", 5):
        discarding.start()
        discarding.join(0.2)
        assert cache_file(project).exists()
    discarding.join()
    assert not (project.folder / "cache").exists()


def test_a_build_clears_what_a_killed_one_left(project):
    (project.folder / "cache" / "tmp1234").mkdir(parents=True)
    rows(SKILLS)
    assert sorted(os.listdir(project.folder / "cache")) == [cache.CACHE_FILE, "tables.json"]


def test_a_cache_deleted_during_its_build_still_gives_the_answer(project):
    call(project, "lint")

    def deleting(_label, _total):
        return nullcontext(lambda _: shutil.rmtree(project.folder / "cache", ignore_errors=True))

    with Chain() as chain, resume(chain, History.tables, Checks(progress=deleting)) as database:
        assert database.connection.execute(SKILLS).fetchall() == [("lint",)]


def run_read_only(project, sql):
    subprocess.run(["chmod", "-R", "a-w", project.folder], check=True)
    try:
        before = sorted(project.folder.rglob("*"))
        result = project.run("sql", sql, "--format", "csv", unprivileged=True)
        assert sorted(project.folder.rglob("*")) == before
        return result.out.split()[1:]
    finally:
        subprocess.run(["chmod", "-R", "u+w", project.folder], check=True)


def test_a_read_only_folder_still_answers(project):
    seq = call(project, "one")
    assert run_read_only(project, SKILLS) == ["one"]
    rows(SKILLS)
    call(project, "two")
    assert run_read_only(project, SKILLS) == ["one", "two"]
    redact(project, seq, erase=False)
    assert run_read_only(project, SKILLS) == ["two"]


def test_a_full_disk_costs_only_the_cache(project, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    call(project, "lint")
    assert "lint" in project.run("sql", SKILLS, preexec_fn=limit_files).out
    assert os.listdir(project.folder / "cache") == []
    export = write_export(project, tmp_path / "export.jsonl")
    assert "lint" in project.run("sql", SKILLS, "--export", export, preexec_fn=limit_files).out
    project.emit("note", "s", "alice", {"text": "x" * 100_000})
    export = write_export(project, tmp_path / "larger.jsonl")
    refusal = project.run("sql", SKILLS, "--export", export, code=4, preexec_fn=limit_files)
    assert "TMPDIR" in refusal.err


def emit_bulky(project, count):
    texts = (os.urandom(500_000).hex() for _ in range(count))
    return [project.emit("note", "s", "alice", {"text": text}).seq for text in texts]


def test_bulky_data_is_cached_at_the_first_attempt(project, monkeypatch):
    monkeypatch.setattr(cache, "WORKING_MEMORY", 8 << 20)
    attempts, build = [], cache._build
    monkeypatch.setattr(cache, "_build", lambda *given: attempts.append(given[-1]) or build(*given))
    seqs = emit_bulky(project, 12)
    assert column("SELECT seq FROM events WHERE strlen(data) > 1e6 ORDER BY seq") == seqs
    assert attempts == [cache.WORKING_MEMORY] and cache_file(project).exists()


def test_bulky_data_that_is_saved_may_outgrow_the_working_memory(project, monkeypatch):
    emit_bulky(project, 12)
    rows(SKILLS)
    monkeypatch.setattr(cache, "WORKING_MEMORY", 8 << 20)
    monkeypatch.setattr(parquet, "WORKING_MEMORY", 8 << 20)
    before, seq = cache_file(project).stat().st_ino, call(project, "lint")
    assert column(SKILLS) == ["lint"]
    assert cache_file(project).stat().st_ino != before
    assert export_parquet("out")["events.parquet"] == seq


def test_an_export_gives_the_same_tables_and_leaves_nothing(project, tmp_path, monkeypatch):
    record_mix(project, 150)
    redact(project, 40, erase=False)
    expected, export = all_tables(), write_export(project, tmp_path / "export.jsonl")
    shutil.rmtree(project.folder)
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    assert all_tables(export) == expected
    (tmp_path / "export.jsonl").write_text(
        (tmp_path / "export.jsonl").read_text().replace("acme", "emca")
    )
    with pytest.raises(BrokenChainError):
        all_tables(export)
    assert os.listdir(scratch) == os.listdir(project.path) == []


def test_several_processes_query_while_agents_write(project):
    is_done = threading.Event()

    def write():
        while not is_done.wait(0.05):
            call(project, "lint")

    def ask(number):
        floor = call(project, "mine", f"reader/{number}")
        sql = "SELECT count(*) n, max(seq) m, (SELECT sum(events) FROM streams) folded FROM events"
        [row] = project.run("sql", sql, "--format", "json", *["--fresh"] * (number == 3)).json
        assert row["n"] == row["m"] == row["folded"] >= floor

    with ThreadPoolExecutor(5) as pool:
        writer = pool.submit(write)
        try:
            list(pool.map(ask, range(6)))
        finally:
            is_done.set()
        writer.result()
