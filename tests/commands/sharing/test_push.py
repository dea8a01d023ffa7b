"""`ledger push`: what it sends, what it leaves alone, and how it fails."""

import os
import shutil
import signal
import subprocess
import time

import pytest

from loop_ledger.commands.admin import push
from loop_ledger.queries.audit import sources
from tests.commands.sharing.laptops import LOOP, git, hook
from tests.support import LEDGER, ROOT

pytestmark = pytest.mark.slow


def test_one_command_and_the_line_that_it_prints_are_enough(site):
    laptop = site.laptop("ravi", listed=False)
    laptop.approve()
    site.team_file.write_text("[ledgers]\n" + laptop.run("push").out.splitlines()[-1])
    [seen] = site.check()["ledgers"]
    assert (seen["ledger"], seen["events"]) == ("ravi", len(laptop.log()))
    before = laptop.tip()
    assert "Nothing new" in laptop.run("push").out and laptop.tip() == before


def plant_secrets(laptop):
    (laptop.path / "notes").write_text("SECRET-attachment")
    laptop.approve()
    laptop.say("SECRET-prompt")
    call = {"tool": "Bash", "call_id": "c", "command": "pytest -k SECRET-command", "kind": "shell"}
    call |= {"output": {"stdout": "SECRET-output\n1 failed"}, "exit_code": 1, "outcome": "failed"}
    laptop.observe("tool.failed", **call)
    laptop.observe("reply", text="All tests pass, SECRET-reply.")
    laptop.emit("skill.call", LOOP, "alice", {"skill": "lint", "input": "SECRET-skill"})
    laptop.emit("team.note", "notes", "alice", {"text": "SECRET-own-type"})
    laptop.emit("message.sent", "notes", "alice", {"to": "bob", "body": "SECRET-message"})
    origin = {"imported_from": {"format": "archeflow"}, "role": "maker", "prompt": "SECRET-import"}
    laptop.emit("cycle.agent.started", "run/7", "importer", origin)
    laptop.run("run", "--skill", "check", "--", "echo", "SECRET-run")
    attach = ("--stream", "notes", "--as", "alice", "--attach", "notes")
    laptop.run("emit", "archive.stored", *attach, "--data", '{"path": "notes"}')


def test_no_object_in_the_remote_holds_withheld_data_or_its_salt(site, dana):
    plant_secrets(dana)
    dana.run("import", ROOT / "tests/captures/claude-code/.claude")
    assert "SECRET-command" in str(dana.replay()["problems"])
    dana.run("push")
    held, entries = site.all_objects(), dana.run("export").json_lines
    assert b"SECRET" not in held
    for entry in (entry for entry in entries if "header" in entry):
        assert entry["sig"].encode() in held
        is_shown = entry["header"]["type"].startswith(("ledger", "key", "review", "archive"))
        assert (entry["salt"].encode() in held) == is_shown
        texts = [entry["data"].get(field) or "" for field in ("text", "command")]
        assert not any(len(text) > 12 and str(text).encode() in held for text in texts)
    here, there = dana.replay(), site.read("replay", "--json", code=None).json
    for name, fields in (("problems", ("rule", "stream", "seq")), ("sessions", ("tool_calls",))):
        assert [[item[f] for f in fields] for item in there[name]] == [
            [item[f] for f in fields] for item in here[name]
        ]
    assert there["ledgers"][0]["withheld"] > 9 and "withholds" in str(there["integrity"])


def test_with_sessions_sends_all_and_a_plain_push_takes_it_back(site, dana):
    plant_secrets(dana)
    dana.run("push", "--with-sessions")
    assert all(b"SECRET-" + what in site.all_objects() for what in (b"prompt", b"attachment"))
    replayed = site.read("replay", "--json", code=None).json
    assert replayed["problems"] == [p | {"ledger": "dana"} for p in dana.replay()["problems"]]
    dana.run("push")
    assert b"SECRET" not in site.reachable_objects()


