"""Whether a message stands in its conversation, under the right parent, in the right round."""

from collections.abc import Iterator

from ledger.vocabulary.review import Message
from loop_ledger.projections.loop.inputs import Input
from loop_ledger.projections.loop.state import Loop
from loop_ledger.projections.model.problems import VIOLATION, WARNING, Problem, Rule

THREAD_MISMATCH = Rule("loop.thread-mismatch", VIOLATION)
PARENT_MISMATCH = Rule("loop.parent-mismatch", WARNING)
ROUND_SEQUENCE = Rule("loop.round-sequence", VIOLATION)

# An event of our own may leave out its conversation and parent: its stream says where it belongs.


def judge_conversation(loop: Loop, item: Input[Message]) -> Iterator[Problem]:
    named = item.data.conversation_id
    if named != loop.conversation and (named or item.imported):
        message = f"its conversation is {named or 'missing'}; the loop's is {loop.conversation}"
        yield THREAD_MISMATCH.at(item.event, message)


def names_parent(item: Input[Message]) -> bool:
    return item.imported or item.data.parent_message_id is not None


def wrong_parent(item: Input[Message], expected: str) -> Problem:
    named = item.data.parent_message_id or "missing"
    return PARENT_MISMATCH.at(item.event, f"its parent is {named}; expected {expected}")


def wrong_round(item: Input[Message], found: int, expected: int) -> Problem:
    return ROUND_SEQUENCE.at(item.event, f"it is for round {found}; expected round {expected}")
