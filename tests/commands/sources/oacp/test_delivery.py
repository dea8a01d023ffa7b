"""Sending, intake and archiving, with a workspace."""

import os
from hashlib import sha256
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest

from bench.oacp_home import lgtm_body, request_body
from ledger.errors import RefusedError
from ledger.format.times import now
from loop_ledger.commands.sources.detection import import_path
from loop_ledger.commands.sources.oacp import outgoing
from loop_ledger.commands.sources.oacp.workspace import archive_file
from loop_ledger.commands.workflows.review import turn
from tests.commands.workflows.review.team import rules, size

pytestmark = pytest.mark.slow


def files(home, pattern):
    return sorted(
        path for path in home.project.glob(pattern) if path.is_file() and path.name[0] != "."
    )


def approve(team, home, **options):
    """Bob answers by file alone."""
    asked = team.data(team.do("request"))
    thread = {"conversation_id": asked["conversation_id"], "parent_message_id": asked["message_id"]}
    return home.send(
        "bob",
        "alice",
        "review_lgtm",
        lgtm_body(team.head, **options.pop("body", {})),
        **thread | options,
    )


def test_a_loop_is_delivered_and_archived_and_reads_the_same_elsewhere(
    team, home, tmp_path, monkeypatch
):
    team.play("request", "pause", "push", "supersede")
    team.do("feedback", finding=["P1: One", "P1: Two"])
    team.play("question", "push", "addressed", "request", "feedback")
    team.do("escalate", reason=None, notify="carol")
    team.play("sanction", "push", "addressed", "request")
    team.do("lgtm", nit=["Reword it"])
    assert len(files(home, "agents/alice/inbox/*")) == 1
    team.do("nit")
    team.do("authorize")
    team.do("merge", "alice", notify="carol")
    pending = sorted(path.name.split("_")[2] for path in files(home, "agents/*/inbox/*"))
    assert pending == ["notification", "notification", "question"]
    assert (rules(), import_path(str(home.path)).added) == ([], 0)
    ours = team.loop
    monkeypatch.setenv("LEDGER_DIR", str(tmp_path / "other"))
    team.project.run("init")
    import_path(str(home.path))
    assert (team.loop["state"], team.loop["rounds_used"], rules()) == ("merged", 3, [])
    assert sorted(team.loop["order"]) == sorted(ours["order"])


def test_an_escalation_keeps_its_place_among_messages_of_one_second(
    team, home, tmp_path, monkeypatch
):
    time, falling = now(), count(0xFFFF, -1)  # Ids break ties, and these do so backwards.
    monkeypatch.setattr(turn, "now", lambda: time)
    monkeypatch.setattr(turn, "secrets", SimpleNamespace(token_hex=lambda _: f"{next(falling):x}"))
    team.reach_the_cap()
    team.do("escalate", reason=None, notify="carol")
    team.play("sanction", "push", "addressed", "request", "lgtm", "authorize")
    team.do("merge", "alice", notify="carol")
    ours = team.loop["order"]
    monkeypatch.setenv("LEDGER_DIR", str(tmp_path / "other"))
    team.project.run("init")
    import_path(str(home.path))
    assert sorted(team.loop["order"]) == sorted(ours) and team.loop["order"][-1] == ours[-1]


@pytest.mark.parametrize("step", ["escalate", "timeout"])
def test_a_notice_names_the_request_that_it_stops(team, step):
    team.play("request", "feedback", "push", "addressed")
    asked = team.do("request")
    stopped = team.data(team.do(step, reason="No answer", notify="carol"))
    assert stopped["parent_message_id"] == asked["message_id"]


def test_the_marker_leads_to_the_project(team, home):
    team.always = {}
    home.add_project("dock")
    assert "--project" in team.refusal("request", oacp_dir=str(home.path)).message
    Path(".oacp").symlink_to(home.project / "workspace.json")
    Path("src").mkdir()
    os.chdir("src")
    assert len(team.do("request")["delivered"]) == 2 and team.loop["project"] == "harbor"


def test_both_sides_must_be_registered_and_pinned(team, home):
    assert "oacp agent add" in team.refusal("request", to="dave").message
    for truster, other in (("alice", "bob"), ("bob", "alice")):
        home.pin(truster, [])
        assert team.refusal("request").code == "not-pinned"
        home.pin(truster, [home.pin_of(home.keys[other])])
    assert files(home, "agents/*/*box/*") == [] and team.do("request")["delivered"]