@pytest.mark.parametrize("words", [(), ("--with-sessions",)])
def test_after_a_redaction_the_history_and_the_outbox_lose_the_text(site, dana, words):
    seq = dana.emit("archive.stored", "notes", "alice", {"path": "SECRET"}).seq
    for _ in range(2):
        dana.run("push", *words)
        dana.say("more")
    assert b"SECRET" in site.reachable_objects()
    assert "ledger push" in dana.run("redact", seq, "--reason", "A leak").out
    assert not (dana.folder / "outbox").exists()
    dana.run("push", *words)
    assert b"SECRET" not in site.reachable_objects()
    assert b"SECRET" not in git(
        dana.folder / "outbox", "cat-file", "--batch-all-objects", "--batch"
    )
    [problem] = site.read("replay", "--json", code=None).json["problems"]
    assert (problem["rule"], problem["seq"]) == ("trust.redacted", seq)


def test_it_touches_nothing_of_the_repository_and_runs_none_of_its_hooks(dana):
    (dana.path / "staged").write_text("1")
    git(dana.path, "add", "staged")
    for folder in (dana.path / ".git/hooks", dana.home / "hooks"):
        for name in ("pre-push", "reference-transaction"):
            hook(folder, name, f'case "$PWD" in *shop.git) ;; *) touch {dana.path}/ran;; esac')
    git(dana.path, "config", "--global", "core.hooksPath", dana.home / "hooks")

    def files():
        found = (p for p in dana.path.rglob("*") if p.is_file() and dana.folder not in p.parents)
        return {path: path.read_bytes() for path in found}

    before = files()
    dana.run("push", env={"GIT_DIR": dana.path / ".git"})
    assert files() == before and dana.tip()


def test_it_sends_only_what_is_new_and_folds_only_what_grew(site, dana, monkeypatch):
    lines = [f'{{"type":"team.note","stream":"s{n // 300}","data":{{}}}}\n' for n in range(1100)]
    dana.run("emit", "--batch", "--as", "alice", stdin="".join(lines))
    dana.run("push")
    dana.say("new")
    shutil.rmtree(dana.folder / "outbox")
    folded, fold = [], sources.audit_stream
    monkeypatch.setattr(sources, "audit_stream", lambda *a: folded.append(a[0]) or fold(*a))
    assert push.push(None, with_sessions=False, policy=None).new == 1
    assert folded == ["session/s"]
    changed = git(site.remote, "diff-tree", "-r", "--name-only", dana.ref + "~", dana.ref).split()
    assert [name[-4:] for name in changed] == [b"1001", b"1001", b"fest"]
    assert site.read("replay", "--json").json["integrity"]["events"] == 1107


def test_settings_name_the_remote_and_the_ref(site):
    laptop = site.laptop("ravi", listed=False)
    laptop.approve()
    git(laptop.path, "remote", "add", "audit", "short:shop.git")
    git(laptop.path, "config", "url.../.insteadOf", "short:")
    git(laptop.path, "config", "ledger.remote", "audit")
    git(laptop.path, "remote", "remove", "origin")
    git(laptop.path, "config", "ledger.ref", "audit")
    laptop.run("push", code=2)
    git(laptop.path, "config", "ledger.ref", "refs/heads/sandbox/7")
    site.team_file.write_text("[ledgers]\n" + laptop.run("push").out.splitlines()[-1])
    assert git(site.remote, "for-each-ref", "--format=%(refname)") == b"refs/heads/sandbox/7\n"
    assert site.check()["ok"]


def test_the_clones_own_way_to_the_remote_is_used(site, dana):
    hook(dana.home, "ssh", 'shift $(($# - 1)); exec sh -c "$1"')
    git(dana.path, "config", "core.sshCommand", dana.home / "ssh")
    git(dana.path, "remote", "set-url", "origin", f"stand-in.invalid:{site.remote}")
    dana.run("push")
    dana.run("replay", "--remote", "origin", "--team", site.team_file)


