import pytest

from loop_ledger.projections.host_formats import ToolCall, read_call, read_result

TOOLS = {"claude-code": "Bash", "codex": "exec_command", "gemini": "run_shell_command"}


def gemini(text, shown=""):
    wrapped = f"<untrusted_context>\nOutput: {text}\nProcess Group PGID: 5\n</untrusted_context>"
    return {"llmContent": wrapped, "returnDisplay": shown}


def copilot(text):
    return {"resultType": "success", "textResultForLlm": text}


@pytest.mark.parametrize(
    ("host", "output", "error", "expected"),
    [
        ("claude-code", {"stdout": "Exit code 3"}, None, ("ok", 0, "Exit code 3")),
        ("claude-code", {"stdout": "", "exitMeaning": "no_match"}, None, ("ok", 1, "")),
        ("claude-code", {"stdout": "", "interrupted": True}, None, ("failed", None, "")),
        ("claude-code", None, "Exit code 1\nPermission to use", ("failed", 1, "Permission to use")),
        ("claude-code", None, None, ("unknown", None, "")),
        ("codex", "Exit code: 2\nWall time: 1\nOutput:\nno", None, ("failed", 2, "no")),
        ("codex", {"output": "a", "metadata": {"exit_code": 0}}, None, ("ok", 0, "a")),
        ("gemini", gemini("a"), None, ("ok", 0, "a")),
        ("gemini", gemini("a\nExit Code: 7", "a"), None, ("failed", 7, "a")),
        (
            "gemini",
            gemini("a\nExit Code: 7", "a\nExit Code: 7"),
            None,
            ("ok", 0, "a\nExit Code: 7"),
        ),
        ("gemini", gemini("a\nSignal: 9"), None, ("failed", None, "a")),
        ("gemini", gemini("a\nExit Code: 0\nSignal: (none)"), None, ("ok", 0, "a")),
        ("gemini", {"llmContent": "Output: cut sho"}, None, ("unknown", None, "cut sho")),
        (
            "copilot",
            copilot("a\n<shellId: 1 completed with exit code 3>"),
            None,
            ("failed", 3, "a"),
        ),
        ("copilot", copilot("cut sho"), None, ("unknown", None, "cut sho")),
        ("copilot", {"resultType": "denied"}, None, ("denied", None, "")),
    ],
)
def test_a_commands_status_is_believed_only_where_the_host_tells_it(host, output, error, expected):
    result = read_result(host, TOOLS.get(host, "bash"), output, error)
    assert (result.outcome, result.exit_code, result.printed) == expected


@pytest.mark.parametrize(
    ("tool", "given", "expected"),
    [
        ("shell", {"command": ["bash", "-lc", "a | b"]}, ToolCall("shell", "a | b")),
        ("shell", {"command": ["rg", "a b"]}, ToolCall("shell", "rg 'a b'")),
        ("exec_command", {"cmd": "ls"}, ToolCall("shell", "ls")),
        (
            "apply_patch",
            "*** Update File: a\n*** Move to: b\n+*** Add File: c",
            ToolCall("edit", None, ["a", "b"]),
        ),
        ("str_replace_editor", {"command": "view", "path": "a"}, ToolCall("read", None, ["a"])),
        ("mcp__files__write", {"command": "rm", "path": "a"}, ToolCall("other")),
    ],
)
def test_a_call_has_one_shape(tool, given, expected):
    assert read_call(tool, given) == expected
