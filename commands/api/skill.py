"""Records a block of a program, or each call of one of its functions, as a skill call."""

import inspect
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import wraps
from typing import Any, TypeVar, cast

from ledger.chain import Chain
from ledger.errors import InputError, LedgerError
from ledger.text import storable
from loop_ledger.commands.masking.settings import settings_or_safest
from loop_ledger.commands.record.hooks.cleaning import clean

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Fields = dict[str, object]


class Skill:
    """A context manager, whose value is a dict for further fields, and a decorator."""

    def __init__(self, name: str, chain: Chain, record: Callable[[_Fields], None]) -> None:
        self._name = name
        self._chain = chain
        self._record = record
        self._block: AbstractContextManager[_Fields] | None = None

    def __enter__(self) -> _Fields:
        if self._block is not None:
            raise InputError("this skill's block is running. Call `skill` again for another.")
        self._block = self._recording()
        return self._block.__enter__()

    def __exit__(self, *failure: Any) -> None:
        block = self._block
        self._block = None
        if block is not None:
            block.__exit__(*failure)

    async def __aenter__(self) -> _Fields:
        return self.__enter__()

    async def __aexit__(self, *failure: Any) -> None:
        self.__exit__(*failure)

    def __call__(self, function: _Function) -> _Function:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise InputError("a generator returns before it works. Use `with` inside it.")

        def call(*args: object, **kwargs: object) -> object:
            with self._recording():
                return function(*args, **kwargs)

        async def call_and_await(*args: object, **kwargs: object) -> object:
            with self._recording():
                return await function(*args, **kwargs)

        wrapper = call_and_await if inspect.iscoroutinefunction(function) else call
        return cast(_Function, wraps(function)(wrapper))

    @contextmanager
    def _recording(self) -> Iterator[_Fields]:
        further: _Fields = {}
        started = time.monotonic()
        try:
            yield further
        except BaseException as error:
            try:
                self._record(further | self._ending(started, error))
            except LedgerError as trouble:  # It must not hide the program's own error.
                error.add_note(f"The call of {self._name} was not recorded: {trouble}")
            raise
        self._record(further | self._ending(started, None))

    def _ending(self, started: float, error: BaseException | None) -> _Fields:
        duration_ms = round((time.monotonic() - started) * 1000, 1)
        is_ok = error is None or (isinstance(error, SystemExit) and not error.code)
        fields: _Fields = {"skill": self._name, "ok": is_ok, "duration_ms": duration_ms}
        if is_ok:
            return fields
        reason = storable("".join(traceback.format_exception_only(error)).strip())
        return fields | clean({"reason": reason}, settings_or_safest(self._chain.folder))
