"""The order of imported messages, whose whole-second timestamps often tie."""

import heapq
from bisect import bisect_left
from collections.abc import Sequence
from math import inf

from ledger.vocabulary.review import Addressed, Judgement, Message, Paused, Requested


def replay_order(messages: Sequence[tuple[str, Message]]) -> list[int]:
    """The indexes of (time, message) pairs, so that none comes before one that it refers to."""
    index_of = {m.message_id: i for i, (_, m) in enumerate(messages) if m.message_id}
    asked_at = sorted(at for at, m in messages if type(m) is Requested and not _supersedes(m))
    keys = []
    waits = [0] * len(messages)
    followers: dict[int, list[int]] = {}
    for index, (time, message) in enumerate(messages):
        parent = index_of.get(message.parent_message_id or "")
        number = _round(message)
        if number is None and parent is not None:
            number = _round(messages[parent][1])
        if number is None:
            number = 1 + bisect_left(asked_at, time) if type(message) is Requested else inf
        keys.append((time, number, _rank(message), message.message_id or "", index))
        for earlier in {parent, index_of.get(_supersedes(message) or "")}:
            if earlier is not None:
                waits[index] += 1
                followers.setdefault(earlier, []).append(index)
    ready = sorted(key for key in keys if not waits[key[-1]])
    smallest = iter(sorted(keys))
    taken: dict[int, None] = {}
    while len(taken) < len(keys):
        # With nothing ready, the rest wait on a cycle.
        index = (heapq.heappop(ready) if ready else next(smallest))[-1]
        if index not in taken:
            taken[index] = None
            for follower in followers.get(index, ()):
                waits[follower] -= 1
                if not waits[follower]:
                    heapq.heappush(ready, keys[follower])
    return list(taken)


def _round(message: Message) -> float | None:
    return getattr(message, "round", None)


def _supersedes(message: Message) -> str | None:
    return message.supersedes_message_id if type(message) is Requested else None


def _rank(message: Message) -> int:
    if type(message) is Requested:
        return 2 if message.supersedes_message_id else 0
    if isinstance(message, Judgement):
        return 3
    return 1 if type(message) is Paused else 4 if type(message) is Addressed else 5
