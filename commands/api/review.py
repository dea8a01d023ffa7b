"""`Review`: the steps of `ledger review` as methods, typed by their argument structs."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Generic, ParamSpec, TypeVar

import msgspec

from ledger.errors import InputError
from ledger.results import ReviewStep
from loop_ledger.commands.workflows.review import arguments, catalog

_Options = ParamSpec("_Options")
_Result = TypeVar("_Result")


class _Step(Generic[_Options, _Result]):
    """A method that takes the fields of `shape`, and the step that it is named after."""

    def __init__(self, shape: Callable[_Options, object], result: type[_Result]) -> None:
        self._shape: Any = shape
        self._result = result

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name
        self.__doc__ = catalog.STEPS[name].help

    def __get__(self, review: "Review", _: type) -> Callable[_Options, _Result]:
        def take(*args: _Options.args, **options: _Options.kwargs) -> _Result:
            if args:
                raise InputError(f"{self._name} takes only keyword arguments. Name each one.")
            given = review._parse(options, self._shape, self._name)
            with review._working():
                summary = catalog.take(self._name, given, review._signer()).summary()
            return msgspec.convert(msgspec.to_builtins(summary), self._result)

        take.__doc__ = self.__doc__
        return take


class Review:
    """The review loop of one pull request. Get one from `Ledger.review`.

    A step takes its command's flags as keywords, and raises RefusedError if a rule forbids it.
    """

    def __init__(
        self,
        loop: dict[str, Any],
        signer: Callable[[], str],
        working: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._loop = loop
        self._signer = signer
        self._working = working

    request = _Step(arguments.Request, ReviewStep)
    question = _Step(arguments.Question, ReviewStep)
    addressed = _Step(arguments.Addressed, ReviewStep)
    pause = _Step(arguments.Pause, ReviewStep)
    supersede = _Step(arguments.Supersede, ReviewStep)
    head = _Step(arguments.Step, ReviewStep)
    timeout = _Step(arguments.Timeout, ReviewStep)
    escalate = _Step(arguments.Escalate, ReviewStep)
    nit = _Step(arguments.Nit, ReviewStep)
    start = _Step(arguments.Step, ReviewStep)
    feedback = _Step(arguments.Feedback, ReviewStep)
    lgtm = _Step(arguments.Lgtm, ReviewStep)
    sanction = _Step(arguments.Sanction, ReviewStep)
    authorize = _Step(arguments.Authorize, ReviewStep)
    merge = _Step(arguments.Merge, ReviewStep)
    close = _Step(arguments.Close, ReviewStep)
    intake = _Step(arguments.Intake, dict[str, Any])
    archive = _Step(arguments.Archive, dict[str, Any])

    def status(self) -> list[dict[str, Any]]:
        """Return this pull request's loops, as `ledger review status --json` gives them."""
        from loop_ledger.commands.workflows.review.status import status

        given = self._parse({}, arguments.Status, "status")
        with self._working():
            return [msgspec.to_builtins(loop.summary()) for loop in status(given).loops]

    def _parse(self, options: dict[str, Any], shape: Any, name: str) -> Any:
        shared = {key: value for key, value in self._loop.items() if key in shape.__struct_fields__}
        return arguments.parse(shared | options, shape, name)
