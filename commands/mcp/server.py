"""Serves the tools over standard input and output, with the official SDK."""

import os
from importlib import metadata
from typing import Any

import anyio
import msgspec
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from ledger.errors import InputError, LedgerError
from ledger.files.location import require_folder
from ledger.format import jsondata
from loop_ledger.commands.mcp.tools import TOOLS, Result
from loop_ledger.commands.record import client
from loop_ledger.commands.record.direct import open_unattended
from loop_ledger.commands.terminal import console


def serve(actor: str) -> None:
    _check_signer(actor)
    anyio.run(_serve, actor)


def _check_signer(actor: str) -> None:
    """Check the key at the start, where a person will see a failure, and without a prompt."""
    folder = require_folder()
    if not client.is_foreign(folder):
        with open_unattended(folder) as chain:
            chain.keyring.signer(actor, chain.reader.trust())


async def _serve(actor: str) -> None:
    one_at_a_time = anyio.CapacityLimiter(1)

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=name,
                    description=tool.description,
                    input_schema=tool.input_schema(),
                    annotations=types.ToolAnnotations(read_only_hint=tool.is_read_only),
                )
                for name, tool in TOOLS.items()
            ]
        )

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        return await anyio.to_thread.run_sync(
            _answer, call.name, call.arguments or {}, actor, limiter=one_at_a_time
        )

    server: Server[Any] = Server(
        "ledger",
        version=metadata.version("loop-ledger"),
        instructions=(
            f"A signed audit trail. You sign as {actor}. If you have lost track of a review, call "
            "review_status: its command `ledger review STEP --some-flag` is the tool review_STEP "
            "with some_flag. A refusal names the rule and what to do instead."
        ),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


def _answer(name: str, given: dict[str, Any], actor: str) -> types.CallToolResult:
    try:
        text = msgspec.json.encode(_call(name, given, actor))
        is_error = False
    except Exception as error:
        exit_code, message = console.describe_failure(error)
        if exit_code == console.INTERNAL_ERROR and os.environ.get("LEDGER_DEBUG"):
            raise
        code = error.code if isinstance(error, LedgerError) else LedgerError.code
        text = msgspec.json.encode({"ok": False, "error": {"code": code, "message": message}})
        is_error = True
    return types.CallToolResult(
        content=[types.TextContent(type="text", text=console.safe_json(text).decode())],
        structured_content=jsondata.decode(text),
        is_error=is_error,
    )


def _call(name: str, given: dict[str, Any], actor: str) -> Result:
    if (tool := TOOLS.get(name)) is None:
        raise InputError(f"there is no tool {name!r}. List the tools again.")
    try:
        # To JSON Schema, 7.0 is an integer.
        whole = {k: int(v) for k, v in given.items() if type(v) is float and v.is_integer()}
        arguments = msgspec.convert(given | whole, tool.arguments)
    except msgspec.ValidationError as error:
        fields = ", ".join(tool.arguments.__struct_encode_fields__)
        raise InputError(f"bad arguments: {error}. {name} takes {fields}.") from None
    for field, value in given.items():  # No command line can hold one, so no command expects it.
        texts = value if isinstance(value, list) else [value]
        if any(isinstance(text, str) and "\0" in text for text in texts):
            raise InputError(f"bad arguments: {field} holds a zero byte. Remove it.")
    return tool.run(arguments, actor)
