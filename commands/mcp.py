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
from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from msgspec import Meta

from ledger.chain import Chain
from ledger.errors import InputError, LedgerError
from ledger.files.location import require_folder
from ledger.format import jsondata
from ledger.format.times import last_point
from loop_ledger.commands.guide import skill_file
from loop_ledger.commands.record import client
from loop_ledger.commands.record.background import push_soon
from loop_ledger.commands.record.direct import open_unattended
from loop_ledger.commands.record.emit import EmitArguments, record
from loop_ledger.commands.terminal import console
from loop_ledger.commands.workflows.cycle.act import decide_cycle
from loop_ledger.commands.workflows.review import arguments, catalog
from loop_ledger.commands.workflows.review.arguments import Arguments
from loop_ledger.commands.workflows.review.status import status
from loop_ledger.commands.workflows.schemas import schema_names, schema_of
from loop_ledger.commands.workflows.self_review import ask_gate
from loop_ledger.commands.workflows.verdict import GiveVerdict, give_verdict
from loop_ledger.queries.audit.history import read_history
from loop_ledger.queries.audit.integrity import Checks
from loop_ledger.queries.git.checkout import Checkout
from loop_ledger.queries.origins import Origin
from loop_ledger.queries.receipt.gate import Demands
from loop_ledger.queries.receipt.reading import check_merge, read_receipt
from loop_ledger.queries.search import hits

Result = dict[str, Any]
Until = Annotated[int | str | None, Meta(description="As of this seq, date or time.")]
Required = Annotated[list[str], Meta(description="Kinds of check, or commands, that must pass.")]
_FINDINGS = (
    "A list of {severity: P0 to P3, recommendation, file?, line?}, an object that fits the schema "
    "`verdict`, or the path of a file."
)
_GUIDE_URI = "ledger://guide"
_SCHEMA_URI = "ledger://schema/"


class Tool(msgspec.Struct):
    arguments: type[Arguments]
    run: Callable[[Any, str], Result]  # Takes the arguments and the signer's name.
    description: str
    is_read_only: bool = False

    def input_schema(self) -> dict[str, Any]:
        schemas = msgspec.json.schema_components([self.arguments])[1]
        schema = dict(schemas[self.arguments.__name__])
        if "findings" in schema["properties"]:
            schema["properties"]["findings"]["description"] = _FINDINGS
        return schema


class EmitInput(Arguments, kw_only=True):
    type: Annotated[str, Meta(description="Such as skill.call, verdict.given or gate.review.")]
    stream: Annotated[str, Meta(description="The loop, run or session that it belongs to.")]
    data: Annotated[dict[str, Any], Meta(description="The tool `schema` gives its fields.")] = {}
    id: Annotated[str | None, Meta(description="Makes the call safe to repeat.")] = None
    at: Annotated[str | None, Meta(description="When it happened: ISO 8601, with a zone.")] = None
    attach: Annotated[list[str], Meta(description="Paths of files to store with it.")] = []


class ActInput(Arguments, kw_only=True):
    run: Annotated[str, Meta(description="The run's id. Its stream is run/<id>.")]
    go_on: Annotated[bool, Meta(description="After an escalation: prepare the next cycle.")] = (
        msgspec.field(default=False, name="continue")
    )
    commit: Annotated[str | None, Meta(description="What was reviewed. Default: the files.")] = None
    dry_run: arguments.DryRun = False


class GateInput(Arguments, kw_only=True):
    skill: Literal["self-review-impl-architect", "self-review-impl-security"]
    okr_id: str
    run_id: Annotated[str, Meta(description="It starts with IMPL-.")]
    tier: str
    round: int


class ReplayInput(Arguments, kw_only=True):
    stream: Annotated[str | None, Meta(description="Only this stream.")] = None
    until: Until = None
    strict: Annotated[bool, Meta(description="Fail on warnings too.")] = False


class SqlInput(Arguments, kw_only=True):
    query: Annotated[str | None, Meta(description="Leave it out to list the tables.")] = None
    parameters: Annotated[
        dict[str, str | int | float | bool | None], Meta(description="A value for each $name.")
    ] = {}
    until: Until = None
    max_rows: Annotated[int, Meta(ge=1, le=10_000)] = 200


class CheckInput(Arguments, kw_only=True):
    pr: arguments.Pr
    head: Annotated[str, Meta(description="The commit to merge.")] = "HEAD"
    base: Annotated[str | None, Meta(description="The branch that it merges into.")] = None
    repo: arguments.Repo = None
    require: Required = []


class ReceiptInput(Arguments, kw_only=True):
    range: Annotated[str | None, Meta(description="As in main..HEAD. Default: this branch.")] = None
    pr: Annotated[arguments.Natural | None, Meta(description="Also ask its reviews.")] = None
    repo: arguments.Repo = None
    require: Required = []
    with_prompts: Annotated[bool, Meta(description="Quote prompts and commands too.")] = False


