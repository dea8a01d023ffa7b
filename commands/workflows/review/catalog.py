"""Every step by name, for the command line and MCP. It is cheap to import."""

from typing import TYPE_CHECKING, Any, NamedTuple

from loop_ledger.commands.workflows.review import arguments

if TYPE_CHECKING:
    from loop_ledger.commands.workflows.review.inbox import ArchiveResult, IntakeResult
    from loop_ledger.commands.workflows.review.turn import StepResult


class StepInfo(NamedTuple):
    side: str
    arguments: type[arguments.Arguments]
    help: str


STEPS: dict[str, StepInfo] = {
    "request": StepInfo("Author", arguments.Request, "Ask for a review of the branch's head."),
    "question": StepInfo("Author", arguments.Question, "Dispute a finding, or answer a dispute."),
    "addressed": StepInfo("Author", arguments.Addressed, "Say that the feedback is dealt with."),
    "pause": StepInfo("Author", arguments.Pause, "Pause a review, so that you can push."),
    "supersede": StepInfo("Author", arguments.Supersede, "Replace the request, in the same round."),
    "head": StepInfo("Author", arguments.Step, "Record where the branch is on the remote."),
    "timeout": StepInfo("Author", arguments.Timeout, "Give up waiting for the verdict."),
    "escalate": StepInfo("Author", arguments.Escalate, "Stop until a human decides."),
    "nit": StepInfo("Author", arguments.Nit, "Adopt, track or settle nits."),
    "start": StepInfo("Reviewer", arguments.Step, "Say that you have begun the review."),
    "feedback": StepInfo("Reviewer", arguments.Feedback, "Ask for changes."),
    "lgtm": StepInfo("Reviewer", arguments.Lgtm, "Approve exactly the commit checked out."),
    "sanction": StepInfo("Human", arguments.Sanction, "Let a stopped or closed loop go on."),
    "authorize": StepInfo("Human", arguments.Authorize, "Let the author merge, or raise a budget."),
    "merge": StepInfo("Human", arguments.Merge, "Record the merge; with --github, make it."),
    "close": StepInfo("Human", arguments.Close, "End the loop without a merge."),
    "intake": StepInfo("OACP inbox", arguments.Intake, "Verify and record new messages."),
    "archive": StepInfo("OACP inbox", arguments.Archive, "Archive finished messages."),
}


def take(name: str, given: Any, actor: str) -> "StepResult | IntakeResult | ArchiveResult":
    """Take the step of that name as `actor`. `given` is an instance of its arguments."""
    from loop_ledger.commands.workflows.review import inbox, steps, turn

    if name == "intake":
        return inbox.intake(given, actor)
    if name == "archive":
        return inbox.archive(given, actor)
    return turn.run_step(getattr(steps, name), given, actor)