def test_text_that_a_peer_would_misread_is_refused(team):
    team.do("request")
    assert (
        "misread"
        in team.refusal("escalate", reason="A test hits its timeout", notify="carol").message
    )
    assert "Shorten" in team.refusal("supersede", summary="x" * 20_001).message
    assert "--ran" in team.refusal("lgtm", ran=[]).message


@pytest.mark.parametrize("written", [0, 1, 2])
@pytest.mark.parametrize("mender", ["feedback", "intake"])
def test_a_crash_after_the_event_is_mended(team, home, monkeypatch, written, mender):
    team.do("request")
    real, allowed = outgoing.write_new, iter(range(written))

    def dying(*given):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        return real(*given)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(outgoing, "write_new", dying)
        team.do("feedback")
    for sent in files(home, "agents/alice/inbox/*"):  # A quick peer.
        sent.rename(sent.parent / "archive" / sent.name)
    assert len(team.do(mender, "bob")["delivered"]) == 3 - written
    assert team.do("feedback")["delivered"] == []
    [received], [kept] = files(home, "agents/alice/inbox/**/*"), files(home, "agents/bob/outbox/*")
    assert (
        received.read_bytes() == kept.read_bytes() and len(files(home, "packets/findings/*")) == 1
    )
    assert len(team.loop["order"]) == 2


def test_a_file_sent_before_its_event_is_recorded_and_not_sent_again(team, home):
    home.send("alice", "bob", "review_request", request_body(team.head))
    before = size()
    assert team.do("request", dry_run=True)["duplicate"] and size() == before
    result = team.do("request")
    assert (result["duplicate"], result["message_id"], result["delivered"]) == (True, "msg-1", [])
    assert len(files(home, "agents/bob/inbox/*")) == 1 and size() == before + 1


def test_intake_records_holds_and_quarantines(team, home):
    good = approve(team, home)
    unsigned = home.send("bob", "alice", "notification", "Hello", signed=False)
    forged = home.send("bob", "alice", "notification", "Hello")
    forged.write_bytes(forged.read_bytes().replace(b"Hello", b"Jello"))
    home.send("bob", "carol", "notification", "Not for Alice")
    before = size()
    tried = team.do("intake", dry_run=True)
    assert (size(), files(home, "agents/*/dead_letter/*")) == (before, [])
    result = team.do("intake")
    assert tried["loops"][0]["state"] == result["loops"][0]["state"] == "approved"
    assert [(message["file"], message["new"]) for message in result["accepted"]] == [
        (good.name, True)
    ]
    assert [(held["file"], held["status"]) for held in result["held"]] == [
        (unsigned.name, "unsigned"),
        (forged.name, "invalid"),
    ]
    shown = team.project.run("review", "intake", "--as", "alice", "--oacp-dir", home.path).out
    assert "Recorded 0 new messages; 2 held" in shown and "run: ledger waive" in shown
    [copy] = files(home, "agents/alice/dead_letter/*")
    assert copy.read_bytes() == forged.read_bytes() and copy.stat().st_mode & 0o777 == 0o600
    assert copy.name.startswith(f"{forged.name}.{result['held'][1]['sha256'][:8]}.")
    assert size() == before + 4 and unsigned.exists()


def test_a_verdict_in_the_inbox_cancels_a_timeout(team, home):
    approve(team, home)
    with pytest.raises(RefusedError, match="the verdict has come"):
        team.do("timeout", notify="carol")
    assert (team.loop["state"], files(home, "agents/carol/inbox/*")) == ("approved", [])


@pytest.mark.parametrize("sign", ["status.yaml", "audit/autonomy_decisions/1.yaml"])
def test_a_started_review_is_seen_in_the_reviewers_folder(team, home, sign):
    asked = team.do("request")["message_id"]
    (path := home.project / "agents/bob" / sign).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"current_task: {asked}")
    team.push()
    assert team.refusal("supersede").code == "loop.supersede-without-pause"
    assert team.play("pause", "supersede")["events"] == ["review.started", "review.requested"]


