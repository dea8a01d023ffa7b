"""Every step by name, for the command line and any other caller. Cheap to import."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

from loop_ledger.commands.workflows.review import arguments


class Entry(NamedTuple):
    side: str
    module: str  # A step that gathers nothing, and acts on nothing, is just its decision.
    arguments: type[arguments.Arguments]
    help: str


_AUTHOR, _REVIEWER, _HUMAN, _OACP = "Author", "Reviewer", "Human", "OACP inbox"

STEPS: dict[str, Entry] = {
    "request": Entry(
        _AUTHOR, "author_steps", arguments.Request, "Ask for a review of the branch's head."
    ),
    "question": Entry(
        _AUTHOR, "decisions.replies", arguments.Question, "Dispute one finding, or answer."
    ),
    "addressed": Entry(
        _AUTHOR, "author_steps", arguments.Addressed, "Say that the feedback is dealt with."
    ),
    "pause": Entry(
        _AUTHOR, "decisions.replies", arguments.Pause, "Stop a started review, before a push."
    ),
    "supersede": Entry(
        _AUTHOR, "author_steps", arguments.Supersede, "Replace the live request, at no cost."
    ),
    "head": Entry(_AUTHOR, "author_steps", arguments.Step, "Record the branch's live head."),
    "timeout": Entry(
        _AUTHOR, "decisions.stops", arguments.Timeout, "Give up waiting for the verdict."
    ),
    "escalate": Entry(
        _AUTHOR, "decisions.stops", arguments.Escalate, "Stop until a human decides."
    ),
    "nit": Entry(_AUTHOR, "decisions.endings", arguments.Nit, "Adopt, track or settle nits."),
    "start": Entry(_REVIEWER, "decisions.verdicts", arguments.Step, "Say that you have begun."),
    "feedback": Entry(_REVIEWER, "reviewer_steps", arguments.Feedback, "Ask for changes."),
    "lgtm": Entry(
        _REVIEWER, "reviewer_steps", arguments.Lgtm, "Approve exactly the commit checked out."
    ),
    "sanction": Entry(
        _HUMAN, "decisions.stops", arguments.Sanction, "Let a stopped or closed loop go on."
    ),
    "authorize": Entry(
        _HUMAN, "decisions.stops", arguments.Authorize, "Let the author merge, or raise a budget."
    ),
    "merge": Entry(
        _HUMAN, "merge_step", arguments.Merge, "Record the merge; with --github, make it."
    ),
    "close": Entry(_HUMAN, "decisions.endings", arguments.Close, "End the loop without a merge."),
    "intake": Entry(_OACP, "intake", arguments.Intake, "Verify and record what has come in."),
    "archive": Entry(_OACP, "intake", arguments.Archive, "Archive messages that are done with."),
}


def function_of(name: str) -> Callable[[Any, str], dict[str, Any]]:
    """The step itself: it takes its arguments and the actor's name, and returns plain data."""
    module = STEPS[name].module
    step: Callable[..., Any] = getattr(import_module(f"{__package__}.{module}"), name)
    if module == "intake":
        return step
    from loop_ledger.commands.workflows.review.running import run_step

    if not module.startswith("decisions."):
        return partial(run_step, step)
    return partial(run_step, lambda turn, given: turn.record(turn.judge(step(turn.at, given))))
