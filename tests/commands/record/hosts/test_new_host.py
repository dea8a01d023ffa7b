"""A further host is one module, and one name in the list."""

import json
import re
import sys

import pytest

from loop_ledger.commands.record import hosts
from loop_ledger.commands.record.client import new_token
from loop_ledger.commands.record.hooks import diagnosis, installation
from loop_ledger.commands.record.hooks.payloads import HookCall
from loop_ledger.commands.record.hooks.unserved import handle
from loop_ledger.commands.sources import transcripts
from loop_ledger.commands.sources.detection import import_sessions
from tests.commands.record.hooks.guard.support import adopt
from tests.commands.record.hosts.homes import recorded, write
from tests.support import ROOT

MODULE = """
from ledger.vocabulary import session
from loop_ledger.commands.record.hosts.host import Host, json_line
from loop_ledger.commands.record.hosts.transcripts import TranscriptReader
from loop_ledger.projections.host_formats import exited


class Fifth(Host):
    name = "fifth"
    title = "Fifth"
    home = ".fifth"
    home_variable = "FIFTH_HOME"
    user_file = "hooks.json"
    project_file = ".fifth/hooks.json"
    events = {"willRun": session.ToolRequested, "didRun": session.ToolFinished}
    next_step = "Restart it."
    agent_variable = "FIFTH"
    transcript_folders = ("logs",)

    def read_call(self, tool, given):
        return {"kind": "shell", "command": given["line"], "paths": None}

    def read_result(self, tool, output, error):
        return exited(output["status"])

    def denial(self, reason):
        return json_line({"veto": reason})


class FifthReader(TranscriptReader):
    @staticmethod
    def recognize(record, transcript):
        if "chat" in record:
            transcript.session = record["chat"]
            transcript.cwd = record["in"]
        return "chat" in record

    def read(self, record):
        self.add_prompt(self.key_for(None), record["said"])


HOST = Fifth()
READER = FifthReader
"""


@pytest.fixture
def fifth(tmp_path, monkeypatch):
    (tmp_path / "fifth.py").write_text(MODULE)
    monkeypatch.setattr(hosts, "__path__", [*hosts.__path__, str(tmp_path)])
    names = (*hosts.HOST_NAMES, "fifth")
    for module in (hosts, installation, transcripts):
        monkeypatch.setattr(module, "HOST_NAMES", names)
    yield hosts.host_named("fifth")
    del sys.modules[f"{hosts.__name__}.fifth"]


def test_it_is_installed_checked_recorded_guarded_and_imported(project, fifth):
    def hook(event, line, **fields):
        payload = {"session_id": "c", "tool_name": "sh", "tool_input": {"line": line}} | fields
        call = HookCall("fifth", event, new_token())
        raw = json.dumps(payload).encode()
        return handle(raw, call, str(project.folder), None, serves=False, guards=True)

    root = str(adopt(project).path)
    command = installation.hook_command(fifth, program=None, serve=False)
    installation.add_hooks(fifth, fifth.settings_path(root), command).save()
    assert [status for status, _ in diagnosis.check_hooks(fifth, root, None)] == ["ok"]

    assert hook("willRun", "make") == hook("didRun", "make", tool_response={"status": 2}) == b""
    assert "no-force-push" in json.loads(hook("willRun", "git push -f"))["veto"]
    failures = [(e["command"], e["outcome"]) for e in recorded("session.tool.failed")]
    assert failures == [("make", "failed"), ("git push -f", "denied")]

    write(".fifth/logs/1.jsonl", {"chat": "d", "in": root, "said": "Hello."})
    assert import_sessions().added == 1
    assert [(e["host"], e["stream"]) for e in recorded("session.prompt")] == [
        ("fifth", "session/d")
    ]


def test_no_other_code_tells_hosts_apart_by_name():
    name = re.compile("|".join(f"[\"']{name}[\"']" for name in hosts.HOST_NAMES))
    files = [
        path.relative_to(ROOT).as_posix()
        for layer in ("commands", "queries", "projections", "ledger")
        for path in (ROOT / layer).rglob("*.py")
        if name.search(path.read_text())
    ]
    elsewhere = [file for file in files if not file.startswith("commands/record/hosts/")]
    assert elsewhere == ["projections/host_formats.py"]
