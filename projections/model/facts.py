"""What a stream tells the rules that read across streams."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import msgspec

from loop_ledger.projections.model.problems import Problem, Unjudged


class Fact(msgspec.Struct, tag=True, kw_only=True, omit_defaults=True, gc=False):
    """Small, since facts are saved and kept in memory for every stream.

    A subject is text such as `pr/7`: its kind, a slash, and a name.
    """

    # A cross rule may raise a problem in the stream of a judged fact, and in no other. The rest are
    # witnesses. That is what lets a new event rejudge only a few streams.
    IS_JUDGED: ClassVar[bool] = False

    stream: str

    def subjects(self) -> Iterable[str]:
        """Where it meets the facts of other streams."""
        return ()

    def asks(self) -> Iterable[str]:
        """Of a judged fact: the subjects of its witnesses. Those who ask alike do not meet."""
        return ()

    def lists(self) -> Iterable[str]:
        """Further names under which a command may look its stream up. No rule reads them."""
        return ()


class CrossRule(msgspec.Struct, frozen=True):
    """Judges one fact against the witnesses that it asks for, which come sorted by stream."""

    judged: type[Fact]
    judge: Callable[[Any, list[Any]], Iterable[Problem | Unjudged]]
