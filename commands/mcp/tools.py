"""The tools. Each calls what its command calls, and none lets the caller choose a signer."""

import os
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from ledger.chain import Chain
from ledger.format import jsondata
from ledger.format.times import last_point
from loop_ledger.commands.record.emit import EmitArguments, record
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


class Emit(Arguments, kw_only=True):
    type: Annotated[str, Meta(description="Such as skill.call, verdict.given or gate.review.")]
    stream: Annotated[str, Meta(description="The loop, run or session that it belongs to.")]
    data: dict[str, Any] = {}
    id: Annotated[str | None, Meta(description="Makes the call safe to repeat.")] = None
    at: Annotated[str | None, Meta(description="When it happened: ISO 8601, with a zone.")] = None
    attach: Annotated[list[str], Meta(description="Paths of files to store with it.")] = []


class Act(Arguments, kw_only=True):
    run: Annotated[str, Meta(description="The run's id. Its stream is run/<id>.")]
    go_on: Annotated[bool, Meta(description="After an escalation: prepare the next cycle.")] = (
        msgspec.field(default=False, name="continue")
    )
    dry_run: arguments.DryRun = False


class Gate(Arguments, kw_only=True):
    skill: Literal["self-review-impl-architect", "self-review-impl-security"]
    okr_id: str
    run_id: Annotated[str, Meta(description="It starts with IMPL-.")]
    tier: str
    round: int


class Replay(Arguments, kw_only=True):
    stream: Annotated[str | None, Meta(description="Only this stream.")] = None
    until: Annotated[int | str | None, Meta(description="A seq, a date or a time.")] = None
    strict: Annotated[bool, Meta(description="Fail on warnings too.")] = False


class Sql(Arguments, kw_only=True):
    query: Annotated[str | None, Meta(description="Leave it out to list the tables.")] = None
    parameters: Annotated[
        dict[str, str | int | float | bool | None], Meta(description="A value for each $name.")
    ] = {}
    max_rows: Annotated[int, Meta(ge=1, le=10_000)] = 200


def _emit(given: Emit, actor: str) -> Result:
    call, receipts = EmitArguments(), bytearray()
    call.type, call.stream, call.actor = given.type, given.stream, actor
    call.id, call.at, call.attach = given.id, given.at, tuple(given.attach)
    call.data = os.fsdecode(jsondata.encode(given.data))
    hints = record(call, receipts.extend)
    return jsondata.decode(bytes(receipts)) | _notes(hints)


def _review_step(name: str, given: Arguments, actor: str) -> Result:
    return catalog.take(name, given, actor).summary()


def _act(given: Act, actor: str) -> Result:
    with Chain() as chain:
        result = decide_cycle(
            chain, given.run, actor=actor, dry_run=given.dry_run, go_on=given.go_on
        )
    return result.summary() | _notes(result.notices)


def _gate(given: Gate, _: str) -> Result:
    request = {"okrId": given.okr_id, "runId": given.run_id, "tier": given.tier}
    answer = call_gate(given.skill, jsondata.encode(request | {"round": given.round}), os.environ)
    return jsondata.decode(answer.line) | _notes([answer.warning] if answer.warning else [])


def _replay(given: Replay, _: str) -> Result:
    until = None if given.until is None else last_point(str(given.until))
    history = read_history(Checks(stream=given.stream), until=until)
    return history.summary(strict=given.strict)


def _sql(given: Sql, _: str) -> Result:
    from loop_ledger.queries import answers

    if given.query is None:
        return {"schema": "\n".join(answers.schema_lines())}
    rows, more = answers.query_rows(answers.Question(given.query, given.parameters), given.max_rows)
    return {"rows": rows, "more": more}


def _notes(notes: list[str]) -> Result:
    """What the command would print on standard error."""
    return {"notes": notes} if notes else {}


TOOLS: dict[str, Tool] = {
    "emit": Tool(Emit, _emit, "Record a signed event. Returns its receipt once it is on disk."),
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
        Act, _act, "Merge a cycle's reviews, and decide: merge, go round again, stop or escalate."
    ),
    "gate": Tool(
        Gate, _gate, "Ask whether a self-review round may start. Go on only if shouldProceed."
    ),
    "replay": Tool(
        Replay,
        _replay,
        "Verify the record, rebuild every run and loop, and name each broken rule.",
        is_read_only=True,
    ),
    "sql": Tool(Sql, _sql, "Run one read-only DuckDB query over the history.", is_read_only=True),
}
