"""What is asked of a host. The defaults are the conventions that most hosts share."""

import json
import os
import re

import msgspec

from ledger.vocabulary import session
from ledger.vocabulary.base import Payload
from ledger.vocabulary.common import SkillCall
from loop_ledger.commands.record.hosts.config_files import FileChange
from loop_ledger.commands.record.hosts.messages import Fields, HookMessage, Memory
from loop_ledger.commands.record.observations import Observation
from loop_ledger.projections import host_formats
from loop_ledger.projections.host_formats import TaskEnding, ToolResult

KindAndData = tuple[type[Payload], Fields]

GUARD_FLAG = "--guard"
TIMEOUT_SECONDS = 10

# Payloads with these event names, in any case, are understood from every host.
USUAL_EVENTS: dict[str, type[Payload]] = {
    "SessionStart": session.SessionStarted,
    "UserPromptSubmit": session.Prompt,
    "PreToolUse": session.ToolRequested,
    "PostToolUse": session.ToolFinished,
    "PostToolUseFailure": session.ToolFailed,
    "PermissionDenied": session.ToolFailed,
    "UserPromptExpansion": SkillCall,
    "SubagentStart": session.SubagentStarted,
    "SubagentStop": session.SubagentStopped,
    "Stop": session.Reply,
    "SessionEnd": session.SessionEnded,
}
_TYPED_COMMAND = r"\s*[/$]([a-z][a-z0-9:_-]{0,99})(?:\s|\Z)"


class InstalledHook(msgspec.Struct):
    """One of our hooks in a host's settings."""

    event: str
    path: list[str | int]  # The keys that lead to it.
    handler: Fields
    command: str

    @property
    def guards(self) -> bool:
        return GUARD_FLAG in self.command.split()


