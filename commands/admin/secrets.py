"""Keeps secrets out of what `ledger push` sends, unless a human has allowed them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import msgspec

from ledger.chain import Chain
from ledger.errors import InputError, RefusedError
from ledger.format import jsondata
from ledger.format.entry import Entry
from ledger.vocabulary.base import HUMANS
from ledger.vocabulary.common import SECRETS_STREAM, SecretAllowed
from ledger.write.drafts import Receipt, draft_of
from loop_ledger.commands.masking import Masker
from loop_ledger.commands.masking.settings import read_settings
from loop_ledger.commands.sources.oacp import signatures
from loop_ledger.projections.audit.admission import TrustFacts
from loop_ledger.projections.audit.streams import events_of

_MOST_NAMED = 10


def allow(seqs: list[int], *, reason: str, actor: str) -> Receipt:
    """Record that these entries may be pushed as they are."""
    if not reason.strip():
        raise InputError("the reason is empty. Say why this may be pushed.")
    with Chain() as chain:
        size = chain.reader.stored.size()
        for seq in seqs:
            if not 1 <= seq <= size:
                raise InputError(f"there is no entry {seq}. Choose one from 1 to {size}.")
        allowed = SecretAllowed(sorted(set(seqs)), reason)
        return chain.append([draft_of(allowed, stream=SECRETS_STREAM, actor=actor)])[0]


class SecretScan:
    """Looks through the parts of a view, and notes the entries that would give a secret away."""

    def __init__(self, chain: Chain) -> None:
        self._masker = Masker(read_settings(chain.folder).secrets)
        self._places: dict[int, str] = {}  # By seq: where its secret is, in words.
        self._allowances: list[Entry] = []

    def note_allowances(self, entries: list[Entry]) -> None:
        self._allowances += (each for each in entries if each.header.type == SecretAllowed.TYPE)

    def check_entry(self, entry: Entry) -> None:
        """`entry` is as it would be sent: without its data, if that is withheld or erased."""
        header = entry.header
        if self._secrets_in(header.stream) or self._secrets_in(header.id):
            self._places[header.seq] = "its stream or id, which cannot be erased"
        elif entry.data and self._secrets_in(jsondata.decode(entry.data)):
            self._places[header.seq] = f"the data of this {header.type}"

    def check_attachment(self, content: bytes, seqs: list[int]) -> None:
        content = signatures.split(content)[0]  # An OACP message's `auth` is only its signature.
        # Without its zero bytes, a secret in UTF-16 reads as it does in UTF-8.
        if self._secrets_in(content.replace(b"\0", b"").decode(errors="replace")):
            for seq in seqs:
                self._places.setdefault(seq, "an attachment")

    def check_brief(self, brief: bytes, read_stream: Callable[[], Iterable[Entry]]) -> None:
        """A secret in a stream's brief is put down to the entries that hold it, else the first."""
        for secret in set(self._secrets_in(jsondata.decode(brief))):
            entries = list(read_stream())
            holders = [
                entry
                for entry in entries
                if entry.data and secret in self._secrets_in(jsondata.decode(entry.data))
            ]
            for entry in holders or entries[:1]:
                self._places.setdefault(entry.header.seq, "its stream's brief")

    def refuse_unless_allowed(self, trust: TrustFacts) -> None:
        seqs = sorted(self._places.keys() - set(self._allowed(trust)))
        if not seqs:
            return
        named = [f"entry {seq} (in {self._places[seq]})" for seq in seqs[:_MOST_NAMED]]
        if len(seqs) > _MOST_NAMED:
            named.append("and entries " + " ".join(map(str, seqs[_MOST_NAMED:])))
        raise RefusedError(
            f"nothing was pushed, since a secret would leave this machine: {', '.join(named)}. "
            "A person can erase one with `ledger redact SEQ --reason TEXT`, or let it go with "
            "`ledger allow SEQ... --reason TEXT --as NAME`.",
            code="secret",
        )

    def _allowed(self, trust: TrustFacts) -> Iterator[int]:
        for entry in self._allowances:
            [event] = events_of([entry])
            if entry.role in HUMANS and not trust.doubt_of(event):
                with suppress(msgspec.DecodeError):
                    allowed = msgspec.json.decode(entry.data or b"", type=SecretAllowed)
                    yield from (seq for seq in allowed.entries if seq < event.seq)

    def _secrets_in(self, value: object) -> list[str]:
        self._masker.found = []
        self._masker.data(value)
        return self._masker.found
