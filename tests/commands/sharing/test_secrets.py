"""`ledger push` holds back a secret until a human erases or allows it."""

import pytest

from tests.commands.sharing.laptops import LOOP

TOKEN = "gh" + "p_Zq7Xw2Kp9Lm4Vb8Nc3Rt6Yh1Gd5Fs0Ja7Ue2"


def assert_refused(site, laptop, seq, *words):
    refusal = laptop.run("push", *words, code=1).err
    assert f"entry {seq} (" in refusal
    assert TOKEN not in refusal
    assert TOKEN.encode() not in site.all_objects()


def archive(laptop, path=TOKEN):
    return laptop.emit("archive.stored", "notes", "alice", {"path": path}).seq


def test_a_secret_waits_until_a_human_erases_or_allows_it(site, dana):
    erased = archive(dana)
    assert_refused(site, dana, erased)
    dana.run("redact", erased, "--reason", f"It held {TOKEN}")
    dana.run("push")
    assert TOKEN.encode() not in site.all_objects()

    allowed = archive(dana)
    dana.run("allow", allowed, "--reason", "A sample", "--as", "alice", code=1)
    dana.run("allow", allowed + 9, "--reason", "A sample", "--as", "hana", code=2)
    assert_refused(site, dana, allowed)
    dana.run("allow", allowed, "--reason", "A sample", "--as", "hana")
    dana.run("push")
    assert TOKEN.encode() in site.all_objects()
    assert f"entry {archive(dana)} (" in dana.run("push", code=1).err


@pytest.mark.slow
def test_an_allowance_counts_only_for_earlier_entries_and_until_it_is_erased(site, dana):
    size = len(dana.log())
    dana.emit("secret.allowed", "notes", "hana", {"entries": [size + 2], "reason": "Whatever"})
    seq = archive(dana)
    assert_refused(site, dana, seq)
    dana.run("allow", seq, "--reason", "A sample", "--as", "hana")
    dana.run("redact", seq + 1, "--reason", "A mistake")
    assert_refused(site, dana, seq)


@pytest.mark.slow
def test_withheld_data_is_looked_through_once_it_would_be_sent(site, dana):
    seq = dana.emit("team.note", "notes", "alice", {"db": {"password": "swordfish"}}).seq
    dana.run("push")
    assert_refused(site, dana, seq, "--with-sessions")


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_an_attachment_is_looked_through(site, dana, encoding):
    (dana.path / "notes").write_text(f"Use {TOKEN}\n", encoding=encoding)
    emitted = dana.run("emit", "team.note", "--stream", "n", "--as", "alice", "--attach", "notes")
    assert_refused(site, dana, emitted.json["seq"], "--with-sessions")


@pytest.mark.slow
def test_a_brief_is_looked_through(site, dana):
    dana.say(f"Withheld: {TOKEN}", session="other")
    dana.say("Add a file")
    edit = {"tool": "Write", "call_id": "c", "kind": "edit", "paths": [f"/shop/{TOKEN}.py"]}
    seq = dana.observe("tool.finished", cwd="/shop", outcome="ok", **edit).seq
    assert_refused(site, dana, seq)


@pytest.mark.slow
def test_a_header_and_a_teams_own_pattern_count(site, dana):
    (dana.folder / "settings.toml").write_text("[hooks]\nsecrets = ['ACME-\\d+']\n")
    assert_refused(site, dana, archive(dana, "ACME-12"))
    assert_refused(site, dana, dana.emit("team.note", f"{LOOP}/{TOKEN}", "alice", {}).seq)
