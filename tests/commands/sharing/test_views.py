"""A remote's content is untrusted: each way to alter a view fails, and a push puts it right."""

import json

import pytest

from tests.commands.sharing.laptops import git

ENTRIES, BRIEFS = "entries/000000/000000000001", "briefs/000000/000000000001"


@pytest.fixture
def files(dana):
    """Entries 7 and 8 approve, 9 and 10 are two sessions' prompts, and 11 is a note."""
    dana.approve()
    dana.say("one")
    dana.say("two", session="t")
    dana.emit("team.note", "notes", "alice")
    dana.run("push")
    return dana.files()


def with_lines(files, name, edit):
    return files | {name: b"".join(edit(files[name].splitlines(keepends=True)))}


def replaced(files, name, old, new):
    assert old in files[name]
    return files | {name: files[name].replace(old, new)}


def withhold(line):
    return line[: line.index(b',"salt"')] + b"}\n"


def erase(line):
    return line[:-2] + b',"salt":null,"data":null}\n'


@pytest.mark.slow
def test_every_change_without_a_key_fails(site, dana, files):
    def entries(edit):
        return with_lines(files, ENTRIES, edit)

    changes = [
        ("bad-digest", replaced(files, ENTRIES, b'"Tax"', b'"Fee"')),
        ("bad-signature", replaced(files, ENTRIES, b'"team.note"', b'"team.nota"')),
        ("bad-signature", replaced(files, ENTRIES, b'"session/t"', b'"session/u"')),
        ("bad-line", replaced(files, ENTRIES, b',"signature":', b', "signature":')),
        ("bad-seq", entries(lambda lines: lines[:8] + lines[9:])),
        ("bad-seq", entries(lambda lines: [*lines[:8], lines[9], lines[8], lines[10]])),
        ("cut-short", entries(lambda lines: lines[:-1])),
        ("hidden-data", entries(lambda lines: [*lines[:7], withhold(lines[7]), *lines[8:]])),
        ("missing-data", entries(lambda lines: [*lines[:3], withhold(lines[3]), *lines[4:]])),
        ("missing-data", entries(lambda lines: [*lines[:-1], erase(lines[-1])])),
        ("bad-brief", with_lines(files, BRIEFS, lambda lines: lines[1:])),
        ("bad-brief", replaced(files, BRIEFS, b'"prompts":1', b'"prompts":2')),
        ("bad-view", replaced(files, "manifest", b'"signed_at":"2', b'"signed_at":"3')),
        ("bad-view", files | {"manifest": b"[" * 100_000}),
        ("bad-view", {ENTRIES: files[ENTRIES]}),
        ("bad-view", files | {"README": b"Hello"}),
        ("bad-view", files | {ENTRIES: b"\n" * (9 << 20)}),
        ("bad-attachment", files | {"attachments/" + "0" * 64: b"Stowaway"}),
        ("empty", {"manifest": files["manifest"]}),
    ]
    assert site.check()["ok"]
    for code, changed in changes:
        dana.put(changed)
        assert site.fault() == code


def test_a_push_mends_altered_entries_and_briefs(site, dana, files):
    dana.put(replaced(replaced(files, ENTRIES, b"Tax", b"Fee"), BRIEFS, b":1,", b":2,"))
    for words in (("replay",), ("sql", "FROM loops"), ("report", "summary"), ("commits",)):
        site.read(*words, code=3)
    dana.run("push")
    assert dana.files() == files


def test_even_a_signed_brief_must_be_there_and_be_of_its_stream_as_it_stands(site, dana, files):
    dana.put_signed(files)
    assert site.check()["ok"]
    dana.say("three")
    dana.run("push")
    later = dana.files()
    swapped = replaced(later, BRIEFS, b"session/s", b"session/x")
    swapped = replaced(replaced(swapped, BRIEFS, b"session/t", b"session/s"), BRIEFS, b"/x", b"/t")
    stale, dropped = later | {BRIEFS: files[BRIEFS]}, with_lines(later, BRIEFS, lambda x: x[1:])
    for changed in (stale, dropped, swapped):
        dana.put_signed(changed)
        assert site.fault() == "bad-brief"


def test_a_brief_can_neither_approve_nor_waive(site, dana):
    dana.break_a_rule("session/s")
    dana.run("push")
    files = dana.files()
    line = json.loads(files[BRIEFS])
    [problem] = line["brief"]["problems"]
    waiver = {"seq": 99, "stream": "session/s", "rule": problem["rule"], "first": 7, "last": None}
    line["brief"]["waivers"] = [waiver]
    dana.put_signed(files | {BRIEFS: json.dumps(line).encode()})
    site.read("replay", code=1)
    loop = {"type": "LoopFact", "stream": "session/s", "seq": 7, "pr": 7, "repo": None}
    line["brief"]["facts"] = [loop | {"task_id": None, "is_finished": False, "standings": []}]
    dana.put_signed(files | {BRIEFS: json.dumps(line).encode()})
    assert site.fault() == "bad-brief"


def test_only_a_runtime_key_that_still_counts_may_sign(site, dana, files):
    dana.put_signed(files, signer="alice")
    assert site.fault() == "bad-view"
    dana.put(files)
    dana.run("key", "add", "second", "--role", "runtime")
    keys = {key["name"]: key for key in dana.run("key", "list", "--json").json}
    dana.run("push")
    dana.put_signed(dana.files(), signer="second")
    assert site.check()["ok"]
    dana.run("key", "rotate", "runtime")
    dana.run("push")
    assert keys["runtime"]["key"].encode() not in dana.files()["manifest"]
    assert site.check()["ok"]


def test_attachments_of_a_whole_view_are_checked(site, dana):
    dana.approve()
    (dana.path / "log").write_text("Output")
    dana.run("emit", "team.note", "--stream", "s", "--as", "alice", "--attach", "log")
    dana.run("push", "--with-sessions")
    files = dana.files()
    [name] = [name for name in files if name.startswith("attachments/")]
    assert site.check()["ok"]
    dana.put(files | {name: b"Outpux"})
    assert site.fault() == "bad-attachment"
    dana.put({other: content for other, content in files.items() if other != name})
    assert site.fault() == "missing-attachment"


def test_a_ref_that_holds_no_files_or_a_link_fails(site, dana, files):
    blob = git(site.remote, "hash-object", "-w", "--stdin", given=b"/dev/null").strip()
    tree = git(site.remote, "mktree", given=b"120000 blob %s\tmanifest\n" % blob).decode().strip()
    for target in (blob, git(site.remote, "commit-tree", "-m", "A link", tree)):
        dana.move_ref(target.decode().strip())
        site.check(code=3)


def test_a_later_version_asks_for_an_upgrade(site, dana, files):
    dana.put_signed(files, view=2)
    assert site.check(code=2)["integrity"]["error"]["code"] == "unsupported"