def test_archiving_waits_checks_and_is_recorded(team, home):
    file = approve(team, home, body={"nits": [{"nit_id": "N1"}]})
    held = home.send("bob", "alice", "notification", "Hello", signed=False)
    team.do("intake")
    assert team.do("archive")["archived"] == []
    assert "adopted" in team.refusal("archive", file=file.name).message
    assert team.refusal("archive", file=held.name).code == "loop.unverified-processed"
    team.do("nit", oacp_dir=None)
    assert "changed" in team.refusal("archive", file=file.name, digest="0" * 64).message
    file.chmod(0o640)
    stat, target = file.stat(), file.parent / "archive" / file.name
    assert team.do("archive", dry_run=True)["archived"] == [str(target)] and file.exists()
    for _ in range(2):
        done = team.project.run(
            "review", "archive", "--as", "alice", "--oacp-dir", home.path, "--file", file.name
        )
        assert done.out == f"ARCHIVED: {target}\n"
    assert (target.stat().st_mode, target.stat().st_mtime_ns, file.exists()) == (
        stat.st_mode,
        stat.st_mtime_ns,
        False,
    )
    [event] = [entry for entry in team.project.log() if entry["type"] == "archive.stored"]
    assert (event["actor"], event["data"]["path"]) == (
        "alice",
        f"agents/alice/inbox/archive/{file.name}",
    )


@pytest.mark.parametrize("unlinked", [False, True])
def test_a_crash_while_archiving_is_mended(team, home, unlinked):
    file = approve(team, home)
    team.do("intake")
    before = size()
    os.link(file, file.parent / "archive" / file.name)
    if unlinked:
        file.unlink()
    team.do("archive", file=file.name)
    assert (file.exists(), size()) == (False, before + 1)


@pytest.mark.parametrize(
    ("name", "damage", "reason"),
    [
        ("../m.yaml", lambda inbox: None, "not a file name"),
        ("m.yaml", lambda inbox: (inbox / "archive").rmdir(), "missing, or is a link"),
        (
            "m.yaml",
            lambda inbox: ((inbox / "archive").rmdir(), (inbox / "archive").symlink_to("..")),
            "is a link",
        ),
        ("l.yaml", lambda inbox: (inbox / "l.yaml").symlink_to("m.yaml"), "no regular file"),
        ("m.yaml", lambda inbox: (inbox / "m.yaml").write_text("x"), "has changed"),
        ("m.yaml", lambda inbox: (inbox / "archive/m.yaml").write_text("older"), "exists already"),
        ("m.yaml", lambda inbox: (inbox / "archive/m.yaml").symlink_to("gone"), "exists already"),
    ],
)
def test_a_file_is_retained_when_in_doubt(home, name, damage, reason):
    inbox = home.project / "agents/alice/inbox"
    (inbox / "m.yaml").write_text("")
    damage(inbox)
    before = {path: path.lstat().st_ino for path in inbox.rglob("*")}
    with pytest.raises(RefusedError, match=f"RETAINED: .*{reason}"):
        archive_file(inbox, name, sha256(b"").hexdigest())
    assert {path: path.lstat().st_ino for path in inbox.rglob("*")} == before


@pytest.mark.parametrize("name", ["é" * 120, os.fsdecode(b"\xff")])
def test_a_bad_file_with_an_odd_name_is_quarantined(team, home, name):
    (home.project / f"agents/bob/inbox/{name}.yaml").write_text("id: x\nauth: bad\n")
    intake = ("review", "intake", "--as", "bob", "--oacp-dir", home.path, "--json")
    [held] = team.project.run(*intake).json["held"]
    assert Path(held["quarantined"]).read_text() == "id: x\nauth: bad\n"


def test_a_quarantine_that_fails_does_not_stop_the_loop(team, home):
    (home.project / "agents/alice/dead_letter").touch()
    (home.project / "agents/alice/inbox/bad.yaml").write_text("id: x\nauth: bad\n")
    result = team.do("request")
    assert result["delivered"] and "took no copy" in result["notes"][0]


def test_a_body_that_expands_past_the_limit_on_data_is_held(team, home):
    body = 'pr: 3\nbranch: b\ndiff_summary: &a "' + "\\0" * 9500 + '"\nside_effects: ['
    home.send("alice", "bob", "review_request", body + "*a," * 15 + "]", pr=3)
    home.send("alice", "bob", "review_request", request_body(team.head))
    import_path(str(home.path))
    assert (team.loop["state"], rules()) == ("awaiting_review", ["loop.message-malformed"])


def test_text_that_is_not_utf_8_is_refused(team):
    asking = ("review", "request", "--pr", 7, "--to", "bob", "--as", "alice", "--json")
    failed = team.project.run(*asking, "--summary", os.fsdecode(b"\xff"), code=2)
    assert failed.json["error"]["message"].startswith("--summary is not UTF-8")
