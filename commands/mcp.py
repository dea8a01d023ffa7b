"""`ledger mcp`: serves the commands that agents use as MCP tools, on standard input and output.

Each tool calls what its command calls, and none lets the caller choose a signer.
"""

import os
from collections.abc import Callable
from functools import partial
from importlib import metadata
from typing import Annotated, Any, Literal

import anyio
import msgspec
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from msgspec import Meta

from ledger.chain import Chain
from ledger.errors import InputError, LedgerError
from ledger.files.location import require_folder
from ledger.format import jsondata
from ledger.format.times import last_point
from loop_ledger.commands.record import client
from loop_ledger.commands.record.direct import open_unattended
from loop_ledger.commands.record.emit import EmitArguments, record
from loop_ledger.commands.terminal import console
from loop_ledger.commands.workflows.cycle.act import decide_cycle
from loop_ledger.commands.workflows.review import arguments, catalog
from loop_ledger.commands.workflows.review.arguments import Arguments
from loop_ledger.commands.workflows.review.status import status
from loop_ledger.commands.workflows.self_review import call_gate
from loop_ledger.queries.audit.history import read_history
from loop_ledger.queries.audit.integrity import Checks

Result = dict[str, Any]


class Tool(msgspec.Struct):
    arguments: type[Arguments]
    run: Callable[[Any, str], Result]  # Takes the arguments and the signer's name.
    description: str
    is_read_only: bool = False

    def input_schema(self) -> dict[str, Any]:
        schemas = msgspec.json.schema_components([self.arguments])[1]
        return dict(schemas[self.arguments.__name__])


class EmitInput(Arguments, kw_only=True):
    type: Annotated[str, Meta(description="Such as skill.call, verdict.given or gate.review.")]
    stream: Annotated[str, Meta(description="The loop, run or session that it belongs to.")]
    data: dict[str, Any] = {}
    id: Annotated[str | None, Meta(description="Makes the call safe to repeat.")] = None
    at: Annotated[str | None, Meta(description="When it happened: ISO 8601, with a zone.")] = None
    attach: Annotated[list[str], Meta(description="Paths of files to store with it.")] = []


class ActInput(Arguments, kw_only=True):
    run: Annotated[str, Meta(description="The run's id. Its stream is run/<id>.")]
    go_on: Annotated[bool, Meta(description="After an escalation: prepare the next cycle.")] = (
        msgspec.field(default=False, name="continue")
    )
    dry_run: arguments.DryRun = False


class GateInput(Arguments, kw_only=True):
    skill: Literal["self-review-impl-architect", "self-review-impl-security"]
    okr_id: str
    run_id: Annotated[str, Meta(description="It starts with IMPL-.")]
    tier: str
    round: int


class ReplayInput(Arguments, kw_only=True):
    stream: Annotated[str | None, Meta(description="Only this stream.")] = None
    until: Annotated[int | str | None, Meta(description="A seq, a date or a time.")] = None
    strict: Annotated[bool, Meta(description="Fail on warnings too.")] = False


class SqlInput(Arguments, kw_only=True):
    query: Annotated[str | None, Meta(description="Leave it out to list the tables.")] = None
    parameters: Annotated[
        dict[str, str | int | float | bool | None], Meta(description="A value for each $name.")
    ] = {}
    max_rows: Annotated[int, Meta(ge=1, le=10_000)] = 200


def _emit(given: EmitInput, actor: str) -> Result:
    call = EmitArguments()
    call.type = given.type
    call.stream = given.stream
    call.actor = actor
    call.id = given.id
    call.at = given.at
    call.attach = tuple(given.attach)
    call.data = os.fsdecode(jsondata.encode(given.data))
    receipts = bytearray()
    hints = record(call, receipts.extend)
    return jsondata.decode(bytes(receipts)) | _notes(hints)


def _review_step(name: str, given: Arguments, actor: str) -> Result:
    return catalog.take(name, given, actor).summary()


def _act(given: ActInput, actor: str) -> Result:
    with Chain() as chain:
        result = decide_cycle(
            chain, given.run, actor=actor, dry_run=given.dry_run, go_on=given.go_on
        )
    return result.summary() | _notes(result.notices)


def _gate(given: GateInput, actor: str) -> Result:
    request = {"okrId": given.okr_id, "runId": given.run_id, "tier": given.tier}
    asked = jsondata.encode(request | {"round": given.round})
    answer = call_gate(given.skill, asked, os.environ, actor)
    return jsondata.decode(answer.line) | _notes([answer.warning] if answer.warning else [])


def _replay(given: ReplayInput, _: str) -> Result:
    until = None if given.until is None else last_point(str(given.until))
    history = read_history(Checks(stream=given.stream), until=until)
    return history.summary(strict=given.strict)


def _sql(given: SqlInput, _: str) -> Result:
    from loop_ledger.queries import answers

    if given.query is None:
        return {"schema": "\n".join(answers.schema_lines())}
    rows, more = answers.query_rows(answers.Question(given.query, given.parameters), given.max_rows)
    return {"rows": rows, "more": more}


def _notes(notes: list[str]) -> Result:
    """Pass on what the command would print on standard error."""
    return {"notes": notes} if notes else {}


TOOLS: dict[str, Tool] = {
    "emit": Tool(
        EmitInput, _emit, "Record a signed event. Returns its receipt once it is on disk."
    ),
    "review_status": Tool(
        arguments.Status,
        lambda given, _: status(given).summary(),
        "Show where each review loop stands, and the next step.",
        is_read_only=True,
    ),
    **{
        f"review_{name}": Tool(
            step.arguments, partial(_review_step, name), f"{step.side}: {step.help}"
        )
        for name, step in catalog.STEPS.items()
    },
    "act": Tool(
        ActInput,
        _act,
        "Merge a cycle's reviews, and decide: merge, go round again, stop or escalate.",
    ),
    "gate": Tool(
        GateInput, _gate, "Ask whether a self-review round may start. Go on only if shouldProceed."
    ),
    "replay": Tool(
        ReplayInput,
        _replay,
        "Verify the record, rebuild every run and loop, and name each broken rule.",
        is_read_only=True,
    ),
    "sql": Tool(
        SqlInput, _sql, "Run one read-only DuckDB query over the history.", is_read_only=True
    ),
}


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