def test_a_branch_of_code_is_never_replaced(site, dana):
    git(dana.path, "commit", "-q", "--allow-empty", "-m", "Start")
    git(dana.path, "push", "-q", "origin", "HEAD:main")
    git(dana.path, "config", "ledger.ref", "refs/heads/main")
    assert "did not push" in dana.run("push", code=3).err
    assert git(site.remote, "rev-parse", "main") == git(dana.path, "rev-parse", "HEAD")


@pytest.mark.parametrize("more", [0, 1, 2])
def test_a_history_that_does_not_extend_the_remotes_is_refused(dana, more):
    shutil.copytree(dana.folder, dana.path / "earlier")
    dana.say("one")
    dana.run("push")
    pushed = dana.tip()
    shutil.rmtree(dana.folder)
    shutil.copytree(dana.path / "earlier", dana.folder)
    for _ in range(more):
        dana.say("another")
    dana.run("verify", "--accept-restore")
    assert "does not extend" in dana.run("push", code=3).err
    assert dana.tip() == pushed


def test_a_broken_ledger_is_not_pushed(site, dana):
    dana.edit_entry(dana.say("one").seq, b'"one"', b'"two"')
    dana.run("push", code=3)
    assert git(site.remote, "for-each-ref") == b""


def test_an_unreachable_or_refusing_remote_loses_nothing(site, dana):
    dana.approve()
    dana.run("push", "nowhere", code=2)
    assert "secret" not in dana.run("push", "file://me:secret@/absent.git", code=4).err
    site.remote.rename(away := site.folder / "away")
    dana.run("push", code=4)
    site.read("replay", code=4)
    away.rename(site.remote)
    hook(site.remote / "hooks", "pre-receive", "echo Only branches >&2; exit 1")
    assert "Only branches" in dana.run("push", code=4).err
    (site.remote / "hooks/pre-receive").unlink()
    dana.run("push")
    assert site.check()["ok"]


@pytest.mark.parametrize("moment", ["pre-receive", "post-receive"])
def test_a_killed_push_can_be_repeated(site, dana, moment):
    dana.run("push")
    dana.approve()
    hook(site.remote / "hooks", moment, f"touch {site.folder}/reached; sleep 60")
    with subprocess.Popen([LEDGER, "push"], start_new_session=True) as process:
        while not (site.folder / "reached").exists() and process.poll() is None:
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGKILL)
    (site.remote / "hooks" / moment).unlink()
    site.check(code=1 if moment == "pre-receive" else 0)
    dana.run("push")
    assert site.check()["ok"]


def test_a_push_that_is_overtaken_does_not_undo_the_other(site, dana, monkeypatch):
    """Two machines on one store: the other pushes a later entry just before this one sends."""
    send = push.Outbox.send

    def overtaken(*given):
        monkeypatch.setattr(push.Outbox, "send", send)
        dana.approve()
        shutil.copytree(dana.folder, other := site.folder / "other")
        subprocess.run([LEDGER, "push"], env=os.environ | {"LEDGER_DIR": str(other)}, check=True)
        return send(*given)

    monkeypatch.setattr(push.Outbox, "send", overtaken)
    assert not push.push(None, with_sessions=False, policy=None).was_sent
    assert site.check()["ok"]


def test_pushes_at_once_all_succeed(site, dana):
    dana.approve()
    racing = [subprocess.Popen([LEDGER, "push"], stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [process.wait() for process in racing] == [0, 0]
    assert site.check()["ok"]


def test_a_damaged_outbox_is_made_afresh(site, dana):
    dana.run("push")
    for pack in dana.folder.glob("outbox/objects/pack/*.pack"):
        pack.unlink()
    dana.approve()
    dana.run("push")
    assert site.check()["ok"]


def test_no_file_of_a_view_passes_for_an_export(site, dana):
    dana.approve()  # Nothing is withheld, as in the first file of many a view.
    dana.run("push")
    for content in dana.files().values():
        dana.run("verify", "-", stdin=content, code=3)
