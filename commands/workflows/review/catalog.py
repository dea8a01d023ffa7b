"""Every step by name, for the command line and any other caller. Cheap to import."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

from loop_ledger.commands.workflows.review import arguments


class Entry(NamedTuple):
    side: str
    module: str
    arguments: type[arguments.Arguments]
    help: str


_AUTHOR, _REVIEWER, _HUMAN, _OACP = "Author", "Reviewer", "Human", "OACP inbox"

STEPS: dict[str, Entry] = {
    "request": Entry(
        _AUTHOR, "request_steps", arguments.Request, "Ask for a review of the branch's head."
    ),
    "question": Entry(
        _AUTHOR, "author_steps", arguments.Question, "Dispute one finding, or answer."
    ),
    "addressed": Entry(
        _AUTHOR, "author_steps", arguments.Addressed, "Say that the feedback is dealt with."
    ),
    "pause": Entry(
        _AUTHOR, "author_steps", arguments.Pause, "Stop a started review, before a push."
    ),
    "supersede": Entry(
        _AUTHOR, "request_steps", arguments.Supersede, "Replace the live request, at no cost."
    ),
    "head": Entry(_AUTHOR, "author_steps", arguments.Step, "Record the branch's live head."),
    "timeout": Entry(
        _AUTHOR, "escalation_steps", arguments.Timeout, "Give up waiting for the verdict."
    ),
    "escalate": Entry(
        _AUTHOR, "escalation_steps", arguments.Escalate, "Stop until a human decides."
    ),
    "nit": Entry(_AUTHOR, "ending_steps", arguments.Nit, "Adopt, track or settle nits."),
    "start": Entry(_REVIEWER, "reviewer_steps", arguments.Step, "Say that you have begun."),
    "feedback": Entry(_REVIEWER, "reviewer_steps", arguments.Feedback, "Ask for changes."),
    "lgtm": Entry(
        _REVIEWER, "reviewer_steps", arguments.Lgtm, "Approve exactly the commit checked out."
    ),
    "sanction": Entry(_HUMAN, "escalation_steps", arguments.Sanction, "Let a stopped loop go on."),
    "authorize": Entry(
        _HUMAN, "escalation_steps", arguments.Authorize, "Let the author merge, or raise a budget."
    ),
    "merge": Entry(
        _HUMAN, "ending_steps", arguments.Merge, "Record the merge; with --github, make it."
    ),
    "close": Entry(_HUMAN, "ending_steps", arguments.Close, "End the loop without a merge."),
    "intake": Entry(_OACP, "intake", arguments.Intake, "Verify and record what has come in."),
    "archive": Entry(_OACP, "intake", arguments.Archive, "Archive messages that are done with."),
}


def function_of(name: str) -> Callable[[Any, str], dict[str, Any]]:
    """The step itself: it takes its arguments and the actor's name, and returns plain data."""
    module = import_module(f"{__package__}.{STEPS[name].module}")
    step: Callable[[Any, str], dict[str, Any]] = getattr(module, name)
    return step
