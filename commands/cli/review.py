"""`ledger review`. Each step's options are the fields of its arguments."""

from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Annotated, Any, get_args

import msgspec
import typer

from ledger.errors import InputError
from loop_ledger.commands.cli import options
from loop_ledger.commands.cli.views import review as views
from loop_ledger.commands.terminal import console
from loop_ledger.commands.terminal.progress import progress
from loop_ledger.commands.workflows.review import arguments
from loop_ledger.commands.workflows.review.catalog import STEPS, take

_Party = Annotated[
    str | None, typer.Option("--as", metavar="NAME", help="Only the loops where NAME owes a step.")
]
_ANYONE = "Anyone"
_LINES: dict[str, Callable[[Any], list[str]]] = {
    "intake": views.intake_lines,
    "archive": views.archive_lines,
}


def register(app: typer.Typer) -> None:
    review = typer.Typer(help="Run a review loop, see where it stands, and gate a merge on it.")
    status = _command(
        arguments.Status,
        _status,
        actor=_Party,
        export=options.Export,
        remote=options.Remote,
        team=options.TeamFile,
        as_json=options.Json,
    )
    about = "Show where each loop stands, and the next command to run."
    review.command("status", help=about, rich_help_panel=_ANYONE)(status)
    review.command(rich_help_panel=_ANYONE)(check)
    for name, entry in STEPS.items():
        step = _command(entry.arguments, _step(name), actor=options.As, as_json=options.Json)
        review.command(name, help=entry.help, rich_help_panel=entry.side)(step)
    app.add_typer(review, name="review", rich_help_panel=options.WORKFLOWS)


def check(
    pr: Annotated[int, typer.Option(metavar="N", help="The pull request's number.")],
    head: Annotated[str, typer.Option(metavar="SHA", help="The commit to merge.")],
    file: options.ExportArgument = None,
    base: Annotated[
        str | None,
        typer.Option(
            metavar="BRANCH", help="What it merges into. The review must cover the whole change."
        ),
    ] = None,
    repo: options.Repo = None,
    root: options.Root = None,
    checkpoint: options.CheckpointFile = None,
    policy: options.PolicyFile = None,
    max_age: options.MaxAge = None,
    require: options.Require = None,
    rules: options.AddedRules = None,
    remote: options.Remote = None,
    team: options.TeamFile = None,
    as_json: options.Json = False,
) -> int:
    """Gate a merge: exit 0 only if someone else approved this commit, and no rule was broken."""
    from loop_ledger.queries.audit.integrity import Checks
    from loop_ledger.queries.git.checkout import Checkout
    from loop_ledger.queries.receipt.reading import check_merge, read_source
    from loop_ledger.queries.team.files import trial_of

    checks = Checks(file, root, checkpoint, policy=policy, max_age=max_age, progress=progress)
    read = read_source(checks, trial_of(rules, adds=True), remote, team)
    result = check_merge(read, pr, head, repo, Checkout(), require or (), base)
    code = _show(result, views.check_lines(result), as_json)
    return read.exit_code or code


def _status(
    given: arguments.Status,
    actor: str | None,
    export: str | None,
    remote: str | None,
    team: str | None,
    as_json: bool,
) -> int:
    from loop_ledger.commands.workflows.review.status import status
    from loop_ledger.queries.origins import Origin

    result = status(given, actor, Origin(export, remote, team, progress, console.warn))
    return _show(result.summary(), views.status_lines(result, actor), as_json)


def _step(name: str) -> Callable[..., int]:
    def run(given: arguments.Arguments, actor: str | None, as_json: bool) -> int:
        from ledger.chain import acting_name

        result = take(name, given, acting_name(actor))
        lines = _LINES.get(name, views.step_lines)(result)
        return _show(result.summary(), lines, as_json)

    return run


def _show(result: dict[str, Any], lines: list[str], as_json: bool) -> int:
    if as_json:
        console.say_json(result)
    else:
        console.say(*lines)
    return 0 if result.get("ok", True) else 1


def _command(
    shape: type[arguments.Arguments], run: Callable[..., int], **others: Any
) -> Callable[..., int]:
    """Make a Typer command with an option for each field of `shape` and `others`."""

    def command(**values: Any) -> int:
        extras = {name: values.pop(name) for name in others}
        try:
            given = msgspec.convert({k: v for k, v in values.items() if v is not None}, shape)
        except msgspec.ValidationError as error:
            fault, _, field = str(error).partition(" - at `$.")
            flag = field.rstrip("`").replace("_", "-")
            raise InputError(f"--{flag} is out of range: {fault.lower()}. Correct it.") from None
        return run(given, **extras)

    fields = sorted(msgspec.structs.fields(shape), key=_prominence)
    parameters = [_parameter(field) for field in fields] + [
        Parameter(
            name,
            Parameter.KEYWORD_ONLY,
            annotation=kind,
            default=False if name == "as_json" else None,
        )
        for name, kind in others.items()
    ]
    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def _prominence(field: msgspec.structs.FieldInfo) -> tuple[bool, bool]:
    """Order the options: the required ones first, and those that all steps share last."""
    return not field.required, field.name != "pr" and field.name in arguments.Step.__struct_fields__


def _parameter(field: msgspec.structs.FieldInfo) -> Parameter:
    kind, about = get_args(field.type)
    if kind in (arguments.Positive | None, arguments.Natural | None):
        kind = int | None
    elif kind == arguments.Findings | None:
        kind = str | None
    option = typer.Option(
        "--" + field.name.replace("_", "-"), metavar=about.extra["word"], help=about.description
    )
    default = None if field.default is msgspec.NODEFAULT else field.default
    return Parameter(
        field.name,
        Parameter.KEYWORD_ONLY,
        annotation=Annotated[kind, option],
        default=Parameter.empty if field.required else default,
    )
