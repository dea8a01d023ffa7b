"""Finds secrets in text by their shape, their name or their place, and hides nothing around them.

Every hook and every imported transcript comes through here, and a web page can be the input. So no
pattern searches the text: a few plain words are looked for, and patterns are tried only where one
stands. A pattern that can fail reads a bounded stretch, which keeps the time linear. Patterns are
compiled on first use, since compiling them all would take longer than the rest of a hook.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

from loop_ledger.commands.masking.named import NAME_CUES, holds_a_secret, named_secrets
from loop_ledger.commands.masking.placed import (
    PLACE_CUES,
    placed_secrets,
    reads_a_secret_store,
    stored_values,
)
from loop_ledger.commands.masking.shaped import is_in_key_after, shaped_secrets
from loop_ledger.commands.masking.text import Span, Text, compiled

__all__ = ["MASK", "holds_a_secret", "is_in_key_after", "mask", "reads_a_secret_store"]

MASK = "[masked]"
# Most texts are short and tell nothing. For those, one search is quicker than one for each word.
_SHORT = 400
_ANY_CUE = "|".join(re.escape(cue.decode()) for cue in (*NAME_CUES, *PLACE_CUES))


def mask(text: str, further: Iterable[str] = (), *, is_from_store: bool = False) -> str:
    """`further` are a team's patterns. `is_from_store` says that a secret store printed `text`."""
    for pattern in further:
        text = _hide(text, [_secret_of(match) for match in compiled(pattern).finditer(text)])
    spans = list(stored_values(text)) if is_from_store else []
    if len(text) >= 8:
        spans += _secrets_in(text)
    return _hide(text, spans) if spans else text


@lru_cache(maxsize=32)  # A call's result repeats its request.
def _secrets_in(whole: str) -> tuple[Span, ...]:
    text = Text(whole)
    spans = shaped_secrets(text)
    if len(whole) > _SHORT or compiled(_ANY_CUE).search(text.lowered.decode()):
        spans += named_secrets(text)
        spans += placed_secrets(text)
    return tuple(spans)


def _secret_of(match: re.Match[str]) -> Span:
    return match.span("secret" if match.groupdict().get("secret") else 0)


def _hide(text: str, spans: list[Span]) -> str:
    parts: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start == end:
            continue
        if start > done or not parts:
            parts += (text[done:start], MASK)
        done = max(done, end)
    return "".join(parts) + text[done:]
