"""Makes the files of a view from the local ledger, while it is verified."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from hashlib import sha256
from itertools import islice

import msgspec
from msgspec.structs import replace

from ledger.chain import Chain
from ledger.errors import ConflictError
from ledger.evidence.views.layout import ATTACHMENTS, WITHHELD, EntryFiles, briefs_file
from ledger.evidence.views.manifest import Manifest
from ledger.format.attachments import attachments_in
from ledger.format.entry import Entry
from ledger.store.layout import PAGE_SIZE
from loop_ledger.commands.admin.secrets import SecretScan
from loop_ledger.projections.audit.admission import TrustFacts
from loop_ledger.projections.audit.streams import EventsByStream, audit_stream, audited_with
from loop_ledger.projections.audit.withheld import (
    QUERIED,
    Remainder,
    Shown,
    is_shown,
    queried_remainder,
    remainder_of,
    trial_of_latest,
)
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.team.rules import BadRulesError
from loop_ledger.queries.audit.history import History
from loop_ledger.queries.audit.integrity import Checks, verify
from loop_ledger.queries.source_digest import source_digest

Write = Callable[[str, bytes], None]  # A file's name and content.


class Outgoing(History):
    """Writes the entries and attachments at once.

    Nothing may be sent until `refuse_secrets` has returned. `pushed` is what the remote holds,
    which is not looked through again.
    """

    def __init__(
        self,
        chain: Chain,
        checks: Checks,
        write: Write,
        pushed: Manifest | None,
        *,
        with_sessions: bool,
    ) -> None:
        self._secrets = SecretScan(chain)
        self._scanned = pushed.size if pushed and pushed.with_sessions >= with_sessions else 0
        self._write, self._with_sessions = write, with_sessions
        self._spool = self._trial = None
        self._redacted = set(chain.reader.trust().redactions)
        self._files, self._shown = EntryFiles(), Shown()
        self._seqs: dict[str, list[int]] = {}
        self._attached: dict[str, list[int]] = {}  # The entries that list each.
        self.integrity = verify(checks, self._take)
        self.verified = self.integrity.verified
        trust = self.verified.require_intact().trust
        if trust.redactions.keys() != self._redacted:
            raise ConflictError("an entry was redacted during the push. Push again.")
        for name, content in self._files.finish():
            write(name, content)
        for digest, seqs in self._attached.items():
            kept = [seq for seq in seqs if seq > trust.blobs_erased_at.get(digest, 0)]
            if kept and (blob := chain.reader.stored.blob(digest)) is not None:
                write(ATTACHMENTS + digest, blob)
                if kept[0] > self._scanned:
                    self._secrets.check_attachment(blob, kept)
        facts = self._trust = self._shown.trust_facts(trust)
        basis = [facts.redactions, facts.suspects, facts.adoptions.basis, source_digest()]
        self.basis = sha256(msgspec.json.encode(basis)).hexdigest()
        self.withheld = sum(tally.withheld for tally in self._shown.streams.values())

    def briefs(self, earlier: list[bytes]) -> dict[str, bytes]:
        """By file. `earlier` are lines on the same basis: a stream that has not grown keeps its."""
        tallies = {name: tally for name, tally in self._shown.streams.items() if tally.withheld}
        heads = {name: tally.head for name, tally in tallies.items()}
        if tallies and self._trust.adoptions.queries:
            heads[QUERIED] = self.verified.hash_at(self.verified.size)
        lines: dict[str, list[bytes]] = {name: [] for name in heads}
        for line in earlier:
            old = msgspec.json.decode(line, type=Remainder)
            if heads.get(old.stream) == old.head:
                lines[old.stream].append(line)
        for name, events in self._streams([name for name in tallies if not lines[name]]):
            lines[name] += map(msgspec.json.encode, self._remainders(name, events))
            for line in lines[name]:
                self._secrets.check_brief(line, partial(self._entries_of, name))
        if lines.get(QUERIED) == []:
            lines[QUERIED] += map(msgspec.json.encode, self._queried(heads[QUERIED]))
        files: dict[str, list[bytes]] = {}
        for name, own in lines.items():
            first_seq = 1 if name == QUERIED else tallies[name].first_seq
            files.setdefault(briefs_file(first_seq), []).extend(own)
        return {name: b"\n".join([*files[name], b""]) for name in sorted(files)}

    def refuse_secrets(self) -> None:
        """Call this after `briefs`."""
        self._secrets.refuse_unless_allowed(self._trust)

    def _queried(self, head: str) -> Iterator[Remainder]:
        """Not from the query cache, which anyone with the files can edit."""
        adoptions = self._trust.adoptions
        yield queried_remainder(self._run_queries(adoptions.queries, None), head, tried=False)
        self._trial = trial_of_latest(adoptions)
        with suppress(BadRulesError):  # Then `--rules` fails here too.
            found = self._run_queries(adoptions.trying(self._trial).queries, None)
            yield queried_remainder(found, head, tried=True)

    def _entries_of(self, stream: str) -> Iterable[Entry]:
        return self.entries(set(self._seqs[stream]))

    def _streams(self, names: list[str]) -> Iterator[tuple[str, list[Event]]]:
        """Each as soon as it has been read, so that few are held at once."""
        wanted = (seq for name in names for seq in self._seqs[name])
        gathered = EventsByStream()
        while page := set(islice(wanted, 2 * PAGE_SIZE)):
            gathered.take(self.entries(page))
            for name, events in list(gathered.streams.items()):
                if len(events) == len(self._seqs[name]):
                    yield name, gathered.streams.pop(name)

    def _remainders(self, name: str, events: list[Event]) -> Iterator[Remainder]:
        tally, adoptions = self._shown.streams[name], self._trust.adoptions

        def under(trust: TrustFacts) -> Remainder:
            whole = audit_stream(name, events, trust)
            return remainder_of(whole, self._shown.audit(name, trust), tally.head)

        yield (plain := under(self._trust))
        if adoptions.held and tally.first_seq < adoptions.held[-1].seq:
            trying = adoptions.trying(trial_of_latest(adoptions))
            if (tried := under(replace(self._trust, adoptions=trying))) != plain:
                yield replace(tried, tried=True)

    def _take(self, entries: list[Entry]) -> None:
        self._secrets.note_allowances(entries)
        as_sent = [self._as_sent(entry) for entry in entries]
        for entry in as_sent:
            if entry.header.seq > self._scanned:
                self._secrets.check_entry(entry)
        for name, content in self._files.add([entry.record for entry in as_sent]):
            self._write(name, content)
        if not self._with_sessions:
            self._shown.take(as_sent)
            for entry in entries:
                self._seqs.setdefault(audited_with(entry.header.stream), []).append(
                    entry.header.seq
                )

    def _as_sent(self, entry: Entry) -> Entry:
        header, signature, _ = entry.record
        if not (self._with_sessions or is_shown(entry)):
            return Entry(entry.header, entry.hash, entry.role, b"", (header, signature, WITHHELD))
        if entry.header.seq in self._redacted:  # Even if its erasure has not finished.
            return Entry(entry.header, entry.hash, entry.role, None, (header, signature, b""))
        if self._with_sessions:
            for attachment in attachments_in(entry.data):
                self._attached.setdefault(attachment.sha256, []).append(entry.header.seq)
        return entry
