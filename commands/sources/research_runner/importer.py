"""Imports research-runner's audit chains: `events/<run id>.jsonl`, with `keys/` beside it."""

import glob
import re
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec

from ledger.format import jsondata
from ledger.format.entry import MAX_ATTACHMENT_SIZE, Entry
from ledger.format.public_keys import key_id
from ledger.text import storable
from ledger.vocabulary.common import SourceChanged
from ledger.vocabulary.gate import GateChain
from ledger.write.drafts import Draft, make_draft
from loop_ledger.commands.masking import ledger_masker
from loop_ledger.commands.sources.job import Importer, ImportJob, position_id
from loop_ledger.commands.sources.research_runner.chain_check import (
    CheckedChain,
    check_chain,
    epoch_of,
    parse_pem,
)
from loop_ledger.commands.sources.research_runner.chain_events import line_draft, time_of
from loop_ledger.projections.self_review.policy import RUN_PREFIX, gate_stream

FORMAT = "research-runner"
_AUDIT_FOLDERS = (".maintainability/audit", "audit", "okrs/*/audit", "*/audit")


def find_chains(path: Path) -> list[Path]:
    if path.is_file():
        return [path] if path.suffix == ".jsonl" and _looks_like_chain(path) else []
    named = [file for folder in _AUDIT_FOLDERS for file in path.glob(f"{folder}/events/*.jsonl")]
    loose = [*path.glob("events/*.jsonl"), *path.glob("*.jsonl")]
    files = (f for f in {*named, *loose} if f.is_file() and not f.is_symlink())
    return sorted(file for file in files if _looks_like_chain(file))


def _looks_like_chain(file: Path) -> bool:
    audit = file.parent.parent
    is_home = ".maintainability" in audit.parts[-2:-1] or "okrs" in audit.parts[-3:-2]
    if audit.name == "audit" and is_home:
        return True  # Even if it is empty or ruined, which is then worth recording.
    with suppress(OSError), file.open("rb") as opened:
        return b'"event_kind"' in opened.read(1 << 16)
    return False


