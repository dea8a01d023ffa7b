import json
import os
import time
from pathlib import Path

import pytest

from ledger.store.lock import FileLock
from loop_ledger.commands.admin import background_jobs
from loop_ledger.commands.record import background, launcher
from loop_ledger.queries.sharing import last_push
from tests.commands.record.hosts.homes import write
from tests.commands.record.hosts.test_transcripts import claude
from tests.commands.setup.conftest import wait_until
from tests.commands.sharing.laptops import git

pytestmark = pytest.mark.slow


@pytest.fixture
def shared(dana):
    Path("ledger.toml").write_text('[[check]]\nname = "tests"\nkind = "tests"\nrun = "true"\n')
    dana.run("setup", "--share")
    return dana


def transcript(session):
    usage = {"id": f"m-{session}", "usage": {"output_tokens": 7}}
    record = claude("assistant", "Done.", usage, sessionId=session, cwd=os.getcwd())
    return write(f".claude/projects/shop/{session}.jsonl", record)


def end_a_turn(person):
    person.hook("Stop", last_assistant_message="Done.")


def end_a_served_turn(person):
    start = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "Go."}
    person.run("hook", "claude-code", "--serve", stdin=json.dumps(start))
    wait_until((person.folder / "serve.sock").exists)
    end_a_turn(person)
    assert launcher.stop(str(person.folder))


def push_a_branch(person):
    person.request("git push origin HEAD:tax")
    git(person.path, "push", "-q", "origin", "HEAD:tax")
    person.finish("git push origin HEAD:tax")


def run_a_check(person):
    person.run("check")


def ask_for_a_review(person):
    person.grant(alice="agent", bob="agent")
    git(person.path, "switch", "-qc", "tax")
    person.commit(push=True)
    person.run("review", "request", "--pr=7", "--to=bob", "--artifact-class=code", "--as=alice")


@pytest.mark.parametrize(
    "act", [end_a_turn, end_a_served_turn, push_a_branch, run_a_check, ask_for_a_review]
)
def test_a_shared_ledger_is_pushed_after(shared, act):
    before = shared.pushed_size()
    act(shared)
    shared.wait_for_jobs()
    assert shared.pushed_size() == shared.size() > before
    assert shared.doctor("sharing")[0][0] == "ok"


def test_an_ordinary_call_starts_nothing(shared):
    shared.request("ls")
    shared.finish("ls")
    assert not (shared.folder / "background/waiting.lock").exists()
    [(status, message)] = shared.doctor("sharing")
    assert status == "note"
    assert "behind by 2 entries" in message


def test_nothing_leaves_without_share_whatever_is_put_in_the_ledgers_folder(dana):
    dana.run("setup")
    end_a_turn(dana)
    assert not (dana.folder / "background/waiting.lock").exists()
    (dana.folder / "background/push.json").write_text("{}")
    end_a_turn(dana)
    dana.wait_for_jobs()
    assert git(dana.remote, "for-each-ref", "refs/ledger") == b""


def test_turns_wait_for_no_push_and_share_the_next(shared):
    with FileLock(shared.folder / "background/working.lock", 60):
        for _ in range(3):
            end_a_turn(shared)
        assert shared.pushed_size() < shared.size()
    shared.wait_for_jobs()
    assert shared.pushed_size() == shared.size()
    assert git(shared.remote, "rev-list", "--count", "--glob=refs/ledger") == b"2\n"


def test_a_push_that_fails_is_a_fault_until_a_later_turn_makes_up_for_it(shared):
    away = shared.remote.rename(shared.remote.with_name("away"))
    end_a_turn(shared)
    shared.wait_for_jobs()
    [(status, message)] = shared.doctor("sharing")
    assert status == "fault"
    assert "the last push failed" in message
    git(shared.path, "switch", "-qc", "tax")
    shared.commit()
    assert "The pushed ledger is behind by 1 entry" in shared.run("receipt").out
    away.rename(shared.remote)
    end_a_turn(shared)
    shared.wait_for_jobs()
    assert shared.doctor("sharing")[0][0] == "ok"


def test_a_push_that_a_commands_sandbox_stopped_is_made_by_the_next_hook(shared):
    shared.run("check", env={"GIT_ALLOW_PROTOCOL": "none"})
    wait_until(lambda: last_push(str(shared.folder)).error)
    checked = shared.size()
    shared.finish("ledger check")
    shared.wait_for_jobs()
    assert shared.pushed_size() > checked


def test_settings_that_were_put_in_the_outbox_are_not_obeyed(shared, tmp_path):
    git(tmp_path, "init", "-q", "--bare", "other.git")
    git(shared.folder / "outbox", "config", f"url.{tmp_path}/other.git.insteadOf", shared.remote)
    shared.request("ls")
    shared.run("push")
    assert shared.pushed_size() == shared.size()


def test_an_outbox_as_git_made_it_is_kept(shared):
    (kept := shared.folder / "outbox/kept").touch()
    shared.run("push")
    assert kept.exists()


def test_an_ended_session_gets_its_tokens_and_a_running_one_is_left_alone(dana):
    dana.run("setup")
    transcript("running")
    dana.hook("UserPromptSubmit", session_id="running", prompt="Go.")
    dana.hook("SessionEnd", transcript_path=str(transcript("s")))
    dana.wait_for_jobs()
    assert [entry["stream"] for entry in dana.log("--type", "session.usage")] == ["session/s"]


def test_a_session_that_ended_in_silence_is_imported_once_it_is_idle(dana):
    dana.run("setup")
    dana.hook("UserPromptSubmit", prompt="Go.")
    yesterday = time.time() - 24 * 3600
    os.utime(dana.folder / "background/imported", (yesterday, yesterday))
    for session in ("s", "of-another-project"):
        os.utime(transcript(session), (yesterday, yesterday))
    background.queue(str(dana.folder), background.IMPORT)
    background_jobs.work(str(dana.folder), is_for_hook=True)
    assert [entry["stream"] for entry in dana.log("--type", "session.usage")] == ["session/s"]


def test_doctor_tells_of_an_import_that_failed(dana):
    dana.run("setup")
    (dana.folder / "settings.toml").write_text("content = 3")
    dana.hook("SessionEnd", transcript_path=str(transcript("s")))
    dana.wait_for_jobs()
    assert "import in the background failed" in dana.doctor("sessions")[0][1]
