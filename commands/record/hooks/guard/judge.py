"""Gives a ruling in time, whatever happens. The server keeps one judge, and so its folds."""

import threading
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from ledger.errors import LedgerError
from ledger.text import storable
from ledger.vocabulary.session import SessionEnded
from loop_ledger.commands.record.hooks.bearings import GUARD_SECONDS
from loop_ledger.commands.record.hooks.guard.questions import Question, Ruling, failure

if TYPE_CHECKING:
    from loop_ledger.queries.audit.following import Follower


class Judge:
    """For any number of threads. It loads and opens nothing until it is asked."""

    def __init__(self, folder: str, *, keeps_up: bool = False) -> None:
        self._folder, self._keeps_up = folder, keeps_up
        self._follower: Follower | None = None
        self._lock = threading.Lock()

    def rule(self, question: Question, seconds: float = GUARD_SECONDS) -> Ruling:
        """Work that takes too long goes on unheeded, and leaves the fold warm for the next."""
        rulings: SimpleQueue[Ruling] = SimpleQueue()
        try:
            threading.Thread(target=self._work, args=(question, rulings), daemon=True).start()
            return rulings.get(timeout=seconds)
        except Empty:
            return failure("it took too long")
        except RuntimeError:
            return failure("it could not start a thread")

    def close(self) -> None:
        if self._follower:
            self._follower.close()

    def _work(self, question: Question, rulings: "SimpleQueue[Ruling]") -> None:
        try:
            from loop_ledger.commands.record.hooks.guard.deciding import decide
            from loop_ledger.queries.audit.following import Follower

            with self._lock:
                follower = self._follower = self._follower or Follower(self._folder, GUARD_SECONDS)
            own = question.events[-1]
            followed = follower.follow(own.stream)
            rulings.put(decide(question, followed))
        except LedgerError as error:
            rulings.put(failure(storable(error.message)))
        except Exception as error:  # Its message may quote what must not be recorded.
            rulings.put(failure(f"internal error ({type(error).__name__})"))
        else:
            with suppress(Exception):  # The next question meets the same error, and tells of it.
                if own.type == SessionEnded.TYPE:
                    follower.forget(own.stream)
                elif self._keeps_up:
                    followed.keep_up()
