"""Keys of a findings file that nothing reads. A near miss is an error: it may hide bad news."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches

from ledger.text import shorten

OF_FILE = (
    *("findings", "nits", "qa_validation", "commands_run", "summary", "verdict", "blocking_count"),
    *("reviewed_head", "packet_id", "reviewer", "round", "created_at_utc"),
    *("source_review_packet", "leader_notes"),
)
OF_SUMMARY = ("verdict", "blocking_count", "non_blocking_count", "round", "reviewed_head")
OF_CHECKS = ("commands_run",)
_OTHER_NAMES = {
    "blocker": "blocking",
    "blocks": "blocking",
    "blocks_merge": "blocking",
    "must_fix": "blocking",
    "blockers": "findings",
    "issues": "findings",
    "commands": "commands_run",
    "validated_head": "reviewed_head",
}


def unread_keys(fields: Collection[str], known: Collection[str]) -> Iterator[str]:
    """A notice for each key that is not `known`. Raises ValueError for one that nearly is."""
    for key in fields:
        if key in known:
            continue
        written = str(key).lower()
        near = get_close_matches(_OTHER_NAMES.get(written, written), list(known), 1, cutoff=0.8)
        if near:
            raise ValueError(f"the key {shorten(str(key))!r} is not read. Write `{near[0]}`")
        if written in ("findings", "commands_run", "severity", "blocking"):
            raise ValueError(f"the key {shorten(str(key))!r} is not read there. Move it")
        yield f"the key {shorten(str(key))!r} is ignored"
