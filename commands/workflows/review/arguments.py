"""The arguments of each step. The command line is built from these, with their descriptions."""

from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta

from ledger.errors import InputError

_MOST = 10**9
# A field with this default is required. To a type checker it is not, since `Review` supplies it.
_SUPPLIED: Any = msgspec.NODEFAULT


def _about(description: str, word: str | None = None, *, least: int | None = None) -> Meta:
    """Describe an option. `word` stands for its value in a usage line."""
    most = None if least is None else _MOST
    return Meta(description=description, extra={"word": word}, ge=least, le=most)


Reason = Annotated[str, _about("The reason, for the record.", "TEXT")]
Notify = Annotated[str | None, _about("Also notify this OACP agent.", "NAME")]
Repo = Annotated[str | None, _about("The repository. Default: from the git remote.", "OWNER/NAME")]
ProjectName = Annotated[str | None, _about("Default: the OACP project, else `default`.", "NAME")]
OacpDir = Annotated[str | None, _about("An OACP home or project. Default: `.oacp`.", "DIR")]
DryRun = Annotated[bool, _about("Say what would happen; change nothing.")]
GitHub = Annotated[bool, _about("Check the pull request, and act on it, through `gh`.")]
Pr = Annotated[int, _about("The pull request's number.", "N", least=0)]
Findings = str | list[dict[str, Any]] | dict[str, Any]  # A path, or what the file would hold.
Positive = Annotated[int, Meta(ge=1, le=_MOST)]
Natural = Annotated[int, Meta(ge=0, le=_MOST)]


