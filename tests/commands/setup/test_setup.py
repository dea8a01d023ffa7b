import json
import os
import tomllib
from pathlib import Path

import pytest

from tests.commands.record.hosts.homes import write
from tests.commands.record.hosts.test_transcripts import claude
from tests.commands.sharing.laptops import git

pytestmark = pytest.mark.slow

RULE = '[[rule]]\nid = "no-ls"\nseverity = "violation"\nmessage = "No."\nnever_run = ["ls"]\n'


def past_session(name, *commands):
    about = {"sessionId": name, "cwd": os.getcwd()}
    records = [claude("user", "Ship it.", **about)]
    for number, command in enumerate(commands):
        use = {
            "type": "tool_use",
            "id": f"t{number}",
            "name": "Bash",
            "input": {"command": command},
        }
        result = {"type": "tool_result", "tool_use_id": f"t{number}", "content": ""}
        records += [claude("assistant", [use], **about), claude("user", [result], **about)]
    return write(f".claude/projects/shop/{name}.jsonl", *records)


def files_of(person):
    """All that `setup` could change, but for the ledger's own folder and the keys."""
    paths = [*person.path.rglob("*"), *person.home.rglob("*")]
    others = [path for path in paths if path.is_file() and "ledger" not in path.parent.parts]
    return {path: path.read_bytes() for path in others}


def test_one_command_records_the_past_and_guards_the_future(dana):
    past_session("old", "git push --force origin work")
    said = dana.run("setup").out
    assert "1 team.no-force-push" in said
    assert "Commit   ledger.toml" in said
    assert git(dana.path, "status", "--porcelain") == b"?? ledger.toml\n"
    assert git(dana.remote, "for-each-ref", "refs/ledger") == b""
    [check] = tomllib.loads(Path("ledger.toml").read_text())["check"]
    assert check == {"name": "tests", "kind": "tests", "run": "make test"}
    assert dana.replay(code=0)["problems"] == []  # The rules came after that session.
    assert "deny" in dana.request("git push --force")
    assert not (dana.home / ".codex").exists()
    dana.run("doctor")


def test_the_hooks_are_the_users_own_and_find_the_ledger_from_a_worktree(dana, tmp_path):
    dana.run("setup")
    settings = json.loads((dana.home / ".claude/settings.json").read_text())
    assert "hook claude-code --guard" in settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
    git(dana.path, "worktree", "add", "-q", tmp_path / "tree")
    (tmp_path / "tree/api").mkdir()
    assert "deny" in dana.request("git push --force", cwd=tmp_path / "tree/api")
    assert dana.request("git push --force", cwd=tmp_path / "project") == ""


@pytest.mark.parametrize("flags", [(), ("--share",)])
def test_a_second_run_changes_nothing(dana, flags):
    past_session("old", "ls")
    dana.run("setup", "--host", "codex", "--host", "claude-code", *flags)
    before = (files_of(dana), dana.size(), git(dana.remote, "for-each-ref"))
    assert "changed" not in dana.run("setup", *flags).out
    assert (files_of(dana), dana.size(), git(dana.remote, "for-each-ref")) == before


@pytest.mark.parametrize("is_adopted", [False, True])
def test_a_ledger_in_the_working_tree_moves_with_all_that_setup_adds(dana, is_adopted):
    in_tree = {"LEDGER_DIR": str(dana.path / ".ledger")}
    dana.run("init", env=in_tree)
    if is_adopted:  # Then setup has nothing to write to the chain.
        Path("ledger.toml").write_text(RULE)
        dana.run("rules", "adopt", "ledger.toml", "--as", "owner", env=in_tree)
    assert str(dana.path / ".git/ledger") in dana.run("setup", "--share").out
    assert not (dana.path / ".ledger").exists()
    dana.hook("Stop", last_assistant_message="Done.")
    dana.wait_for_jobs()
    assert dana.pushed_size() == dana.size()


def test_a_dry_run_changes_nothing(dana):
    past_session("old", "ls")
    before = files_of(dana)
    said = dana.run("setup", "--share", "--dry-run").out
    assert "would import 1 transcript" in said
    assert "tests: make test" in said
    assert files_of(dana) == before
    assert not (dana.path / ".git/ledger").exists()
    assert git(dana.remote, "for-each-ref", "refs/ledger") == b""


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda dana: (dana.home / ".claude/settings.json").write_text("{"), "not valid JSON"),
        (lambda dana: Path("ledger.toml").write_text("[[rule]"), "not valid TOML"),
        (lambda dana: Path("ledger.toml").write_text("[ledgers]\nbo = 'x'"), "root key of bo"),
        (lambda dana: git(dana.path, "remote", "remove", "origin"), "no git remote"),
    ],
)
def test_bad_input_stops_it_before_any_change(dana, fault, cause):
    fault(dana)
    before = files_of(dana)
    assert cause in dana.run("setup", "--share", code=2).err
    assert files_of(dana) == before
    assert not (dana.path / ".git/ledger").exists()


