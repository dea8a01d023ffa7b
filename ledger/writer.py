"""Appending to a chain."""

import time
from collections.abc import Iterator, Mapping, Sequence

from ledger import checks, jsondata
from ledger.drafts import Draft, Receipt
from ledger.errors import ConflictError, RefusedError
from ledger.format import Entry, Header, Record, entry_hash, read_header
from ledger.keyring import Keyring, Signer
from ledger.reader import Reader
from ledger.sealing import Ends, new_id, seal
from ledger.store import layout
from ledger.store.base import Row, Store
from ledger.store.layout import ENTRIES, bad_index, id_index, key_index, stream_index
from ledger.times import now
from ledger.trust import TRUST_STREAM, TrustRuleError
from ledger.vocabulary import may_write, payload_of

_CHUNK_EVENTS = 2000
_CHUNK_BYTES = 8 << 20
_MAX_REMEMBERED_STREAMS = 50_000


class Writer:
    def __init__(self, store: Store, reader: Reader, keyring: Keyring) -> None:
        self._store, self._reader, self._keyring = store, reader, keyring
        self._ends = Ends()
        self._signed: dict[str, str | None] = {}  # The newest entry that we signed, by key.

    def append(
        self, drafts: Sequence[Draft], expect: Mapping[str, int] | None = None
    ) -> list[Receipt]:
        """Commit all of `drafts` or none, and return their receipts once they are on disk.

        A repeated id gets its first receipt back. `expect` maps streams to the version that the
        caller read; if one has moved, ConflictError tells the caller to decide again.
        """
        if not drafts:
            return []
        self._signers(drafts)  # A passphrase must be asked for before the lock is taken.
        ids = [draft.id or new_id() for draft in drafts]
        with self._store.writing():
            try:
                return self._commit(drafts, ids, expect or {})
            except BaseException:
                self._ends = Ends()  # They may have moved past entries that were never stored.
                raise

    def append_batch(self, drafts: Sequence[Draft]) -> Iterator[list[Receipt]]:
        """Check all of `drafts`, then commit them in chunks, so other writers get their turn."""
        chunks = list(_chunks(drafts))
        if len(chunks) > 1:
            self._signers(drafts)
            self._recorded_before(drafts)
        for number, chunk in enumerate(chunks):
            if number:
                time.sleep(0.001)  # Long enough for a queued writer to wake and take the lock.
            yield self.append(chunk)

    def _commit(
        self, drafts: Sequence[Draft], ids: list[str], expect: Mapping[str, int]
    ) -> list[Receipt]:
        self._find_head()
        signers = self._signers(drafts)
        self._find_ends({d.stream for d in drafts}.union(expect), list(signers.values()))
        ends, recorded_at = self._ends, now()
        for stream, version in expect.items():
            if ends.versions[stream] != version:
                raise ConflictError(f"the stream {stream} changed meanwhile. Retry.")
        repeats = self._recorded_before(drafts)
        receipts: list[Receipt] = []
        sealed: list[tuple[Header, Record]] = []
        blobs: dict[str, bytes] = {}
        for draft, id in zip(drafts, ids, strict=True):
            if draft.id is not None and (first := repeats.get((draft.actor, id))):
                receipts.append(first)
                continue
            header, record = seal(draft, id, signers[draft.actor], ends, recorded_at)
            sealed.append((header, record))
            receipt = (header.seq, ends.head or "", header.stream, header.version, id)
            receipts.append(Receipt(*receipt, duplicate=False))
            if draft.id is not None:
                repeats[draft.actor, id] = Receipt(*receipt, duplicate=True)
            if draft.blobs:
                blobs.update(draft.blobs)
        if sealed:
            if TRUST_STREAM in ends.versions:
                self._check_trust_rules(sealed)
            self._store.insert(layout.rows_of(sealed) + self._new_blob_rows(blobs))
            for signer in signers.values():
                self._signed[signer.grant.key] = ends.newest_by_key[signer.grant.key]
            if TRUST_STREAM in ends.versions:
                self._ends = Ends()  # So that the next append reads the new trust.
        return receipts

    def _signers(self, drafts: Sequence[Draft]) -> dict[str, Signer]:
        """Find each actor's key, and refuse what its role may not write."""
        trust = self._reader.known_trust
        signers: dict[str, Signer] = {}
        for actor, event_type, imported in {(d.actor, d.type, d.imported) for d in drafts}:
            if not self._keyring.has_loaded(actor, trust):
                trust = self._reader.trust()
            signer = signers[actor] = self._keyring.signer(actor, trust)
            _check_role(signer, event_type, imported=imported)
        return signers

    def _find_head(self) -> None:
        """Forget the remembered ends, unless the newest entry is still the one they follow."""
        size, state = self._store.newest([ENTRIES]).get(ENTRIES, (0, b""))
        record = layout.unpack(state)
        head = entry_hash(record)
        if (size, head) != (self._ends.size, self._ends.head):
            read_header(record[0], size)
            self._reader.trust()
            self._ends = Ends(size, head)
        elif len(self._ends.versions) > _MAX_REMEMBERED_STREAMS:
            self._ends.versions.clear()

    def _find_ends(self, streams: set[str], signers: list[Signer]) -> None:
        ends = self._ends
        unknown_streams = {stream_index(s): s for s in streams if s not in ends.versions}
        unknown_keys = {
            key_index(s.grant.key): s.grant
            for s in signers
            if s.grant.key not in ends.newest_by_key
        }
        if not unknown_streams and not unknown_keys:
            return
        rows = self._store.newest([*unknown_streams, *unknown_keys])
        seqs = {
            index: version if index in unknown_keys else layout.seqs_in(state)[-1]
            for index, (version, state) in rows.items()
        }
        records = dict(zip(seqs, self._reader.stored.records(list(seqs.values())), strict=True))
        for index, stream in unknown_streams.items():
            ends.versions[stream] = 0
            if index in rows:
                header = read_header(records[index][0], seqs[index])
                if (header.stream, header.version) != (stream, rows[index][0]):
                    raise bad_index(f"the index of the stream {stream} points at another entry")
                ends.versions[stream] = header.version
        for index, grant in unknown_keys.items():
            own = entry_hash(records[index]) if index in rows else None
            # Our next signature will vouch for this entry, so it had better be ours.
            if own and own != self._signed.get(grant.key) and not grant.signed(records[index]):
                raise checks.bad_signature(seqs[index])
            ends.newest_by_key[grant.key] = own

    def _recorded_before(self, drafts: Sequence[Draft]) -> dict[tuple[str, str], Receipt]:
        """Receipts for the ids that are in the chain. Refuses an id reused for other content."""
        named: dict[str, Draft] = {}
        for draft in drafts:
            if draft.id is not None:
                first = named.setdefault(id_index(draft.actor, draft.id), draft)
                if first is not draft and not _repeats(draft, first.type, first.stream, first.data):
                    raise _id_reused(draft, "an earlier event of this batch")
        if not (rows := self._store.newest(named) if named else {}):
            return {}
        entries = self._reader.entries([layout.seqs_in(state)[0] for _, state in rows.values()])
        return {
            (entry.header.actor, entry.header.id): _first_receipt(named[index], entry)
            for index, entry in zip(rows, entries, strict=True)
        }

    def _check_trust_rules(self, sealed: list[tuple[Header, Record]]) -> None:
        trial = self._reader.trust().until(self._ends.size)
        for header, record in sealed:
            try:
                if header.stream == TRUST_STREAM:
                    checks.extend_trust(trial, record, header.seq)
            except TrustRuleError as error:
                message = f"{header.type} is refused: {error.reason}. See `ledger key list`."
                raise RefusedError(message, code="trust-rule") from None

    def _new_blob_rows(self, blobs: dict[str, bytes]) -> list[Row]:
        return [
            (layout.blob_index(digest), 1, content)
            for digest, content in blobs.items()
            if self._reader.stored.blob(digest) is None
        ]