class Arguments(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    pass


_Shape = TypeVar("_Shape", bound=Arguments)


def parse(given: dict[str, Any], shape: type[_Shape], name: str) -> _Shape:
    """Check the arguments that MCP or Python brings for the call of that name."""
    try:
        parsed = msgspec.convert(given, shape)
    except msgspec.ValidationError as error:
        fields = ", ".join(shape.__struct_encode_fields__)
        raise InputError(f"bad arguments: {error}. {name} takes {fields}.") from None
    for field, value in given.items():  # No command line can hold one, so no command expects it.
        texts = value if isinstance(value, list | tuple) else [value]
        if any(isinstance(text, str) and "\0" in text for text in texts):
            raise InputError(f"bad arguments: {field} holds a zero byte. Remove it.")
    if given.get("findings") == "-":
        raise InputError("bad arguments: only the command reads standard input. Pass the findings.")
    return parsed


class Step(Arguments, kw_only=True):
    pr: Pr = _SUPPLIED
    repo: Repo = None
    project: ProjectName = None
    oacp_dir: OacpDir = None
    dry_run: DryRun = False


class Request(Step, kw_only=True):
    to: Annotated[str | None, _about("The reviewer. Round 1 needs it.", "NAME")] = None
    summary: Annotated[
        str | None, _about("The change. Default: its commits' subjects.", "TEXT")
    ] = None
    branch: Annotated[
        str | None,
        _about("The branch to review. Default: the loop's, or else the current one.", "NAME"),
    ] = None
    base: Annotated[
        str | None, _about("What it merges into. Default: the remote's default branch.", "BRANCH")
    ] = None
    artifact_class: Annotated[
        str | None, _about("What kind of work it is. Default: code.", "TEXT")
    ] = None
    max_rounds: Annotated[
        Positive | None, _about("The cap on rounds, at most 3. Default: 2.", "N")
    ] = None
    max_turns: Annotated[
        Positive | None, _about("How many turns the reviewer may take. Default: 8.", "N")
    ] = None
    max_runtime: Annotated[
        Positive | None, _about("How long the reviewer may take. Default: 600.", "SECONDS")
    ] = None
    effect: Annotated[
        list[str],
        _about(
            "Allow a side effect: comments_on_github or submits_github_review. Repeatable.", "NAME"
        ),
    ] = []
    reason: Annotated[str | None, _about("Why you pushed after an LGTM.", "TEXT")] = None
    task: Annotated[str | None, _about("The task, whose budgets span its PRs.", "ID")] = None
    files: Annotated[Natural | None, _about("The task's budget of changed files.", "N")] = None
    minutes: Annotated[Natural | None, _about("The task's budget of time.", "N")] = None
    began: Annotated[str | None, _about("When work on the task began.", "TIME")] = None
    github: GitHub = False


class Supersede(Step, kw_only=True):
    reason: Reason
    summary: Annotated[str | None, _about("Default: that of the old request.", "TEXT")] = None
    base: Annotated[str | None, _about("Default: that of the old request.", "BRANCH")] = None
    artifact_class: Annotated[str | None, _about("Default: as before.", "TEXT")] = None
    github: GitHub = False


class Addressed(Step, kw_only=True):
    summary: Annotated[str, _about("What you changed.", "TEXT")]
    finding: Annotated[
        list[str],
        _about(
            "A finding that you fixed. Default: all that you did not dispute. Repeatable.", "ID"
        ),
    ] = []
    github: GitHub = False


class Question(Step, kw_only=True):
    finding: Annotated[str, _about("The finding in dispute, such as F-001.", "ID")]
    text: Annotated[str, _about("The question.", "TEXT")]


class Pause(Step, kw_only=True):
    reason: Reason


class Verdict(Step, kw_only=True):
    commit: Annotated[str, _about("The commit that you reviewed.", "REV")] = "HEAD"
    findings: Annotated[
        Findings | None,
        _about("The path of a review in Markdown, YAML or JSON.", "FILE"),
    ] = None
    ran: Annotated[list[str], _about("A command that passed. Repeatable.", "COMMAND")] = []
    model: Annotated[str | None, _about("The model that reviewed.", "NAME")] = None
    turns: Annotated[Natural | None, _about("Turns used.", "N")] = None
    input_tokens: Annotated[Natural | None, _about("Tokens read.", "N")] = None
    output_tokens: Annotated[Natural | None, _about("Tokens written.", "N")] = None
    seconds: Annotated[float | None, _about("Time used.", "N")] = None
    cost: Annotated[float | None, _about("Estimated cost.", "USD")] = None
    github: GitHub = False


class Feedback(Verdict, kw_only=True):
    finding: Annotated[
        list[str],
        _about("A finding, from P0 to P3. P0 and P1 block. Repeatable.", "'P1: [FILE:LINE:] TEXT'"),
    ] = []
    failed: Annotated[list[str], _about("A command that failed. Repeatable.", "COMMAND")] = []
    out_of_budget: Annotated[bool, _about("You ran out of turns or time: escalate.")] = False


class Lgtm(Verdict, kw_only=True):
    nit: Annotated[
        list[str], _about("Something to do after the merge. Repeatable.", "'[P2:] TEXT'")
    ] = []


class Escalate(Step, kw_only=True):
    reason: Annotated[str | None, _about("Why. Default: the feedback's reason.", "TEXT")] = None
    notify: Notify = None


class Timeout(Step, kw_only=True):
    reason: Reason = "no verdict came"
    notify: Notify = None


class Sanction(Step, kw_only=True):
    scope: Annotated[str, _about("What the author may go on with.", "TEXT")]
    until: Annotated[
        Literal["lgtm", "merged"] | None,
        _about("Allow every round before --breaker, and not just one."),
    ] = None
    breaker: Annotated[Positive | None, _about("The round that needs you again.", "N")] = None
    restart: Annotated[bool, _about("The scope is reworked: start again at round 1.")] = False
    reviewer: Annotated[str | None, _about("Who reviews from now on.", "NAME")] = None
    author: Annotated[str | None, _about("Who is the author from now on.", "NAME")] = None


class Authorize(Step, kw_only=True):
    merge: Annotated[bool, _about("The author may merge, once approved.")] = False
    files: Annotated[Natural | None, _about("The new budget of changed files.", "N")] = None
    minutes: Annotated[Natural | None, _about("The new budget of time.", "N")] = None


class Merge(Step, kw_only=True):
    merge_commit: Annotated[
        str | None, _about("The merge commit, if git has made it already.", "REV")
    ] = None
    method: Annotated[Literal["squash", "merge", "rebase"], _about("How GitHub merges.")] = "squash"
    notify: Notify = None
    github: GitHub = False


class Close(Step, kw_only=True):
    reason: Reason
    scope_reduced: Annotated[bool, _about("A human removed the scope in dispute.")] = False


class Nit(Step, kw_only=True):
    status: Annotated[
        Literal["adopted", "tracked", "resolved", "task", "accepted_risk"],
        _about("Its new status."),
    ]
    nit: Annotated[list[str], _about("The nit. Default: every open one. Repeatable.", "ID")] = []
    ref: Annotated[str | None, _about("The issue or task that tracks it.", "TEXT")] = None
    note: Annotated[str | None, _about("A note for the record.", "TEXT")] = None


class Inbox(Arguments, kw_only=True):
    project: ProjectName = None
    oacp_dir: OacpDir = None
    dry_run: DryRun = False


class Intake(Inbox, kw_only=True):
    as_feedback: Annotated[
        str | None, _about("Count this notification as feedback, if `gh` agrees.", "MESSAGE_ID")
    ] = None


class Archive(Inbox, kw_only=True):
    file: Annotated[
        str | None, _about("One message's file. Default: every finished message.", "NAME")
    ] = None
    digest: Annotated[
        str | None, _about("The file's digest. Default: the recorded one.", "SHA256")
    ] = None


class Status(Arguments, kw_only=True):
    pr: Annotated[Natural | None, _about("Only this pull request.", "N")] = None
    repo: Annotated[str | None, _about("Only this repository.", "OWNER/NAME")] = None
    project: Annotated[str | None, _about("Only this project.", "NAME")] = None
    oacp_dir: OacpDir = None
    all: Annotated[bool, _about("Include finished loops.")] = False