class SearchInput(Arguments, kw_only=True):
    text: Annotated[str, Meta(description="As it is written, whatever its case.")]
    kind: Annotated[str | None, Meta(description=f"One of {', '.join(hits.KINDS)}.")] = None
    session: Annotated[str | None, Meta(description="A session's id, or its start.")] = None
    limit: arguments.Positive = hits.DEFAULT_LIMIT


class GuideInput(Arguments, kw_only=True):
    topic: Annotated[str | None, Meta(description="review, cycle or self-review.")] = None


class SchemaInput(Arguments, kw_only=True):
    name: Annotated[str | None, Meta(description="Leave it out to list the names.")] = None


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
            chain,
            given.run,
            actor=actor,
            dry_run=given.dry_run,
            go_on=given.go_on,
            commit=given.commit,
        )
    return result.summary() | _notes(result.notices)


def _gate(given: GateInput, actor: str) -> Result:
    answer = ask_gate(given.skill, given.okr_id, given.run_id, given.tier, given.round, actor)
    return jsondata.decode(answer.line) | _notes([answer.warning] if answer.warning else [])


def _replay(given: ReplayInput, _: str) -> Result:
    history = read_history(Checks(stream=given.stream), until=_point(given.until))
    return history.summary(strict=given.strict)


def _sql(given: SqlInput, _: str) -> Result:
    from loop_ledger.queries import answers

    if given.query is None:
        return {"schema": "\n".join(answers.schema_lines())}
    question = answers.Question(given.query, given.parameters, until=_point(given.until))
    rows, more = answers.query_rows(question, given.max_rows)
    return {"rows": rows, "more": more}


def _verdict(given: GiveVerdict, actor: str) -> Result:
    result = give_verdict(given, actor)
    push_soon()
    return result.summary()


def _check(given: CheckInput, _: str) -> Result:
    read = read_history(Checks())
    return check_merge(
        read, given.pr, given.head, given.repo, Checkout(), given.require, given.base
    )


def _receipt(given: ReceiptInput, _: str) -> Result:
    demands = Demands(given.pr, given.repo, given.require, with_prompts=given.with_prompts)
    return msgspec.structs.asdict(read_receipt(given.range, demands, Checks()))


def _search(given: SearchInput, _: str) -> Result:
    found = Origin().ask(partial(hits.search, **msgspec.structs.asdict(given)))
    return msgspec.structs.asdict(found)


def _schema(given: SchemaInput, _: str) -> Result:
    return {"names": schema_names()} if given.name is None else schema_of(given.name)


def _point(until: int | str | None) -> int | str | None:
    return None if until is None else last_point(str(until))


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
    "review_check": Tool(
        CheckInput,
        _check,
        "Ask the merge gate. `ok` is true only if another approved this commit, within the rules.",
        is_read_only=True,
    ),
    "verdict": Tool(
        GiveVerdict, _verdict, "Sign a whole review: as feedback, an LGTM or a cycle's verdict."
    ),
    "receipt": Tool(
        ReceiptInput,
        _receipt,
        "Show what is known of a change: who made it, what ran on it, and what the review found.",
        is_read_only=True,
    ),
    "search": Tool(
        SearchInput, _search, "Find a text in what was recorded, newest first.", is_read_only=True
    ),
    "guide": Tool(
        GuideInput,
        lambda given, _: {"text": skill_file(given.topic)},
        "Read how each workflow goes, step by step.",
        is_read_only=True,
    ),
    "schema": Tool(
        SchemaInput,
        _schema,
        "Get the JSON Schema of an event type's data, or of a `verdict`.",
        is_read_only=True,
    ),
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
            "with some_flag. A refusal names the rule and what to do instead. `guide` teaches the "
            "workflows."
        ),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_resources=_list_resources,
        on_read_resource=_read_resource,
    )
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


async def _list_resources(*_: object) -> types.ListResourcesResult:
    guide = types.Resource(name="guide", uri=_GUIDE_URI, mime_type="text/markdown")
    schemas = [
        types.Resource(name=f"schema {name}", uri=_SCHEMA_URI + name, mime_type="application/json")
        for name in schema_names()
    ]
    return types.ListResourcesResult(resources=[guide, *schemas])


async def _read_resource(
    _: object, asked: types.ReadResourceRequestParams
) -> types.ReadResourceResult:
    name = asked.uri.removeprefix(_SCHEMA_URI)
    if asked.uri == _GUIDE_URI:
        text = skill_file(None)
    elif name in schema_names():
        text = msgspec.json.encode(schema_of(name)).decode()
    else:
        raise MCPError(types.INVALID_PARAMS, "there is no such resource. List them again.")
    return types.ReadResourceResult(contents=[types.TextResourceContents(uri=asked.uri, text=text)])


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
    # To JSON Schema, 7.0 is an integer.
    whole = {k: int(v) for k, v in given.items() if type(v) is float and v.is_integer()}
    return tool.run(arguments.parse(given | whole, tool.arguments, name), actor)