class _ChainFile:
    """One chain as it is now, and its stream as earlier imports left it."""

    def __init__(self, job: ImportJob, path: Path) -> None:
        self._actor = job.actor
        self.run_id = storable(path.stem)
        audit = path.parent.parent
        is_planning = not self.run_id.startswith(RUN_PREFIX) and "okrs" in audit.parts[-3:-2]
        self.stream = gate_stream(
            f"{audit.parent.name}/{self.run_id}" if is_planning else self.run_id
        )
        self.recorded = [entry for entry in job.recorded(self.stream) if entry.role == "importer"]
        self._keys = _read_keys(audit / "keys", path.stem)
        self.key_ids = {epoch: key_id(key) for epoch, key in self._keys.items()}
        self.content, self.checked = self._read(path)
        self.source: dict[str, Any] = {
            "format": FORMAT,
            "source": storable(path.name),
            "sha256": sha256(self.content).hexdigest(),
        }

    def _read(self, path: Path) -> tuple[bytes, CheckedChain]:
        try:
            with path.open("rb") as file:
                content = file.read(MAX_ATTACHMENT_SIZE + 1)
        except OSError as error:
            return b"", CheckedChain([], f"read-failed: {error.strerror}")
        if len(content) > MAX_ATTACHMENT_SIZE:
            return b"", CheckedChain([], "read-failed: the file is over 64 MiB")
        return content, check_chain(content, self._keys)

    def earlier(self, event_type: str) -> list[Entry]:
        return [entry for entry in self.recorded if entry.header.type == event_type]

    def change(self) -> tuple[str, str] | None:
        """How the file departs from what was imported. Growing is no departure."""
        if (self.checked.reason or "").startswith("read-failed"):
            return None
        for entry in self.earlier(GateChain.TYPE):
            before = jsondata.decode(entry.data or b"{}")
            with suppress(KeyError, TypeError, AttributeError):  # Redacted, or not our own record.
                if change := self._change_since(before):
                    return change
        return None

    def _change_since(self, before: dict[str, Any]) -> tuple[str, str] | None:
        for epoch, key in before["keys"].items():
            if self.key_ids.get(epoch, key) != key:
                return "key-changed", f"the key of epoch {epoch} was {key}"
        count = before["events"]
        start = sha256(self.content[: before["size"]]).hexdigest()
        if start == before["imported_from"]["sha256"]:
            return None
        if self.checked.hash_of(count) == before["head"] and (
            before["ok"] or not self.checked.reason
        ):
            return None  # The same lines: only line ends changed, or a torn last line was dropped.
        if not self.checked.reason and len(self.checked.lines) < count:
            return "cut-short", f"it had {count} events, and now has {len(self.checked.lines)}"
        return "altered", f"its first {count} events no longer end in {before['head']}"

    def new_lines(self) -> list[Draft]:
        known = {entry.header.id for entry in self.recorded}
        masker = ledger_masker()
        place = {"stream": self.stream, "actor": self._actor}
        return [
            line_draft(
                line, **place, id=id, source=self.source, key_ids=self.key_ids, masker=masker
            )
            for number, line in enumerate(self.checked.lines, 1)
            if (id := position_id(self.stream, "line", number)) not in known
        ]

    def verdict(self) -> dict[str, object]:
        lines = self.checked.lines
        return {
            "run_id": self.run_id,
            "ok": self.checked.reason is None,
            "reason": self.checked.reason,
            "events": len(lines),
            "head": self.checked.hash_of(len(lines)),
            "sealed": any(epoch_of(line) for line in lines),
            "keys": self.key_ids,
            "size": len(self.content),
        }

    def record(self, event_type: str, fields: dict[str, object], *, force: bool) -> list[Draft]:
        """A statement about the whole file, unless the last one of its type said the same."""
        data = fields | {"imported_from": self.source}
        earlier = self.earlier(event_type)
        if earlier and not force:
            last = jsondata.decode(earlier[-1].data or jsondata.encode(data))
            if all(last.get(name) == value for name, value in data.items()):
                return []
        # After a redaction, attaching the file again would bring the erased text back.
        may_attach = all(entry.data is not None for entry in self.recorded)
        lines = self.checked.lines
        draft = make_draft(
            event_type,
            stream=self.stream,
            actor=self._actor,
            data=data,
            id=position_id(self.stream, event_type, len(earlier)),
            at=time_of(lines[-1]) if lines and event_type == GateChain.TYPE else None,
            attachments=[(self.source["source"], self.content)] if may_attach else [],
        )
        return [draft]


def import_chain(job: ImportJob, path: Path) -> None:
    file = _ChainFile(job, path)
    reason, change = file.checked.reason, file.change()
    if reason:
        job.notice(path.name, f"fails its own checks ({reason}), and is recorded as failing")
    if change:
        job.notice(path.name, f"is not as it was imported before: {change[1]}")
        changed = SourceChanged(FORMAT, file.source["source"], *change, file.source["sha256"])
        job.add(file.record(changed.TYPE, msgspec.to_builtins(changed), force=False))
    if reason or not change:
        lines = [] if reason else file.new_lines()
        job.add(lines + file.record(GateChain.TYPE, file.verdict(), force=bool(lines)))


def _read_keys(folder: Path, run_id: str) -> dict[str, bytes]:
    keys = {}
    for path in sorted(folder.glob(glob.escape(run_id) + ".epoch-*.pub.pem")):
        epoch = re.fullmatch(r"\.epoch-([0-9]{1,15})\.pub\.pem", path.name[len(run_id) :])
        if epoch and path.is_file():
            with suppress(OSError), path.open("rb") as file:
                if key := parse_pem(file.read(1 << 16)):
                    keys[str(int(epoch[1]))] = key
    return keys


IMPORTER = Importer(
    FORMAT, "a folder with .maintainability/audit", "self-review chain", find_chains, import_chain
)
