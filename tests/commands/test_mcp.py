import asyncio
import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager
from importlib.util import find_spec

import pytest

from ledger.chain import Chain
from loop_ledger.commands.admin.keys import add_key
from loop_ledger.commands.workflows.review.catalog import STEPS
from tests.commands.api.test_skill import TOKEN
from tests.commands.record.server.support import recorded, serving
from tests.support import LEDGER, needs

pytestmark = needs("The MCP SDK", find_spec("mcp"))

NOTE = {"type": "note", "stream": "s"}


@asynccontextmanager
async def connected(project, name, **options):
    from mcp import Client, StdioServerParameters

    server = StdioServerParameters(
        command=LEDGER, args=["mcp", "--as", name], cwd=project.path, env=dict(os.environ)
    )
    async with Client(server, read_timeout_seconds=120, **options) as client:
        yield client


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert json.loads(result.content[0].text) == result.structured_content
    assert not result.is_error, result.structured_content
    return result.structured_content


async def refusal(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    return result.structured_content["error"]["code"]


@pytest.fixture
def checkout(project, monkeypatch):
    """The project as a git checkout, on a branch that is pushed."""
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    script = """
        git init -q --bare ../shop.git && git init -q -b main && git remote add origin ../shop.git
        git config user.name A && git config user.email a@example.com
        echo 1 >cart.py && git add cart.py && git commit -qm Start && git push -q origin HEAD
        git switch -qc work && echo 2 >>cart.py && git commit -qam Work && git push -q origin HEAD
    """
    subprocess.run(["sh", "-ec", script], check=True)
    return project


def test_it_lists_every_tool_and_none_takes_a_signer(project):
    async def scenario():
        async with connected(project, "alice", mode="legacy") as client:
            return (await client.list_tools()).tools

    tools = {tool.name: tool for tool in asyncio.run(scenario())}
    readers = {"review_status", "review_check", "receipt", "replay", "sql", "guide", "schema"}
    readers.add("search")
    steps = {f"review_{name}" for name in STEPS}
    assert tools.keys() == {"emit", "act", "gate", "verdict"} | readers | steps
    for tool in tools.values():
        assert tool.description and tool.input_schema["additionalProperties"] is False
        assert "$ref" not in json.dumps(tool.input_schema)
        assert not {"as", "actor"} & tool.input_schema["properties"].keys()
    read_only = {name for name, tool in tools.items() if tool.annotations.read_only_hint}
    assert read_only == readers


def test_it_records_as_its_name_and_answers_as_the_commands_do(project, monkeypatch):
    monkeypatch.setenv("LEDGER_AS", "owner")
    (project.path / "log.txt").write_text("log")
    gate = {"skill": "self-review-impl-security", "okr_id": "O", "tier": "supervised", "round": 1}
    waiver = {"type": "problem.waived", "stream": "s", "data": {"rule": "r", "reason": "r"}}
    query = "SELECT actor FROM events WHERE stream = $s"

    async def scenario():
        async with connected(project, "alice") as client:
            first = await call(client, "emit", **NOTE, data={"é": 1}, id="1", attach=["log.txt"])
            with serving(project):
                again = await call(
                    client, "emit", **NOTE, data={"é": 1}, id="1", attach=["log.txt"]
                )
                assert await refusal(client, "emit", **waiver) == "role-not-allowed"
            assert again == first | {"duplicate": True}
            assert (
                "skill.call" in (await call(client, "emit", type="skill", stream="s"))["notes"][0]
            )
            assert await refusal(client, "emit", **NOTE, actor="owner") == "bad-input"
            assert await refusal(client, "emit", type="key.granted", stream="ledger") == "bad-input"
            assert await refusal(client, "emit", **NOTE, attach=["a\0"]) == "bad-input"
            assert await refusal(client, "review_lgtm", pr=7, findings="a\0") == "bad-input"
            assert await refusal(client, "replay", until=-1) == "bad-input"
            assert await refusal(client, "redact") == "bad-input"
            assert (await call(client, "gate", **gate, run_id="IMPL-1"))["shouldProceed"] is True
            rows = await call(client, "sql", query=query, parameters={"s": "s"}, max_rows=1)
            assert rows == {"rows": [{"actor": "alice"}], "more": True}
            earlier = await call(client, "sql", query="FROM events", until=2)
            assert len(earlier["rows"]) == 2
            assert "skill_calls" in (await call(client, "sql"))["schema"]
            assert await refusal(client, "sql", query="DELETE FROM events") == "not-a-query"
            assert await refusal(client, "sql", query="FROM read_text('log.txt')") == "bad-sql"
            assert (await call(client, "replay", until=first["seq"]))["gates"] == []
            assert (await call(client, "replay", until=str(first["seq"])))["gates"] == []
            return await call(client, "replay")

    assert asyncio.run(scenario()) == project.replay()
    assert [event.actor for event in recorded(project)] == ["alice", "alice", "runtime"]


def test_two_agents_take_a_review_to_approval_and_decide_a_cycle(checkout):
    (artifacts := checkout.path / ".archeflow" / "artifacts" / "login").mkdir(parents=True)
    (artifacts / "check-guardian.md").write_text("### Verdict: APPROVED\n")

    async def scenario():
        async with connected(checkout, "alice") as alice, connected(checkout, "bob") as bob:
            await call(alice, "review_request", pr=7, to="bob")
            assert (await refusal(alice, "review_lgtm", pr=7)).startswith("loop.")
            [loop] = (await call(bob, "review_status"))["loops"]
            assert loop["owed_by"] == "reviewer"
            approved = await call(bob, "review_lgtm", pr=7, ran=["make test"])
            assert approved["loop"]["state"] == "approved"
            assert await refusal(alice, "review_authorize", pr=7, merge=True) == "role-not-allowed"
            return await call(alice, "review_status"), await call(alice, "act", run="login")

    status, decided = asyncio.run(scenario())
    assert status == checkout.run("review", "status", "--json").json
    assert decided["decision"] == "merge"
    signers = {(event.actor, "imported_from" in event.data) for event in recorded(checkout)}
    assert signers == {("alice", False), ("bob", False), ("importer", True)}


def test_a_review_comes_inline_and_masked_and_the_gate_answers_as_its_command_does(checkout):
    finding = {"severity": "P1", "recommendation": f"Remove {TOKEN}"}

    async def scenario():
        async with connected(checkout, "bob") as bob:
            checkout.run("review", "request", "--pr", 7, "--to", "bob", "--as", "alice")
            assert await refusal(bob, "review_feedback", pr=7, findings="-") == "bad-input"
            await call(bob, "review_feedback", pr=7, findings=[finding])
            assert not (await call(bob, "review_check", pr=7))["ok"]
            checkout.run("review", "request", "--pr", 8, "--to", "bob", "--as", "alice")
            given = await call(bob, "verdict", pr=8, review=f"Verdict: approved\n\nSaw {TOKEN}")
            assert given["verdict"] == "APPROVED"
            return await call(bob, "review_check", pr=8), await call(bob, "receipt", pr=8)

    check, receipt = asyncio.run(scenario())
    asked = checkout.run("review", "check", "--pr", 8, "--head", "HEAD", "--json", code=None)
    assert (check["ok"], check["reasons"]) == (asked.json["ok"], asked.json["reasons"])
    assert receipt == checkout.run("receipt", "--pr", 8, "--json", code=None).json
    assert not any(TOKEN.encode() in file.read_bytes() for file in checkout.folder.glob("*.db*"))


def test_it_offers_search_the_guide_and_the_schemas(project):
    project.emit("session.prompt", "session/s", "runtime", {"host": "codex", "text": "A discount"})
    found = project.run("search", "discount", "--json").json
    assert len(found["hits"]) == 1
    guide = project.run("guide").out
    schema = project.run("schema", "skill.call").json

    async def scenario():
        async with connected(project, "alice") as client:
            assert (await call(client, "guide"))["text"] == guide
            assert await call(client, "schema", name="skill.call") == schema
            assert await call(client, "search", text="DISCOUNT") == found
            assert "verdict" in (await call(client, "schema"))["names"]
            assert await refusal(client, "schema", name="skill.cal") == "bad-input"
            uris = {each.name: each.uri for each in (await client.list_resources()).resources}
            read = [await client.read_resource(uris[n]) for n in ("guide", "schema skill.call")]
            return [result.contents[0].text for result in read]

    texts = asyncio.run(scenario())
    assert (texts[0], json.loads(texts[1])) == (guide, schema)


def test_an_agents_call_cannot_sign_a_humans_decision(project):
    waiver = {"type": "problem.waived", "stream": "s", "data": {"rule": "r", "reason": "r"}}
    asked = {"host": "claude-code", "tool": "mcp__ledger__emit", "call_id": "c", "input": waiver}
    project.emit("session.tool.requested", "session/s", "runtime", asked)

    async def scenario():
        async with connected(project, "hana") as client:
            return await refusal(client, "emit", **waiver)

    assert asyncio.run(scenario()) == "trust.human-key-in-session"


def test_it_does_not_start_without_a_usable_name_or_the_extra(project, monkeypatch):
    (project.path / "phrase").write_text("open sesame\n")
    monkeypatch.setenv("LEDGER_PASSPHRASE_FILE", str(project.path / "phrase"))
    with Chain() as chain:
        add_key(chain, "lena", "human", owner="owner", public_key=None, locked=True)
    assert "--as NAME" in project.run("mcp", code=2).err
    assert "no key is granted" in project.run("mcp", "--as", "carol", code=2).err
    assert "passphrase" in project.run("mcp", "--as", "lena", code=1).err
    hidden = (
        "import sys; sys.modules['mcp'] = None; import loop_ledger.commands.main as m; m.main()"
    )
    done = subprocess.run([sys.executable, "-c", hidden, "mcp", "--as", "bob"], capture_output=True)
    assert done.returncode == 2 and b"[mcp]" in done.stderr
