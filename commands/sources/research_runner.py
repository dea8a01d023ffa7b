"""Imports research-runner's audit chains: `events/<run id>.jsonl`, with `keys/` beside it.

A chain gets the checks that research-runner's `audit-verify-chain` makes, with its reason codes.
"""

import glob
import re
from collections.abc import Container
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from ledger.errors import InputError
from ledger.format import jsondata
from ledger.format.entry import MAX_ATTACHMENT_SIZE, Entry
from ledger.format.public_keys import key_id, signature_holds
from ledger.format.times import parse_time
from ledger.text import storable
from ledger.vocabulary.common import SkillCall, SourceChanged
from ledger.vocabulary.gate import RUN_PREFIX, GateChain, GateExhausted, GateOther, GateReview
from ledger.write.drafts import Draft, make_draft
from loop_ledger.commands.masking import Masker, ledger_masker
from loop_ledger.commands.sources import javascript
from loop_ledger.commands.sources.job import Importer, ImportJob, position_id, storable_json
from loop_ledger.projections.self_review.policy import gate_stream
from loop_ledger.projections.self_review.state import GateFields

FORMAT = "research-runner"
_AUDIT_FOLDERS = (".maintainability/audit", "audit", "okrs/*/audit", "*/audit")
_KINDS = {
    "runtime": "skill_call llm_call",
    "agent": "self_review self_review_exhausted gap_loop review_received review_emitted "
    "redqueen_decisions",
    "workflow": "artifact_written state_transition human_gate rail_decision",
}
ORIGIN_OF_KIND = {kind: origin for origin, kinds in _KINDS.items() for kind in kinds.split()}
_TYPE_OF_KIND = {
    "skill_call": SkillCall.TYPE,
    "self_review": GateReview.TYPE,
    "self_review_exhausted": GateExhausted.TYPE,
}
_IDENTITY = ("run_id", "okr_id", "intent_thread_uuid", "phase")
_LONGEST_KEPT = 1000


class CheckedChain(msgspec.Struct):
    lines: list[dict[str, Any]]  # Those whose hashes and links hold.
    reason: str | None  # The first failure.

    def hash_of(self, line_number: int) -> str | None:
        within = 0 < line_number <= len(self.lines)
        return self.lines[line_number - 1]["event_hash"] if within else None


def find_chains(path: Path, transcripts: Container[Path]) -> list[Path]:
    if path.is_file():
        return [path] if path.suffix == ".jsonl" and _looks_like_chain(path) else []
    named = [file for folder in _AUDIT_FOLDERS for file in path.glob(f"{folder}/events/*.jsonl")]
    loose = [*path.glob("events/*.jsonl"), *path.glob("*.jsonl")]
    files = (f for f in {*named, *loose} if f not in transcripts and f.is_file())
    return sorted(file for file in files if not file.is_symlink() and _looks_like_chain(file))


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
        """Say how the file differs from what was imported. Growing is no change."""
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
        """Draft an event about the whole file, unless the last one of its type said the same."""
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
    reason = file.checked.reason
    change = file.change()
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


def check_chain(content: bytes, keys: dict[str, bytes]) -> CheckedChain:
    """Check a chain's hashes, links and signatures.

    `keys` maps each epoch, as JavaScript prints its number, to its public key.
    """
    lines: list[dict[str, Any]] = []
    texts = content.decode(errors="replace").split("\n")
    for number, text in enumerate((t for t in texts if t.strip(javascript.WHITESPACE)), 1):
        try:
            line = javascript.parse(text)
            fault = _line_fault(line, number, lines[-1]["event_hash"] if lines else None)
        except (ValueError, RecursionError):
            fault = "bad-jsonl"
        if fault:
            return CheckedChain(lines, f"{fault}-line-{number}")
        lines.append(line)
    return CheckedChain(lines, _signature_fault(lines, keys))


def epoch_of(line: dict[str, Any]) -> str | None:
    """Return the epoch that signed a sound line, or None for a workflow's line."""
    return javascript.number(line["signer_epoch"]) if "signer_epoch" in line else None


def parse_pem(pem: bytes) -> bytes | None:
    try:
        key = load_pem_public_key(pem)
    except (ValueError, UnsupportedAlgorithm):
        return None
    return key.public_bytes_raw() if isinstance(key, Ed25519PublicKey) else None


