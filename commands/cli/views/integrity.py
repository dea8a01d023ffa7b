"""What a verification tells a person."""

from ledger.errors import UnsupportedError
from ledger.text import counted
from loop_ledger.queries.audit.integrity import Integrity


def integrity_lines(integrity: Integrity) -> list[str]:
    verified = integrity.verified
    error = integrity.verified.error
    count = counted(verified.entries_held or verified.size, "entry", "entries")
    if isinstance(error, UnsupportedError):
        return [f"Chain verified for {count} only: {error.message}"]
    if error is not None:
        where = f" at entry {error.seq}" if error.seq else ""
        lines = [f"Chain BROKEN{where} [{error.code}]: {error.message.removesuffix('.')}."]
        if not error.message.endswith("."):
            local = "" if integrity.checks.file else ", or start a successor with `ledger recover`"
            lines.append(f"  Keep this copy as evidence. Compare it with a trusted one{local}.")
        return lines
    extent = f" (the stream {verified.only_stream}, and trust)" if verified.only_stream else ""
    pinned = "" if integrity.checks.root is None else " (pinned)"
    lines = [
        f"Chain intact: {count}{extent}",
        f"  head      {verified.head}",
        f"  root key  {verified.trust.root_key}{pinned}",
    ]
    if integrity.checkpoint_size is not None:
        how = "proved against" if verified.only_stream else "matches"
        lines.append(f"  {how} the checkpoint of {integrity.checkpoint_size:,} entries")
    if integrity.witnessed_at is not None:
        lines.append(f"  witnessed at {integrity.witnessed_at[:19]}Z")
    for seq in verified.unerased:
        mend = "" if integrity.checks.file else f"; run `ledger redact {seq} --reason TEXT` again"
        lines.append(f"  entry {seq} is redacted, yet its data is still in this copy{mend}")
    return lines


def not_checked_lines(notes: list[str]) -> list[str]:
    return ["", "Not checked", *(f"  {note}" for note in notes)] if notes else []