def _check_role(signer: Signer, event_type: str, *, imported: bool) -> None:
    name, role = signer.grant.name, signer.grant.role
    if imported and role != "importer":
        raise RefusedError(
            f"only an importer's data may carry `imported_from`, and {name} has the role {role}. "
            "Remove the field, or use `ledger import`.",
            code="role-not-allowed",
        )
    if not may_write(role, event_type) and (payload := payload_of(event_type)):
        raise RefusedError(
            f"{name} has the role {role}, which may not write {event_type}. "
            f"Sign it as a name with the role {' or '.join(sorted(payload.ROLES))}.",
            code="role-not-allowed",
        )


def _repeats(draft: Draft, event_type: str, stream: str, data: bytes) -> bool:
    same_place = (draft.type, draft.stream) == (event_type, stream)
    return same_place and jsondata.same_value(draft.data, data)


def _first_receipt(draft: Draft, entry: Entry) -> Receipt:
    header = entry.header
    if (header.actor, header.id) != (draft.actor, draft.id):
        raise bad_index(f"the index of the id {draft.id} points at another entry")
    # Redacted data cannot be compared, and a retry must not bring it back.
    if entry.data is not None and not _repeats(draft, header.type, header.stream, entry.data):
        raise _id_reused(draft, f"entry {header.seq}")
    return Receipt(header.seq, entry.hash, header.stream, header.version, header.id, duplicate=True)


def _id_reused(draft: Draft, where: str) -> RefusedError:
    return RefusedError(
        f"{draft.actor} already used the id {draft.id!r} for {where}, with other content. "
        "Give this event an id of its own.",
        code="id-reused",
    )


def _chunks(drafts: Sequence[Draft]) -> Iterator[Sequence[Draft]]:
    start = size = 0
    for end, draft in enumerate(drafts, 1):
        size += len(draft.data)
        if draft.blobs:
            size += sum(len(content) for _, content in draft.blobs)
        if end - start == _CHUNK_EVENTS or size > _CHUNK_BYTES or end == len(drafts):
            yield drafts[start:end]
            start, size = end, 0