def _line_fault(line: Any, number: int, previous: str | None) -> str | None:
    event_id = line.get("event_id") if isinstance(line, dict) else None
    if type(event_id) is not float or event_id != number:
        return "event-id-mismatch"
    if line.get("prev_event_hash", "absent") != previous:
        return "prev-hash-mismatch"
    if not isinstance(line.get("event_hash"), str):
        return "missing-event-hash"
    if _hash(line) != line["event_hash"]:
        return "forged-hash"
    kind = line.get("event_kind")
    payload = line.get("payload")
    if not isinstance(kind, str) or (origin := ORIGIN_OF_KIND.get(kind)) is None:
        return "unknown-event-kind"
    if not isinstance(payload, dict) or payload.get("emitted_by") != origin:
        return "origin-kind-mismatch"
    is_signed = isinstance(line.get("signature"), str) and line["signature"]
    if origin == "workflow":
        if is_signed:
            return "workflow-event-with-signature"
        return "workflow-event-with-signer-epoch" if "signer_epoch" in line else None
    if not is_signed:
        return "unsigned-agent-event"
    return None if type(line.get("signer_epoch")) is float else "missing-signer-epoch"


def _hash(line: dict[str, Any]) -> str:
    blanked = line | {"event_hash": "", "signature": ""}
    if not isinstance(line.get("signature"), str):
        del blanked["signature"]
    return sha256(javascript.stringify(blanked, sort_keys=True).encode()).hexdigest()


def _signature_fault(lines: list[dict[str, Any]], keys: dict[str, bytes]) -> str | None:
    for number, line in enumerate(lines, 1):
        if (epoch := epoch_of(line)) is None:
            continue
        if not keys:
            return "public-key-missing"
        if epoch not in keys:
            return f"pub-key-missing-for-epoch-{epoch}-line-{number}"
        # Node reads hex up to the first character that is not hex, and so must we, to agree.
        digits = re.match(r"(?:[0-9a-fA-F]{2})*", line["signature"])
        signature = bytes.fromhex(digits[0] if digits else "")
        if not signature_holds(keys[epoch], signature, line["event_hash"].encode()):
            return f"signature-mismatch-line-{number}"
    return None


def line_draft(
    line: dict[str, Any],
    *,
    stream: str,
    actor: str,
    id: str,
    source: dict[str, object],
    key_ids: dict[str, str],
    masker: Masker,
) -> Draft:
    kind = line["event_kind"]
    event_type = _TYPE_OF_KIND.get(kind, GateOther.TYPE)
    payload = {k: v for k, v in line["payload"].items() if k not in ("_attachments", "team")}
    identity = {name: _brief(line.get(name)) for name in _IDENTITY}
    ours = {"identity": identity, "imported_from": source | _signing(line, key_ids)}
    if event_type == GateOther.TYPE:
        ours |= {"event_kind": kind}

    def draft(fields: dict[str, Any]) -> Draft:
        data = javascript.stringify(storable_json(masker.data(fields) | ours)).encode()
        return make_draft(
            event_type, stream=stream, actor=actor, data=data, id=id, at=time_of(line)
        )

    try:
        return draft(payload)
    except (InputError, RecursionError):
        # Too large or too deep for data. The rules get their fields; the attached file has all.
        kept = {
            name: _brief(payload[name]) for name in GateFields.__struct_fields__ if name in payload
        }
        return draft(kept | {"truncated": True})


def time_of(line: dict[str, Any]) -> str | None:
    with suppress(InputError):
        return parse_time(str(line.get("ts")))
    return None


def _signing(line: dict[str, Any], key_ids: dict[str, str]) -> dict[str, object]:
    origin = ORIGIN_OF_KIND[line["event_kind"]]
    epoch = epoch_of(line)
    facts = {"sender": origin, "role": origin, "position": line["event_id"]}
    facts |= {"event_hash": line["event_hash"], "signature": "verified" if epoch else "unsigned"}
    if epoch:
        facts |= {"epoch": epoch, "epoch_key": key_ids[epoch]}
        if (pem := line.get("public_key")) is not None:
            embedded = parse_pem(storable(str(pem)).encode())
            facts["embedded_key"] = key_id(embedded) if embedded else "(unreadable)"
    return facts


def _brief(value: object) -> object:
    if isinstance(value, dict | list):
        return f"({type(value).__name__})"
    return value[:_LONGEST_KEPT] if isinstance(value, str) else value


IMPORTER = Importer(
    "a folder with .maintainability/audit", "self-review chain", find_chains, import_chain
)
