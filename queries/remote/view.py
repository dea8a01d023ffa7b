"""One ledger's pushed view, as a source. Signed briefs stand in for the data that it withholds."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec

from ledger.errors import BrokenChainError, InputError, LedgerError, UnsupportedError
from ledger.evidence import anchors
from ledger.evidence.checkpoints import parse_checkpoint
from ledger.evidence.policy import Policy, parse_age, require_witnessed
from ledger.evidence.views import ATTACHMENTS, Files, Manifest, View, bad_brief, bad_view, briefs_in
from ledger.format.entry import Entry, Header, Record
from ledger.format.trust import Trust
from ledger.verify.chain import Position
from ledger.verify.entry_checks import WITHHELD
from ledger.verify.whole import Collect, Verified
from loop_ledger.projections.audit.admission import TrustFacts
from loop_ledger.projections.audit.period import Period
from loop_ledger.projections.audit.replay import Account
from loop_ledger.projections.audit.streams import StreamAudit, audit_stream
from loop_ledger.projections.audit.withheld import (
    QUERIED,
    Remainder,
    audit_shown,
    completed,
    is_shown,
    queried_in,
    withholds,
)
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.problems import Problem, Unjudged
from loop_ledger.projections.session.fold import TYPES as SESSION_TYPES
from loop_ledger.projections.session.story import Overview
from loop_ledger.projections.team.adoptions import Adoptions, Trial
from loop_ledger.projections.team.facts import Query
from loop_ledger.queries.audit.history import History
from loop_ledger.queries.audit.integrity import Checks, Integrity
from loop_ledger.queries.audit.sources import Source, Spool
from loop_ledger.queries.sql import schema

_WHOLE_TABLES = (schema.Loop, schema.Round, schema.Nit, schema.Key)  # In any view.
_decode_remainder = msgspec.json.Decoder(Remainder).decode


class ViewSource(Source):
    """Raises if the view fails any check, since what is withheld cannot be judged in part."""

    def __init__(self, files: Files, checks: Checks) -> None:
        super().__init__(checks)
        self.withheld: Counter[str] = Counter()  # Entries, by type.
        self.is_untried = False  # It withholds what the rules file that is tried would judge.
        self._files = files
        self._spool = Spool()
        self._is_tried = False  # The briefs answer for that file.
        self._remainders: dict[str, Remainder] = {}

    def verify(self, start: Position, collect: Collect) -> Integrity:
        hidden: list[Header] = []

        def take(entries: list[Entry]) -> None:
            withheld = [entry for entry in entries if entry.data == b""]
            self.withheld.update([entry.header.type for entry in withheld])
            hidden.extend(e.header for e in withheld if is_shown(e.header.type, e.role))
            self._spool.add(entries)
            collect(entries)

        view = View(self._files)
        verified = self._verified = view.verify(take)
        if verified.size:
            anchors.check_root(verified, self.checks.root or "")
        verified.require_intact()
        self.manifest: Manifest = view.manifest_of(verified)
        for header in hidden:
            fault = f"it withholds the {header.type} of {header.stream} at entry {header.seq}"
            raise bad_view(fault, "hidden-data")
        return Integrity(verified, self.checks)

    def records(self, seqs: Sequence[int]) -> list[Record]:
        return self._spool.records(seqs)

    def blob(self, digest: str) -> bytes | None:
        if ATTACHMENTS + digest not in self._files.sizes:
            return None if self.manifest.with_sessions else WITHHELD
        [content] = self._files.read([ATTACHMENTS + digest])
        return content

    def accept(self, trial: Trial | None, trust: TrustFacts) -> Trial | None:
        """Chooses the briefs that count. A file that nothing can answer for is not tried."""
        briefs = briefs_in(self._files, self.manifest)
        if self.manifest.key in trust.suspects:
            raise bad_view("its manifest is signed by a suspect key")
        if trial and _needs_withheld(trial, trust.adoptions, set(self.withheld)):
            self._is_tried = _is_briefed(trial, trust.adoptions)
            self.is_untried = not self._is_tried
            trial = Trial(trial.file, adds=True) if self._is_tried else None
        with _reading_briefs():
            decoded = sorted(map(_decode_remainder, briefs), key=lambda each: each.tried)
        self._remainders = {r.stream: r for r in decoded if self._is_tried or not r.tried}
        return trial

    def audit(self, stream: str, events: list[Event], trust: TrustFacts) -> StreamAudit:
        if not withholds(events):
            self._remainders.pop(stream, None)  # Where all is shown, nobody's word counts.
            return audit_stream(stream, events, trust)
        remainder = self._remainder(stream, self._verified.hash_at(events[-1].seq))
        with _reading_briefs():
            return completed(audit_shown(stream, events, trust), remainder, trust.adoptions)

    def withheld_accounts(self, stream: str, first_seq: int) -> list[Account]:
        accounts = []
        remainder = self._remainders.get(stream)
        for workflow, item in remainder.listed.items() if remainder else ():
            account = Account(workflow, stream, first_seq, msgspec.json.encode(item))
            account.is_withheld = True
            if workflow == "sessions":
                with _reading_briefs():
                    account.overview = msgspec.convert(item, Overview)
            accounts.append(account)
        return accounts

    def answer(self, queries: list[Query]) -> tuple[list[Problem | Unjudged], list[Query]]:
        if not self.withheld or not any(query.adopted_at for query in queries):
            return [], queries
        remainder = self._remainder(QUERIED, self.manifest.head)
        self.is_untried |= self._is_tried and not remainder.tried
        with _reading_briefs():
            found = queried_in(remainder)
        return found, [query for query in queries if not (query.adopted_at or self._is_tried)]

    def _remainder(self, stream: str, head: str) -> Remainder:
        found = self._remainders.get(stream)
        if found is None or found.head != head:
            raise bad_brief(f"it has no brief for {stream or 'the SQL rules'} as things now stand")
        return found


class UnreadableSource(Source):
    """Stands for a view that is absent or failed a check. It has no entries."""

    def __init__(self, error: LedgerError, checks: Checks) -> None:
        super().__init__(checks)
        self._error = error

    def verify(self, start: Position, collect: Collect) -> Integrity:
        verified = Verified(size=0, head=None, trust=Trust(), error=self._error)
        return Integrity(verified, self.checks)

    def records(self, seqs: Sequence[int]) -> list[Record]:
        return []


def read_view(view: ViewSource, trial: Trial | None, period: Period, address: str) -> History:
    """Verifies and folds a view, and holds it against what was read from that address before."""
    memory = anchors.HeadMemory(os.path.join(os.sep, address, view.checks.root or ""))
    known = memory.recall()
    history = History(view, trial=trial, period=period)
    history.settle()
    _ = history.queried  # A bad brief of the SQL rules must fail the view too.
    if known:
        _check_known_head(history.verified, known, memory.path)
    if isinstance(view.checks.policy, Policy):
        _check_witnesses(history.integrity, view.manifest, view.checks.policy)
    memory.remember(history.verified)
    return history


@contextmanager
def _reading_briefs() -> Iterator[None]:
    try:
        yield
    except msgspec.ValidationError as error:
        message = f"a brief cannot be read ({error}). Use the release of ledger that pushed it."
        raise UnsupportedError(message) from None
    except (ValueError, RecursionError) as error:
        raise bad_brief(f"a brief is refused: {error}") from None


def _check_known_head(verified: Verified, known: anchors.KnownHead, path: str) -> None:
    if verified.hash_at(known.size) != known.head:
        code = "rolled-back" if known.size > verified.size else "rewritten"
        raise BrokenChainError(
            f"its ref was rewritten: it no longer holds the {known.size} entries that were read "
            f"here before. A new `ledger push` fixes that; to accept it instead, delete {path}.",
            code=code,
        )


def _check_witnesses(integrity: Integrity, manifest: Manifest, policy: Policy) -> None:
    try:
        checkpoint = parse_checkpoint(manifest.checkpoint)
    except ValueError:
        raise bad_view("its checkpoint cannot be read") from None
    anchors.check_checkpoint(integrity.verified, checkpoint)
    if checkpoint.size != integrity.verified.size:
        raise bad_view("its checkpoint does not cover all of it")
    integrity.checkpoint_size = checkpoint.size
    max_age = None if integrity.checks.max_age is None else parse_age(integrity.checks.max_age)
    try:
        integrity.witnessed_at = require_witnessed(checkpoint, policy, max_age)
    except BrokenChainError as error:
        error.message = error.message.replace("ledger checkpoint", "ledger push")
        raise


def partial_tables_in(sql: str) -> list[str]:
    """Names the tables that a query may read, and that withheld data would add to."""
    words = set(re.findall(r"\bas\s+\w+|(\w+)", sql.lower()))
    partial = (table.TABLE for table in schema.TABLES if table not in _WHOLE_TABLES)
    return [name for name in partial if name in words]


def _needs_withheld(trial: Trial, adopted: Adoptions, withheld_types: set[str]) -> bool:
    rules = trial.file.rules
    replaces_some = bool(adopted.held) and not trial.adds
    if replaces_some or any(rule.sql and partial_tables_in(rule.sql) for rule in rules.rules):
        return bool(withheld_types)
    reads_sessions = rules.checks or not all(rule.sql for rule in rules.rules)
    return bool(reads_sessions) and not withheld_types.isdisjoint(SESSION_TYPES)


def _is_briefed(trial: Trial, adopted: Adoptions) -> bool:
    """Says whether the briefs answer for a file. A push tries the one that was adopted last."""
    rules = trial.file.rules
    if trial.adds:
        return any(each.rules.judges_like(rules) for each in adopted.held[-1:])
    # To judge by it alone comes to the same, unless its runners would now vouch for older claims.
    is_the_only = {each.rules.judges_like(rules) for each in adopted.held} == {True}
    return is_the_only and not rules.checks


def cannot_try(name: str, remedy: str) -> InputError:
    return InputError(
        f"--rules needs data that the ledger of {name} withholds. {remedy}, or push from that "
        "machine with --with-sessions.",
        code="withheld",
    )
