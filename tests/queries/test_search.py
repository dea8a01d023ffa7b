"""`ledger search`, with its index and without."""

import os
import random
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from loop_ledger.queries.audit import store
from loop_ledger.queries.audit.store import STORE_FILE
from loop_ledger.queries.origins import Origin
from loop_ledger.queries.search import hits, index
from tests.projections.session import scripts
from tests.queries.support import (
    MARKUP,
    STEERING,
    record_steps,
    record_unchecked,
    redact,
    write_export,
)

FILLER = scripts.reply("Filler.") * 4  # It completes the page of what comes before it.


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(index, "PAGE", 4)


def search(text, export=None, **options):
    return Origin(export).ask(lambda histories: hits.search(histories, text, **options))


def seqs(text, **options):
    return [hit.seq for hit in search(text, **options).hits]


def attach(project, content, name="log.txt"):
    (project.path / name).write_bytes(content)
    words = ["emit", "note", "--stream", "notes", "--as", "alice", "--attach", name]
    return project.run(*words).json["seq"]


def index_rows(project, statement="SELECT name FROM rows", *parameters):
    with closing(sqlite3.connect(project.folder / STORE_FILE)) as file, file:
        return file.execute(f"{statement} WHERE name LIKE 'search%'", parameters).fetchall()


@pytest.mark.slow
def test_each_kind_of_text_is_found_in_a_ledger_and_in_its_export(any_store):
    project = any_store
    record_steps(
        project,
        scripts.prompt("Find the Walrus."),
        scripts.shell("grep walrus"),
        scripts.shell("ls", 1, "no WALRUS here"),
        scripts.edit("walrus.py"),
        scripts.imported(scripts.reply("A walrus!")),
    )
    record_unchecked(project, "cycle.verdict", "run/1", b'{"findings":[{"title":"walrus"}]}')
    project.emit("note", "notes", "alice", {"deep": [{"er": "walruses"}]})
    attach(project, "the walrus".encode("utf-16"))
    attach(project, b"\x89PNG\0\0\0walrus")
    record_steps(project, FILLER)
    kinds = ["attachment", "other", "finding", "reply", "input", "output", "command", "prompt"]
    found = search("wAlrus")
    assert [hit.kind for hit in found.hits] == kinds
    assert search("wAlrus", write_export(project, project.path / "x")) == found
    for hit in found.hits:
        assert search("walrus", kind=hit.kind).hits == [hit]
    prompt = found.hits[-1]
    assert (prompt.before, prompt.match, prompt.after) == ("Find the ", "Walrus", ".")


@pytest.mark.parametrize(
    ("stored", "wanted", "match"),
    [
        (r"say \"Hi\" now", '"hi"', '"Hi"'),
        (r"C:\\new\\x", r":\NEW", r":\new"),
        (r"one\ntwo", "e\nt", "e\nt"),
        (r"\u00c9cole \u0041", "école a", "École A"),
        ("ПРИВЕТ, мир", "иве", "ИВЕ"),
        ("Maße der Straße!", "STRASSE", "Straße"),
        ("ß" * 70_000 + " end", "END", "end"),
        ("100% a_b .*", "% a_b .*", "% a_b .*"),
        ("a => b", "=>", "=>"),
        (r"one\ntwo", "ntwo", None),
        (r"one\ntwo", r"\n", None),
        (r"\u00c9", "00c9", None),
        ("value", "mykey", None),
        ("axb", "a_b", None),
        ("two words", "words two", None),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_the_text_is_literal_and_json_is_not_text(project, stored, wanted, match):
    record_unchecked(project, "note", "notes", f'{{"mykey":"{stored}"}}'.encode())
    record_steps(project, FILLER)
    assert [hit.match for hit in search(wanted).hits] == ([match] if match else [])


def test_the_labels_of_a_sessions_events_are_not_searched(project):
    record_steps(project, scripts.imported(scripts.prompt("Hi.", branch="walrus")), FILLER)
    assert seqs("walrus") == seqs("claude-code") == seqs("transcript") == []


def test_what_is_recorded_twice_is_one_hit_and_what_happened_twice_is_two(project):
    steps = scripts.prompt("make") + scripts.shell("make") + scripts.shell("make")
    record_steps(project, steps, scripts.imported(steps))
    record_steps(project, scripts.shell("make")[:1], stream="session/other")
    assert [hit.kind for hit in search("make").hits] == ["command"] * 3 + ["prompt"]
    assert len(seqs("make", session="oth")) == 1


def test_the_index_and_a_scan_agree_on_hits_and_their_order(project):
    chance = random.Random(1)
    texts = ["".join(chance.choices("abAß _.é\n", k=12)) for _ in range(50)]
    seconds = [chance.randrange(20) for _ in texts]
    steps = [scripts.timed(scripts.prompt(t), s) for t, s in zip(texts, seconds, strict=True)]
    recorded = sorted(zip(seconds, record_steps(project, *steps), texts, strict=True), reverse=True)
    for text in texts:
        start = chance.randrange(6)
        wanted = text[start : start + chance.randrange(1, 7)]
        if wanted.strip():
            expected = [seq for _, seq, each in recorded if wanted.casefold() in each.casefold()]
            found = search(wanted, kind="prompt", limit=5)
            assert [hit.seq for hit in found.hits] == expected[:5]
            assert found.more == (len(expected) > 5)
    assert len(index_rows(project)) > 20


@pytest.mark.parametrize("erase", [True, False])
def test_a_redacted_text_leaves_the_hits_and_the_index(project, erase):
    [seq, *_] = record_steps(project, scripts.reply("Oh hunter2"), FILLER)
    assert seqs("hunter2") == [seq] and b"hunter2" in (project.folder / STORE_FILE).read_bytes()
    redact(project, seq, erase=erase)
    assert seqs("hunter2") == [] and b"hunter2" not in (project.folder / STORE_FILE).read_bytes()


def test_redacting_erases_an_attachments_words_at_once(project):
    seq = attach(project, b"hunter2")
    record_steps(project, FILLER)
    assert seqs("hunter2") == [seq]
    assert (project.folder / STORE_FILE).stat().st_mode & 0o077 == 0
    project.run("redact", seq, "--reason", "private")
    assert not any(b"hunter2" in file.read_bytes() for file in project.folder.glob("*.db*"))
    assert seqs("hunter2") == []


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM rows",
        "UPDATE rows SET content = CAST(replace(content, 'walrus', 'badger') AS BLOB)",
        "UPDATE rows SET content = iif(name LIKE '%Holders%', x'00', content)",
        "UPDATE rows SET content = (SELECT content FROM rows WHERE name = 'search_Words/0')",
    ],
)
def test_a_damaged_index_neither_hides_nor_invents_a_hit(project, damage):
    seq = record_steps(project, FILLER, scripts.prompt("walrus"), FILLER)[4]
    assert seqs("walrus") == [seq]
    assert ("search_Words/0",) in index_rows(project)
    index_rows(project, damage)
    assert (seqs("walrus"), seqs("badger")) == ([seq], [])


