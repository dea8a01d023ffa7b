"""Payloads in the shapes that each vendor documents, with values of our own."""


def snake(event, **fields):
    common = {"session_id": "c-1", "cwd": "/project", "transcript_path": "/project/t.jsonl"}
    return common | {"hook_event_name": event} | fields


def camel(**fields):
    return {"sessionId": "c-1", "cwd": "/project", "timestamp": 1768469400000} | fields


def tool(event, name="Bash", given=None, call="call-1", **fields):
    fields |= {"tool_use_id": call} if call else {}
    return snake(event, tool_name=name, tool_input=given or {"command": "ls"}, **fields)


def prompt(text="hello"):
    return snake("UserPromptSubmit", prompt=text)
