"""Finds sessions that left a transcript, and nothing in the ledger."""

from collections.abc import Iterator
from contextlib import suppress

from ledger.chain import Chain
from ledger.text import counted, printable
from loop_ledger.commands.record.hooks import installation
from loop_ledger.commands.record.hooks.diagnosis import Said
from loop_ledger.commands.record.hosts import all_hosts
from loop_ledger.commands.record.hosts.transcripts import Transcript
from loop_ledger.commands.sources.transcripts import project_transcripts

_MEND = "Run `ledger import --sessions`."


def check_sessions(chain: Chain) -> Iterator[Said]:
    """One that hooks should have seen is a fault. One from before them is only history."""
    sessions = {t.stream: t for t in project_transcripts(chain.folder) if not t.agent_id}
    missed = [t for stream, t in sessions.items() if not chain.reader.stored.seqs_of(stream)]
    if sessions and not missed:
        yield "ok", f"the ledger knows of {counted(len(sessions), 'session')} with a transcript."
    root, older = installation.project_root(), len(missed)
    for host in all_hosts():
        since = installation.hooked_since(chain.folder, host, root)
        if unseen := [t for t in missed if t.host == host.name and _written_at(t) >= since]:
            older -= len(unseen)
            where = printable(f"{unseen[-1].session}, started in {unseen[-1].cwd}")
            fault = f"{host.title}'s hooks never recorded {counted(len(unseen), 'session')}"
            yield "fault", f"{fault} with a transcript, the last being {where}. {_MEND}"
    if older:
        count = counted(older, "session")
        yield "note", f"the transcripts of {count} without hooks were never recorded. {_MEND}"


def _written_at(transcript: Transcript) -> float:
    with suppress(OSError):
        return transcript.path.stat().st_mtime
    return 0