@pytest.mark.parametrize("is_saved", [True, False])
def test_a_folder_that_cannot_be_written_to_gives_the_same_hits(project, monkeypatch, is_saved):
    first = record_steps(project, scripts.prompt("walrus"), FILLER)[0]
    if is_saved:
        search("walrus")
        index_rows(project, "UPDATE rows SET content = iif(name LIKE '%Holders%', x'00', content)")
    second = record_steps(project, scripts.prompt("walrus"), FILLER)[0]
    monkeypatch.setattr(store, "os", SimpleNamespace(**vars(os) | {"access": lambda *_: False}))
    assert seqs("walrus") == [second, first]
    assert (project.folder / STORE_FILE).exists() == is_saved


def test_a_wrapped_command_is_found_as_it_was_typed(project):
    project.run("run", "--skill", "greet", "--", "echo", "hello")
    assert [hit.kind for hit in search("echo hello").hits] == ["command"]


def test_an_index_that_lies_invents_nothing(project, monkeypatch):
    record_steps(project, scripts.prompt("walrus"), FILLER)
    with monkeypatch.context() as patch:
        patch.setattr(index, "_spaced", lambda text: [b"badger"])
        search("badger")
    assert seqs("badger") == []


def test_an_altered_entry_or_attachment_is_not_shown(project):
    [seq] = record_steps(project, scripts.prompt("a walrus"))
    attach(project, b"a badger")
    project.run("search", "walrus")
    project.edit_entry(seq, b"a walrus", b"A walrus")
    assert project.run("search", "walrus", code=3).out == ""
    project.edit_entry(seq, b"A walrus", b"a walrus")
    project.run("search", "badger")
    project.tamper("UPDATE {table} SET state = ? WHERE originator_id LIKE 'blob/%'", b"A badger")
    assert project.run("search", "badger", code=3).out == ""


def test_the_command_says_its_limit_and_prints_text_as_text(project):
    text = f"{'long ' * 99}{MARKUP}--force{STEERING}"
    recorded = record_steps(project, *(scripts.prompt(text) for _ in range(21)))
    out = project.run("search", "--", "--force").out
    assert out.replace("\n", "").isprintable() and out.count("--force") == 20
    assert "more than the limit of 20" in out and f"ledger show {recorded[-1]}" in out
    assert "limit" not in project.run("search", "force", "-n", "21").out
    found = project.run("search", "force", "--json", "--in", "prompt", "--limit", "1").json
    assert (found["limit"], found["more"], found["hits"][0]["after"]) == (1, True, STEERING)
    assert project.run("search", "walrus").out == "Nothing was found.\n"
    assert "empty" in project.run("search", " ", code=2).err
    assert "prompt, reply" in project.run("search", "a", "--in", "prompts", code=2).err
