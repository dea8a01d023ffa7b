"""How each host is told to deny a call or to go on: JSON on standard output, with exit code 0.

Exit code 2 would deny everywhere, but a program that fails can give it too.
"""

import json


def denial(host: str, reason: str) -> bytes:
    if host == "gemini":
        return _line({"decision": "deny", "reason": reason})
    decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
    if host == "copilot":
        return _line(decision)
    # Codex ignores an answer with a field that it does not know.
    return _line({"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}})


def sending_back(reason: str) -> bytes:
    return _line({"decision": "block", "reason": reason})


def _line(answer: object) -> bytes:
    return json.dumps(answer).encode() + b"\n"
