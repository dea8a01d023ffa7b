"""`ledger session`, and sessions in `log` and `replay`."""

from ledger.chain import Chain
from loop_ledger.projections.audit.streams import events_of
from tests.projections.session import scripts
from tests.queries.support import MARKUP, STEERING, record_session, record_steps, redact


def test_with_no_session_it_says_how_to_get_some(project):
    assert "ledger import --sessions" in project.run("session").out
    assert project.run("session", "--json").json == []


def test_the_list_gives_ids_that_are_enough(project):
    for name in ("019a2867-aaaa-1", "019a2867-bbbb-1", "c", "cc"):
        record_session(project, f"Task {name}", stream=f"session/{name}")
    project.run("run", "--skill", "greet", "--", "true")
    rows = project.run("session").out.splitlines()[1:5]
    assert [row.split()[0] for row in rows] == ["019a2867-aaaa", "019a2867-bbbb", "c", "cc"]
    for row in rows:
        told = project.run("session", row.split()[0], "--json").json
        assert row.endswith(told["prompts"][0]["text"])
    listed = project.run("session", "--json").json
    assert [(each["tool_calls"], each["problems"]) for each in listed] == [(3, 1)] * 4
    assert project.run("session", "session/cc", "--json").json["id"] == "cc"
    assert "019a2867-bbbb" in project.run("session", "019a", code=2).err
    assert "no session" in project.run("session", "zz", code=2).err


def test_a_session_is_told_in_order(project):
    seqs = record_session(project, "Fix the cart.")
    record_steps(project, scripts.prompt("Thanks."), scripts.shell("ls", agent_id="a1"))
    out = project.run("session", "s").out
    parts = ["> Fix the cart.", "cart.py", "pytest -q  [exit 1]", "< All tests pass.", "> Thanks."]
    parts += ["sub 1", "Files changed", "Checks", "1234abc", "contradicted", f"(#{seqs[4]}) failed"]
    places = [out.index(part) for part in parts]
    assert places == sorted(places)
    told = project.run("session", "s", "--json").json
    assert told["files"] == ["cart.py"] and told["input_tokens"] == 1200
    assert told["claims"][0]["evidence_seq"] == told["checks"][0]["seq"] == seqs[4]
    assert [call["outcome"] for call in told["tool_calls"]] == ["ok", "failed", "ok", "ok"]


def test_recorded_text_stays_text_and_json_has_all_of_it(project):
    text = MARKUP + STEERING + "long " * 200 + "end"
    record_steps(project, scripts.prompt(text), scripts.shell(f"echo {STEERING}"))
    for words in (["session"], ["session", "s"], ["log"]):
        assert project.run(*words).out.replace("\n", "").isprintable()
    assert project.run("session", "s", "--json").json["prompts"][0]["text"] == text


def test_redacted_text_is_not_told_even_from_a_copy_that_has_it(project):
    redact(
        project,
        record_steps(project, scripts.prompt("hunter2"), scripts.shell("ls"))[0],
        erase=False,
    )
    told = project.run("session", "s").out
    assert "hunter2" not in told + project.run("session").out and "were erased" in told


def test_a_broken_chain_tells_nothing(project):
    project.edit_entry(record_session(project)[0], b"Fix", b"Fax")
    assert project.run("session", code=3).out == ""


def test_the_log_shows_commands_and_words(project):
    record_session(project, "Fix\nit.")
    old = {"tool": "Bash", "input": {"command": "make"}, "reason": "Exit code 2\nboom"}
    record_steps(project, [scripts.step("tool.failed", **old)])
    project.run("run", "--skill", "greet", "--", "echo", "a b")
    said = [line.split("  ")[-1] for line in project.run("log").out.splitlines()]
    assert {"Fix it.", "Edit: /shop/cart.py", "[exit 1] Bash: pytest -q"} < set(said)
    assert said[-2:] == ["[exit 2] Bash: make", "greet: echo 'a b'"]


def test_a_replay_holds_no_events_data(project):
    bulky = scripts.shell("cat big.py", 0, "x" * 4000) + scripts.reply("y" * 4000)
    record_steps(project, bulky, scripts.imported(bulky))
    with Chain() as chain:
        events = events_of(chain.reader.stream("session/s"))
    assert len(events) == 6 and max(len(repr(event)) for event in events) < 1200


def test_replay_grows_with_neither_calls_nor_sessions(project):
    record_steps(project, scripts.shell("ls"))
    few = project.replay()["sessions"]
    record_steps(project, *(scripts.shell("ls") for _ in range(8)))
    assert project.replay()["sessions"] == [few[0] | {"tool_calls": 9}]
    for number in range(30):
        record_steps(project, scripts.prompt(), stream=f"session/{number}")
    out = project.run("replay").out
    assert "Sessions (31)" in out and out.count("session/") == 5