class Host:
    name: str
    title: str
    program: str  # The command that starts it.

    # Its files.
    home: str  # Its folder in the user's home,
    home_variable: str  # unless this variable names another.
    user_file: str  # The user's hooks, in that folder.
    project_file: str
    local_file: str | None = None  # A project's uncommitted settings, which override the others.

    # Its hooks.
    events: dict[str, type[Payload]]  # Those that are installed, and the event that each records.
    groups_handlers = True  # An event lists groups, and each group lists handlers.
    required_settings: Fields = {}  # A file of hooks is not valid without these.
    denies_on_failure = False  # Even "command not found" would stop a tool call.
    runs_both = False  # The same command in the user's and the project's settings runs twice.
    only_from_top = False  # Started in a subfolder, it ignores the project's settings.
    shows_hook_errors = False  # A hook's standard error appears in the conversation.
    always_sandboxed = False  # No command can write the ledger unless its folder is opened.
    next_step: str  # What to do after installing.

    # Its conversations.
    agent_variable: str  # It sets this in the environment of the agent's commands.
    skill_tools: tuple[str, ...] = ("Skill", "skill")
    subagent_tool: str | None = None  # Stands for a subagent, if the host has no events for one.
    names_only_parent = False  # A subagent's payload names its parent, and not the conversation.

    # Its transcripts.
    transcript_folders: tuple[str, ...] = ()  # In the user's folder.
    transcript_prefix: str | None = None  # A file whose name starts so should be one.

    def user_folder(self) -> str:
        return os.path.expanduser(os.environ.get(self.home_variable) or f"~/{self.home}")

    def settings_path(self, project: str | None) -> str:
        """The file with the project's hooks, or for None with the user's."""
        if project is None:
            return os.path.join(self.user_folder(), self.user_file)
        return os.path.join(project, self.project_file)

    # Installing hooks

    def handler(self, event: str, command: str) -> Fields:
        """The entry in the settings that runs `command` on that event."""
        return {"type": "command", "command": self.harmless(command), "timeout": TIMEOUT_SECONDS}

    def harmless(self, command: str) -> str:
        """Make sure that a command which fails does not stop the agent."""
        if self.denies_on_failure:
            return f"{command} || true"
        if GUARD_FLAG in command.split():  # Exit 2 would deny. The host shows a 1, and goes on.
            return f"{command} || exit 1"
        return command

    def hooks_switch(self, settings: Fields) -> tuple[str, bool] | None:
        """The name of the setting that turns all hooks off, and whether it does. None if unset."""
        if "disableAllHooks" in settings:
            return "disableAllHooks", settings["disableAllHooks"] is True
        return None

    def lack_of_trust(self, path: str, hooks: list[InstalledHook], project: str) -> str | None:
        """Say why the host skips the hooks in `path` in silence, and how to mend that."""
        return None

    def writable_folders(self, project: str | None) -> list[str]:
        """The folders that its sandbox is told to open, in that project or in any."""
        return []

    def open_sandbox(self, project: str, folder: str, hooks: FileChange) -> list[FileChange]:
        """The changes, to follow that of the hooks, which let its sandbox write in `folder`."""
        return []

    def close_sandbox(
        self, project: str, folders: list[str], hooks: FileChange
    ) -> list[FileChange]:
        """The changes, to follow that of the hooks, which undo `open_sandbox`."""
        return []

    # Answering for the guard: with JSON and exit code 0, since a program that fails can exit 2 too

    def denial(self, reason: str) -> bytes:
        decision = {
            "hookEventName": "PreToolUse",
            "permissionDecision": "deny",
            "permissionDecisionReason": reason,
        }
        return json_line({"hookSpecificOutput": decision})

    def refusal_to_stop(self, reason: str) -> bytes:
        return json_line({"decision": "block", "reason": reason})

    # Reading a payload or a record by itself

    def event_kind(self, event: str | None) -> type[Payload]:
        for name, kind in (*self.events.items(), *USUAL_EVENTS.items()):
            if event and name.lower() == event.lower():
                return kind
        return session.Other

    def sender_of(self, message: HookMessage) -> str:
        """The name of the host that sent a payload. One host may run another's hooks."""
        return self.name

    def is_subagent_tool(self, tool: str | None) -> bool:
        return tool is not None and tool == self.subagent_tool

    def read_call(self, tool: str | None, given: object) -> Fields:
        """The `kind`, `command` and `paths` of a call."""
        call = host_formats.read_call(tool, given)
        return {"kind": call.kind, "command": call.command, "paths": call.paths or None}

    def read_result(self, tool: str | None, output: object, error: str | None) -> ToolResult:
        return host_formats.read_result(self.name, tool, output, error)

    def read_poll(self, tool: str | None, given: object, output: object) -> TaskEnding | None:
        """Read a call that asked after a background command, if it was told of the end."""
        return None

    def prompt_event(self, data: Fields) -> KindAndData:
        """The event for a text that the model got as a prompt."""
        text = data["text"]
        if ending := host_formats.ending_in_notice(text):
            return session.TaskEnded, ending_fields(ending) | data
        if host_formats.is_notice(text, data["agent_id"]):
            return session.Notice, data
        typed = re.match(_TYPED_COMMAND, text or "")
        if typed and self.name not in host_formats.REPORTS_TYPED_COMMANDS:
            return SkillCall, data | {"skill": typed[1], "typed": True}
        return session.Prompt, data

    def result_event(self, data: Fields, result: ToolResult) -> KindAndData:
        """The event for a call that ended so."""
        data = data | {
            "outcome": result.outcome,
            "exit_code": result.exit_code,
            "background": result.background or None,
            "task_id": result.task_id,
            "output_tail": result.printed or None,  # Cleaning drops it if `output` is kept whole.
        }
        has_failed = result.outcome in ("failed", "denied")
        if has_failed and not data.get("reason"):
            data["reason"] = f"exit code {result.exit_code}" if result.exit_code else result.outcome
        skill = argument(data.get("input"), "skill", "name", "skill_name")
        if skill and data["tool"] in self.skill_tools:
            return SkillCall, data | {"skill": skill, "ok": not has_failed}
        if has_failed:
            return session.ToolFailed, data
        if self.is_subagent_tool(data["tool"]):
            agent_type = argument(data.get("input"), "agent_name")
            return session.SubagentStopped, data | {"agent_type": agent_type}
        return session.ToolFinished, data

    # Finding what a payload leaves out

    def locate_call(self, message: HookMessage) -> None:
        """Correct a call's `cwd`, if only the host's own files say where it runs."""

    def complete_result(self, message: HookMessage) -> None:
        """Add to a call's result what only the host's own files say."""

    def complete_reply(self, message: HookMessage, memory: Memory) -> None:
        """Add to the end of a turn what only the host's own files say, or note it in `memory`."""

    def split_message(self, message: HookMessage, memory: Memory) -> list[Observation] | None:
        """The events to record in place of a payload that tells of several things, or of none."""
        return None

    def late_events(self, message: HookMessage, memory: Memory) -> list[Observation]:
        """Earlier events for which the host has no hook, or which it told too late for theirs."""
        return []


def argument(given: object, *names: str) -> str | None:
    """The first of those arguments of a call that is a text."""
    if not isinstance(given, dict):
        return None
    return host_formats.first_text(given, *names) or None


def folder_of(given: object, cwd: str | None) -> str | None:
    """The folder that a shell call runs in: the one that its arguments name, or else `cwd`."""
    folder = host_formats.folder_named(given)
    if folder.startswith("file://"):
        from urllib.parse import unquote

        return unquote(folder.removeprefix("file://"))
    if folder and cwd and ":" not in folder:  # Or it starts at a drive.
        return os.path.normpath(os.path.join(cwd, folder))
    return folder or cwd


def polled_ending(given: object, result: ToolResult, *id_names: str) -> TaskEnding | None:
    """The end of the background command that a call's arguments name, if `result` is an end."""
    if result.exit_code is None or not isinstance(given, dict):
        return None
    for name in id_names:
        if name in given:
            task_id = str(given[name])
            return TaskEnding(None, task_id, result.outcome, result.exit_code, result.printed)
    return None


def ending_fields(ending: TaskEnding) -> Fields:
    """The fields of a `session.task.ended`."""
    fields = msgspec.structs.asdict(ending)
    printed = fields.pop("printed") or None
    return fields | {"text": printed, "output_tail": printed}


def json_line(answer: Fields) -> bytes:
    return json.dumps(answer).encode() + b"\n"