@pytest.mark.parametrize(
    ("to_main", "to_others", "is_denied"), [(3, 2, False), (2, 0, True), (3, 20, True)]
)
def test_only_a_habit_of_pushing_to_main_makes_that_a_remark(dana, to_main, to_others, is_denied):
    past_session("old", *["git push origin main"] * to_main, *["git push origin tax"] * to_others)
    assert ("the habit here" in dana.run("setup").out) != is_denied
    assert ("deny" in dana.request("git push origin main")) == is_denied
    assert "deny" in dana.request("git push --force origin tax")


def test_a_teammate_joins_by_the_default_branch_and_hears_of_a_newer_file(dana, clone):
    dana.run("setup", "--share")
    dana.commit(push=True)
    erin = clone("erin")
    git(erin.path, "switch", "-qc", "work")
    Path("ledger.toml").write_text("rule = []\n")
    assert "differs from that of main" in erin.run("setup").err
    assert "deny" in erin.request("git push --force")
    git(erin.path, "restore", "ledger.toml")
    erin.run("setup", "--share")
    assert git(erin.path, "status", "--porcelain") == b" M ledger.toml\n"
    assert list(tomllib.loads(Path("ledger.toml").read_text())["ledgers"]) == ["dana", "erin"]
    erin.run("replay", "--remote", "origin", "--team", "ledger.toml")
    assert erin.doctor("rules")[0][0] == "ok"

    rules = dana.enter().path / "ledger.toml"
    rules.write_text(rules.read_text() + RULE)
    dana.commit(push=True)
    git(erin.enter().path, "fetch", "-q")
    assert "newer" in erin.doctor("rules")[0][1]
    erin.run("setup")
    assert "deny" in erin.request("ls")


def test_an_agent_gets_all_but_the_adoption_and_a_person_finishes(dana):
    dana.run("init")
    dana.request("ledger setup")
    refused = dana.run("setup", env={"CLAUDE_CODE_SESSION_ID": "s"}, code=1)
    assert "Ask a person to run `ledger setup`" in refused.err
    assert "did NOT adopt" in refused.out
    assert (dana.home / ".claude/settings.json").exists()
    assert dana.log("--type", "rules.adopted") == []
    dana.finish("ledger setup")
    assert "adopted ledger.toml" in dana.run("setup").out


def test_rules_that_were_adopted_before_stay_and_judge_no_older_session(dana):
    os.utime(past_session("old", "ls"), (1, 1))
    dana.run("init")
    dana.run("rules", "adopt", "-", "--as", "owner", stdin=RULE)
    assert "left out 1 session" in dana.run("setup").err
    written = tomllib.loads(Path("ledger.toml").read_text())
    assert [rule["id"] for rule in written["rule"]] == ["no-ls"]
    assert written["check"]
    dana.replay(code=0)


@pytest.mark.parametrize("is_committed", [False, True])
def test_a_projects_own_hooks_make_way_unless_they_are_the_teams(dana, is_committed):
    dana.run("hook", "install", "claude-code")
    if is_committed:
        dana.commit()
    dana.run("setup")
    assert Path(".claude/settings.json").exists() == is_committed
    dana.run("doctor")
    for _ in range(2):
        dana.hook("UserPromptSubmit", prompt="Go on.", prompt_id="p")
    assert len(dana.log("--type", "session.prompt")) == 1


def test_hooks_that_name_one_ledger_are_not_put_in_every_project(dana, tmp_path):
    dana.run("setup", env={"LEDGER_DIR": tmp_path / "elsewhere"})
    assert "LEDGER_DIR" in Path(".claude/settings.json").read_text()
    assert not (dana.home / ".claude/settings.json").exists()


def test_what_it_installs_can_be_removed(dana):
    (dana.home / ".claude/settings.json").write_text('{\n  "model": "large"\n}\n')
    before = files_of(dana)
    dana.run("setup", "--share", *(f"--host={name}" for name in ("claude-code", "codex", "gemini")))
    dana.run("setup", "--remove")
    left = {path.name for path, content in files_of(dana).items() if before.get(path) != content}
    assert left == {"ledger.toml", "ledger.yml"}
    assert dana.doctor("sharing") == []


def test_a_users_hook_keeps_an_event_only_for_a_ledger_that_has_gone(dana):
    def waiting_after_a_prompt():
        payload = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "Go."}
        dana.run("hook", "claude-code", "--everywhere", stdin=json.dumps(payload))
        return [path for path in dana.home.rglob("*.json") if "unrecorded" in path.parts]

    assert waiting_after_a_prompt() == []
    dana.run("setup")
    dana.folder.rename(dana.path / ".git/away")
    assert len(waiting_after_a_prompt()) == 1


def test_a_home_folder_is_no_project(dana):
    assert "every project below" in dana.run("setup", cwd=dana.home, code=2).err
    assert not (dana.home / ".ledger").exists()


def test_an_edit_before_the_first_commit_is_noticed_and_adopted(dana):
    dana.run("setup")
    Path("ledger.toml").write_text(RULE)
    assert dana.doctor("rules")[0][0] == "note"
    assert "Dropped" in dana.run("setup").out
    assert dana.doctor("rules")[0][0] == "ok"


def test_it_works_outside_git(clone, empty):
    assert "no host was found" in empty.run("setup").out
    assert (empty.path / ".ledger").is_dir()
