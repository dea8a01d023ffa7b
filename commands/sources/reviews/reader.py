"""Reads a review in any format. `ledger verdict`, `--findings`, `act` and `import` all use it."""

from typing import Final

from loop_ledger.commands.sources.reviews import structured
from loop_ledger.commands.sources.reviews.markdown import read_markdown
from loop_ledger.commands.sources.reviews.model import Reading

PLAIN_FORM: Final = (
    "Write `Verdict: APPROVED` or `Verdict: REJECTED` on a line of its own, with any reason in "
    "the next paragraph and each finding as `- [P1] TITLE (FILE:LINE)`; or give JSON that fits "
    "`ledger schema verdict`"
)


def read(text: str, role: str | None = None, *, is_decided: bool = False) -> Reading:
    """Read JSON of a known shape, or else Markdown. Raises UnreadableError.

    `role` is the reviewer's, in a findings cycle. Its name may then stand for the word `Verdict`,
    and ArcheFlow's heading may give a reason. `is_decided` says that the cycle has ended already,
    so that any approval may give one.
    """
    if structured.is_json(text):
        answer = structured.answer_in(text)
        if not isinstance(answer, str):
            return structured.read_verdict(answer)
        text = answer
    return read_markdown(text, role, is_decided=is_decided)
