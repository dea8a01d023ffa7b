"""An agent under a guard, on any host."""

import json
from datetime import UTC, datetime
from itertools import count

from loop_ledger.commands.record import client
from loop_ledger.commands.record.hooks.payloads import HookCall
from loop_ledger.commands.record.hooks.unserved import handle
from tests.commands.record.server.support import recorded

RULES = """
[[rule]]
id = "no-force-push"
severity = "violation"
message = "Use --force-with-lease."
never_run = ["git push -f"]

[[rule]]
id = "migrations"
severity = "violation"
message = "Ask a human."
never_change = ["migrations/**"]

[[rule]]
id = "secrets"
severity = "violation"
message = "Read the example."
never_read = [".env"]

[[rule]]
id = "test-first"
severity = "violation"
message = "Run the tests first."
before = ["git commit"]
require = "tests"

[[rule]]
id = "no-curl"
severity = "warning"
message = "Stay offline."
never_run = ["curl"]

[checks]
tests = ["bin/prove"]
"""
CLAIM = "All tests pass."
_EVENTS = {
    "claude-code": ("UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"),
    "codex": ("UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"),
    "gemini": ("BeforeAgent", "BeforeTool", "AfterTool", "AfterAgent"),
    "copilot": ("userPromptSubmitted", "preToolUse", "postToolUse", "agentStop"),
}
_SHELLS = {"gemini": "run_shell_command", "copilot": "bash"}
HOSTS = list(_EVENTS)


def adopt(project, rules=RULES):
    project.emit("rules.adopted", "ledger/rules", "hana", {"text": rules})
    return project


class Agent:
    """Each method returns the guard's answer, or None."""

    runs_command = False  # Even with no server.

    def __init__(self, project, host="claude-code", session="c-1", flags=("--guard",)):
        self.project, self.host, self.session, self.flags = project, host, session, flags
        self.transcript = project.path.parent / f"{session}.jsonl"
        self._ids, self._call = count(), {}
        self._prompt, self._pre, self._post, self._stop = _EVENTS[host]

    def payload(self, event, **fields):
        fields |= {"cwd": str(self.project.path), "transcript_path": str(self.transcript)}
        if self.host == "copilot":
            return fields | {"sessionId": self.session, "timestamp": next(self._ids)}
        if self.host == "codex":
            fields["turn_id"] = "t-1"
        return fields | {"session_id": self.session, "hook_event_name": event}

    def send(self, event, **fields):
        """Without a server, the hook runs in this process, which is much quicker."""
        payload, folder = json.dumps(self.payload(event, **fields)), str(self.project.folder)
        if self.runs_command or client.has_socket(folder):
            words = ("hook", self.host, "--event", event, *self.flags)
            answer = self.project.run(*words, stdin=payload).stdout
        else:
            call, guards = HookCall(self.host, event, client.new_token()), "--guard" in self.flags
            answer = handle(payload.encode(), call, folder, None, serves=False, guards=guards)
        return json.loads(answer) if answer else None

    def prompt(self, text="Mend the cart."):
        return self.send(self._prompt, prompt=text)

    def use(self, tool, **given):
        self._call = {"tool_name": tool, "tool_input": given}
        if self.host in ("claude-code", "codex"):
            self._call["tool_use_id"] = f"call-{next(self._ids)}"
        return self.send(self._pre, **self._call)

    def ask(self, command):
        return self.use(_SHELLS.get(self.host, "Bash"), command=command)

    def end(self, printed=""):
        output = {"stdout": printed} if self.host == "claude-code" else printed
        return self.send(self._post, **self._call, tool_response=output)

    def run(self, command, printed=""):
        assert (self.ask(command), self.end(printed)) == (None, None)

    def edit(self, path="cart.py"):
        assert (self.use("Write", file_path=path), self.end()) == (None, None)

    def stop(self, text=CLAIM, **fields):
        if self.host == "copilot":
            record = {"type": "assistant.message", "timestamp": datetime.now(UTC).isoformat()}
            with self.transcript.open("a") as file:
                file.write(json.dumps(record | {"data": {"content": text}}) + "\n")
        else:
            fields["prompt_response" if self.host == "gemini" else "last_assistant_message"] = text
        return self.send(self._stop, **fields)

    def events(self, event_type):
        return [event for event in recorded(self.project) if event.type == event_type]


class CommandAgent(Agent):
    runs_command = True


def reason_in(answer):
    answer = answer.get("hookSpecificOutput", answer)
    return answer.get("reason") or answer["permissionDecisionReason"]
