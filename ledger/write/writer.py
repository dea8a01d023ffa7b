"""Appends drafts to a chain: checks who may sign them, queues for the lock, and commits."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ledger.errors import ConflictError, RefusedError, StoreUnavailableError
from ledger.format import jsondata
from ledger.format.entry import Entry, Header, Record
from ledger.format.times import now
from ledger.format.trust import TRUST_STREAM, TrustRuleError
from ledger.keys import Keyring, Signer
from ledger.store import layout
from ledger.store.base import Newest, Row, Store
from ledger.store.layout import bad_index, id_index
from ledger.verify import entry_checks
from ledger.verify.reader import Reader
from ledger.vocabulary import may_write, payload_of
from ledger.vocabulary.base import HUMANS
from ledger.write.decisions import DECISIONS, decides, require_a_person
from ledger.write.drafts import Draft, Receipt
from ledger.write.sealing import EndFinder, Ends, new_id, seal

_CHUNK_EVENTS = 2000
_CHUNK_BYTES = 8 << 20
_ATTEMPTS = 50


class Writer:
    def __init__(
        self, store: Store, reader: Reader, keyring: Keyring, *, is_for_another: bool
    ) -> None:
        self._store = store
        self._reader = reader
        self._keyring = keyring
        self._ends = EndFinder(reader)
        self._is_for_another = is_for_another

    def require_a_person(self, event_type: str, human: str) -> None:
        """Refuse this decision if an agent is taking it. `append` checks that by itself."""
        require_a_person(self._reader, event_type, human, is_for_another=self._is_for_another)

    def append(
        self, drafts: Sequence[Draft], expect: Mapping[str, int] | None = None
    ) -> list[Receipt]:
        """Commit all of `drafts` or none, and return their receipts once they are on disk.

        A repeated id gets its first receipt back. `expect` maps streams to the version that the
        caller read; if one has moved, ConflictError tells the caller to decide again.
        """
        if not drafts:
            return []
        ids = [draft.id or new_id() for draft in drafts]
        streams = {draft.stream for draft in drafts}.union(expect or ())
        named = _by_id(drafts)
        for _ in range(_ATTEMPTS):
            signers = self._signers(drafts)  # Before the lock: it may ask for a passphrase.
            grants = [signer.grant for signer in signers.values()]
            with self._store.writing([*self._ends.indexes_for(streams, grants), *named]) as rows:
                if (ends := self._ends.find(rows, streams, grants)) is None:
                    continue
                for stream, version in (expect or {}).items():
                    if ends.versions[stream] != version:
                        raise ConflictError(f"the stream {stream} changed meanwhile. Retry.")
                repeats = self._first_receipts(named, rows) if named else {}
                try:
                    return self._commit(zip(drafts, ids, strict=True), signers, ends, repeats)
                except ConflictError:  # We lost the lock, as when a connection drops.
                    continue
        raise StoreUnavailableError(
            "the store keeps refusing this entry as a conflict. Retry, then run `ledger verify`."
        )

    def append_batch(self, drafts: Sequence[Draft]) -> Iterator[list[Receipt]]:
        """Check all of `drafts`, then commit them in chunks, so other writers get their turn."""
        chunks = list(_chunks(drafts))
        if len(chunks) > 1:
            self._signers(drafts)
            named = _by_id(drafts)
            self._first_receipts(named, self._store.newest(named))
        for number, chunk in enumerate(chunks):
            if number:
                time.sleep(0.001)  # Long enough for a queued writer to wake and take the lock.
            yield self.append(chunk)

    def _commit(
        self,
        drafts: Iterable[tuple[Draft, str]],
        signers: dict[str, Signer],
        ends: Ends,
        repeats: dict[tuple[str, str], Receipt],
    ) -> list[Receipt]:
        recorded_at = now()
        receipts: list[Receipt] = []
        sealed: list[tuple[Header, Record]] = []
        blobs: dict[str, bytes] = {}
        for draft, id in drafts:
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
            rows = layout.rows_of(sealed)
            self._store.insert(rows + self._new_blob_rows(blobs))
            self._ends.remember(rows, ends)
        return receipts

    def _signers(self, drafts: Sequence[Draft]) -> dict[str, Signer]:
        """Find each actor's key, and refuse what its role, or an agent, may not write."""
        trust = self._reader.known_trust
        signers: dict[str, Signer] = {}
        for actor, event_type, imported in {(d.actor, d.type, d.imported) for d in drafts}:
            if not self._keyring.has_loaded(actor, trust):
                trust = self._reader.trust()
            signer = self._keyring.signer(actor, trust)
            signers[actor] = signer
            _check_role(signer, event_type, imported=imported)
            if event_type in DECISIONS and signer.grant.role in HUMANS:
                own = (d for d in drafts if (d.actor, d.type) == (actor, event_type))
                if any(map(decides, own)):
                    self.require_a_person(event_type, actor)
        return signers

    def _first_receipts(
        self, named: dict[str, Draft], rows: Newest
    ) -> dict[tuple[str, str], Receipt]:
        """Receipts for the ids that are in the chain. Refuses an id reused for other content."""
        if not (used := [index for index in named if index in rows]):
            return {}
        entries = self._reader.entries([layout.seqs_in(rows[index][1])[0] for index in used])
        return {
            (entry.header.actor, entry.header.id): _first_receipt(named[index], entry)
            for index, entry in zip(used, entries, strict=True)
        }

    def _check_trust_rules(self, sealed: list[tuple[Header, Record]]) -> None:
        trial = self._reader.known_trust.until(sealed[0][0].seq)
        for header, record in sealed:
            try:
                if header.stream == TRUST_STREAM:
                    entry_checks.extend_trust(trial, record, header.seq)
            except TrustRuleError as error:
                message = f"{header.type} is refused: {error.reason}. See `ledger key list`."
                raise RefusedError(message, code="trust-rule") from None

    def _new_blob_rows(self, blobs: dict[str, bytes]) -> list[Row]:
        return [
            (layout.blob_index(digest), 1, content)
            for digest, content in blobs.items()
            if self._reader.stored.blob(digest) is None
        ]


def _by_id(drafts: Sequence[Draft]) -> dict[str, Draft]:
    """The drafts that bring an id, under its index."""
    named: dict[str, Draft] = {}
    for draft in drafts:
        if draft.id is not None:
            first = named.setdefault(id_index(draft.actor, draft.id), draft)
            if first is not draft and not _repeats(draft, first.type, first.stream, first.data):
                raise _id_reused(draft, "an earlier event of this batch")
    return named


def _check_role(signer: Signer, event_type: str, *, imported: bool) -> None:
    name = signer.grant.name
    role = signer.grant.role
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
            start = end
            size = 0
