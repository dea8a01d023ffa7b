"""The one pipeline behind every reader.

    source -> verify from the store's position -> fold each changed stream -> store -> judgement

`read_history` starts from an empty store, so it reads every byte and believes nothing saved.
`resume` starts from the ledger's saved store, and verifies what is new and what it shows.
"""

import shutil
import tempfile
import weakref
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import cached_property, partial
from hashlib import sha256
from itertools import chain, islice
from operator import attrgetter
from typing import TYPE_CHECKING, Final, TypeVar

import msgspec

from ledger.chain import Chain
from ledger.errors import BrokenChainError, InputError
from ledger.format.entry import Entry
from ledger.format.trust import TRUST_STREAM, Trust
from ledger.verify.entry_checks import WITHHELD, changed_meanwhile, open_entry, reread
from ledger.verify.whole import Collect
from ledger.verify.workers import WORTH_A_FORK
from ledger.vocabulary.common import RULES_STREAM
from loop_ledger.projections.audit.admission import trust_facts
from loop_ledger.projections.audit.judgement import (
    Findings,
    Judgement,
    affected_by,
    with_neighbours,
)
from loop_ledger.projections.audit.period import Period
from loop_ledger.projections.audit.replay import (
    NOTHING_RECORDED,
    Account,
    Replay,
    accounts_in,
    count_unjudged,
    summarize,
)
from loop_ledger.projections.audit.streams import (
    Folds,
    StreamAudit,
    audited_with,
    brief_of,
    events_of,
)
from loop_ledger.projections.audit.waivers import TRUST_WAIVERS
from loop_ledger.projections.cross import deadlines
from loop_ledger.projections.loop.facts import pull_subject
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.problems import Problem, Unjudged, remarks_among, without_remarks
from loop_ledger.projections.team.adoptions import NOT_RUN, Trial
from loop_ledger.projections.team.facts import Query
from loop_ledger.queries.audit.connections import share_work
from loop_ledger.queries.audit.integrity import Checks, require_remembered_head
from loop_ledger.queries.audit.sources import ResumedSource, Source, source_of
from loop_ledger.queries.audit.store import Store, UnusableStoreError, locked_store_file
from loop_ledger.queries.audit.stream import Loaded
from loop_ledger.queries.basis import Basis, code_digest

if TYPE_CHECKING:
    from loop_ledger.queries.sql.database import Database

_BATCH: Final = 1000  # Entries that are worth a worker's turn.
_PAGE: Final = 250  # Entries whose data is held at once.
_SETUP_STREAMS: Final = frozenset({TRUST_STREAM, RULES_STREAM})

_Result = TypeVar("_Result")


class History:
    """A verified chain and what the rules find in it. Streams are folded when first needed.

    Broken integrity is a result here, in `verified.error`, and the rest covers the intact part.
    """

    def __init__(
        self,
        source: Source,
        store: Store | None = None,
        *,
        trial: Trial | None = None,
        period: Period | None = None,
        watch: Collect | None = None,
    ) -> None:
        """Verifies what the store lacks. `watch` sees those headers before they are known good."""
        self.source = source
        self.period = period or Period()
        self._store = store or Store()
        self._unfolded: dict[str, None] = {}  # The streams whose results are out of date, in order.
        self._changed: list[StreamAudit] = []  # Their briefs, old and new, until they are judged.
        self._verify(watch)
        self.trust = trust_facts(
            self.verified.trust, self._events_for_trust, frozenset(self.verified.bad_vouches)
        )
        self.trust.adoptions = self.trust.adoptions.trying(source.accept(trial, self.trust))
        verified = self.verified
        self.basis = Basis(code_digest(), self.trust.digest(), verified.size, verified.head)
        if self._store.root.basis.size and not self.extends(self._store.root.basis):
            raise UnusableStoreError

    def _verify(self, watch: Collect | None) -> None:
        new_seqs: defaultdict[str, array[int]] = defaultdict(partial(array, "q"))

        def collect(entries: list[Entry]) -> None:
            for entry in entries:
                new_seqs[entry.header.stream].append(entry.header.seq)
            self.period.take(entries)
            if watch:
                watch(entries)

        self.integrity = self.source.verify(self._store.position(), collect)
        self.verified = self.integrity.verified
        for stream, seqs in new_seqs.items():
            if intact := seqs[: bisect_right(seqs, self.verified.size)]:
                self._store.place(stream, intact)
                if self.period.folded(intact):
                    self._unfolded[audited_with(stream)] = None

    def _events_for_trust(self, stream: str) -> list[Event]:
        """Doubts about keys count whenever they arose. Rules count only once they are adopted."""
        seqs = self.seqs_of(stream) if stream == RULES_STREAM else self._store.seqs_of(stream)
        return events_of(self.entries(seqs))

    @property
    def keys(self) -> Trust:
        """The keys as they stood at the end of the period."""
        if self.period.until is None:
            return self.verified.trust
        return self.verified.trust.until(max(self.seqs_of(TRUST_STREAM), default=0))

    @property
    def exit_code(self) -> int:
        return self.integrity.exit_code

    def require_intact(self) -> "History":
        if self.verified.error:
            raise self.verified.error
        return self

    def require_stream(self) -> "History":
        stream = self.source.checks.stream
        if stream is not None and not (self.streams_in_scope() or self.verified.error):
            raise InputError(f"there is no stream {stream!r}. `ledger log` shows the streams.")
        return self

    def by_name(self) -> "dict[str | None, History]":
        """Returns this as a team gives its histories. A ledger by itself has no name."""
        return {None: self}

    def ask(self, question: "Callable[[dict[str | None, History]], _Result]") -> _Result:
        return question(self.by_name())

    def limits(self) -> list[str]:
        """Returns what a reader of this history takes on trust."""
        return self.integrity.not_checked()

    def close(self) -> None:
        """Lets go of any connection. The next read opens another."""
        self.source.close()

    def extends(self, earlier: Basis) -> bool:
        """Says whether what was saved on that basis holds for the streams that have not grown."""
        has_same_rules = (earlier.code, earlier.trust) == (self.basis.code, self.basis.trust)
        is_shorter = 0 < earlier.size <= self.basis.size
        return has_same_rules and is_shorter and self.hash_at(earlier.size) == earlier.head

    # Reading entries again.

    def hash_at(self, seq: int) -> str:
        return self.verified.hash_at(seq) or self._store.hash_at(seq)

    def seqs_of(self, stream: str) -> Sequence[int]:
        """Returns the entries that are folded under this name, by the chain's own headers."""
        seqs: Sequence[int] = self._store.seqs_of(stream)
        if stream == TRUST_STREAM:
            seqs = sorted([*seqs, *self._store.seqs_of(TRUST_WAIVERS)])
        return self.period.folded(seqs)

    def streams_after(self, seq: int) -> list[str]:
        """Lists the streams that have an entry after that one, in the order of their first."""
        grown = [(seqs[0], name) for name, seqs in self._store.places() if seqs[-1] > seq]
        streams = dict.fromkeys(audited_with(name) for _, name in sorted(grown))
        return [stream for stream in streams if self.seqs_of(stream)]

    def seqs_after(self, seq: int, stream: str | None = None) -> Sequence[int]:
        """Returns the entries after that one, of one stream or of all."""
        if stream is None:
            return self.period.folded(self._held_after(seq))
        return self.period.folded([each for each in self._store.seqs_of(stream) if each > seq])

    def _held_after(self, seq: int) -> Sequence[int]:
        if self.verified.only_stream is None:
            return range(seq + 1, self.verified.size + 1)
        held = chain.from_iterable(seqs for _, seqs in self._store.places())
        return sorted(each for each in held if each > seq)

    def holds(self, seq: int) -> bool:
        """Says whether this entry was verified. The export of one stream lacks most."""
        if self.verified.only_stream is None:
            return 0 < seq <= self.verified.size
        return any(seq in seqs for _, seqs in self._store.places())

    def entries(self, seqs: Iterable[int]) -> Iterator[Entry]:
        """Reads these entries again. Each must still be the one that was verified."""
        trust = self.verified.trust
        remaining = iter(seqs)
        while page := list(islice(remaining, _PAGE)):
            for seq, record in zip(page, self.source.records(page), strict=True):
                if self.verified.only_stream is None:
                    yield reread(record, seq, trust, self.hash_at(seq))
                else:
                    yield open_entry(record, seq, trust)

    def attachment(self, entry: Entry, digest: str) -> bytes | None:
        """Reads and checks one of an entry's attachments. None if it is erased or withheld."""
        if self.verified.trust.blobs_erased_at.get(digest, 0) > entry.header.seq:
            return None
        content = self.source.blob(digest)
        if content is WITHHELD:
            return None
        if content is None or sha256(content).hexdigest() != digest:
            raise changed_meanwhile(entry.header.seq)
        return content

    # Folding.

    def fold(self, streams: Iterable[str]) -> Folds:
        """Folds these streams here and now, for a reader that wants their states."""
        places = [(stream, self.seqs_of(stream)) for stream in streams]
        entries = self.entries(seq for _, seqs in places for seq in seqs)
        for stream, seqs in places:
            events = events_of(islice(entries, len(seqs)))
            yield self.source.audit(stream, events, self.trust), events

    def load(self, stream: str) -> Loaded:
        [(audit, events)] = self.fold([stream])
        return Loaded(list(self.entries(self.seqs_of(stream))), events, self.trust, audit)

    def fold_in_workers(
        self, streams: Iterable[str], render: Callable[[Folds], _Result]
    ) -> Iterator[_Result]:
        """Folds these streams in batches, and yields what `render` makes of each batch.

        The results of the streams that were out of date go into the store on the way.
        """
        batches = self._batches(streams)

        def work(number: int) -> tuple[list[tuple[StreamAudit, list[Account]]], _Result]:
            results = []

            def noting_results() -> Folds:
                for audit, events in self.fold(batches[number]):
                    if audit.stream in self._unfolded:
                        accounts = accounts_in(audit, events[0].seq)
                        accounts += self.source.withheld_accounts(audit.stream, events[0].seq)
                        results.append((brief_of(audit), accounts))
                    yield audit, events

            rendered = render(noting_results())
            return results, rendered

        checks = self.source.checks
        may_fork = checks.may_fork and len(batches) > WORTH_A_FORK // _BATCH
        if may_fork:
            self._store.load_hashes()
        outcomes = share_work(work, range(len(batches)), may_fork=may_fork)
        with closing(outcomes), checks.progress("Replaying", len(batches)) as advance:
            for done, (results, rendered) in enumerate(outcomes, 1):
                for brief, accounts in results:
                    self._keep(brief, accounts)
                advance(done)
                yield rendered

    def _batches(self, streams: Iterable[str]) -> list[list[str]]:
        batches: list[list[str]] = []
        size = _BATCH
        for stream in streams:
            if size >= _BATCH:
                batches.append([])
                size = 0
            batches[-1].append(stream)
            size += len(self.seqs_of(stream))
        return batches

    def _keep(self, brief: StreamAudit, accounts: list[Account]) -> None:
        del self._unfolded[brief.stream]
        if old := self._store.replace_brief(brief):
            self._changed.append(old)
        self._changed.append(brief)
        by_workflow = {account.workflow: account for account in accounts}
        for workflow, table in self._store.accounts.items():
            table.put(brief.stream, by_workflow.get(workflow))

    def settle(self) -> Store:
        """Folds and judges whatever is out of date, and saves the store."""
        if self._unfolded:
            _exhaust(self.fold_in_workers(list(self._unfolded), _exhaust))
        store = self._store
        if self._changed:
            judged = known = list({brief.stream: brief for brief in self._changed}.values())
            if store.root.basis.size:  # Otherwise every stream has changed.
                judged = judged + affected_by(self._changed, store.about, store.asking)
                known = with_neighbours(judged, store.about)
            judgement = Judgement(known, "", self.trust.adoptions)
            for stream in dict.fromkeys(brief.stream for brief in judged):
                found = judgement.findings_of(stream)
                store.findings.put(stream, found if found.problems or found.unjudged else None)
            self._changed.clear()
        store.advance(self.basis, self.verified)
        return store

    # Judging.

    def briefs_under(self, names: Iterable[str]) -> list[StreamAudit]:
        """Finds the briefs that have a fact with any of these subjects or lists."""
        return self.settle().about(names)

    def streams_under(self, name: str) -> list[str]:
        return [brief.stream for brief in self.briefs_under([name])]

    def findings_in(self, stream: str) -> Findings:
        """Returns what stands in one stream, at a cost that does not grow with the others."""
        judgement = self.judge([self.settle().briefs.get(stream) or StreamAudit(stream)])
        return Findings(judgement.raised_in(stream), judgement.unjudged_in(stream))

    def judge(self, audits: Sequence[StreamAudit], *, drafted_at: str | None = None) -> Judgement:
        """Returns a judgement of these audits, in place of their streams' own, and of their PRs."""
        store = self.settle()
        known = store.about([pull_subject(None)]) + with_neighbours(audits, store.about)
        clock = max([store.root.clock, *(audit.clock or "" for audit in audits)])
        times = [self._last_times[-1], drafted_at] if drafted_at else self._last_times
        return Judgement(known, deadlines.present(clock, times), self.trust.adoptions, self.queried)

    @cached_property
    def judgement(self) -> Judgement:
        """The judgement of every stream, for the merge gate and for what needs all the facts."""
        briefs = [brief for _, brief in self._in_order(self.settle().briefs.items())]
        return Judgement(briefs, self._now(), self.trust.adoptions, self.queried)

    def built_in_problems(self) -> list[Problem]:
        """Returns the problems and remarks that stand, but for those of SQL rules."""
        findings = self._in_order(self.settle().findings.items())
        return deadlines.standing([p for _, found in findings for p in found.problems], self._now())

    @cached_property
    def findings(self) -> dict[str, Findings]:
        """What is found in each stream that has anything, with only the deadlines that passed."""
        store = self.settle()
        findings = dict(store.findings.items())
        if streams := {audited_with(item.stream) for item in self.queried}:
            judgement = self.judge([store.briefs.get(s) or StreamAudit(s) for s in streams])
            findings |= {stream: judgement.findings_of(stream) for stream in streams}
        now = self._now()
        return {
            stream: Findings(deadlines.standing(found.problems, now), found.unjudged)
            for stream, found in self._in_order(findings.items())
        }

    @property
    def raised(self) -> list[Problem]:
        """The problems and the remarks."""
        return [problem for found in self.findings.values() for problem in found.problems]

    @property
    def problems(self) -> list[Problem]:
        return without_remarks(self.raised)

    def accounts(self, workflow: str) -> list[Account]:
        accounts = (account for _, account in self.settle().accounts[workflow].items())
        return sorted(accounts, key=attrgetter("seq"))

    def _in_order(self, pairs: Iterable[tuple[str, _Result]]) -> list[tuple[str, _Result]]:
        return sorted(pairs, key=lambda pair: self._store.seqs_of(pair[0])[:1])

    def _now(self) -> str:
        clock = self.settle().root.clock
        return clock and deadlines.present(clock, self._last_times)

    @cached_property
    def _last_times(self) -> list[str]:
        """When the last two entries were recorded."""
        last = self.entries(self._held_after(max(self.verified.size - 2, 0)))
        return [entry.header.recorded_at for entry in last]

    # SQL.

    @cached_property
    def queried(self) -> list[Problem | Unjudged]:
        """What the team's SQL rules give."""
        if not (self.trust.adoptions.queries and self.verified.size):
            return []
        store = self.settle()
        if saved := store.root.queried:
            return [*saved.problems, *saved.unjudged]
        found, queries = self.source.answer(self.trust.adoptions.queries)
        found += self.run_queries(queries) if queries else []
        if not any(type(item) is Unjudged and item.what == NOT_RUN for item in found):
            store.root.queried = Findings([item for item in found if type(item) is Problem], [])
            store.save()  # A rule that failed may only have been short of time, so it is run again.
        return found

    def run_queries(self, queries: list[Query]) -> list[Problem | Unjudged]:
        from loop_ledger.queries.sql.team_rules import run_queries

        return run_queries(self.built_in_tables, queries)

    def built_in_tables(self, *, rebuild: bool = False) -> "Database":
        """Opens the SQL tables, for one use. `problems` lacks the rows of SQL rules."""
        from loop_ledger.queries.sql.cache import open_tables

        return open_tables(self, self._tables_folder, rebuild=rebuild)

    def tables(self, *, rebuild: bool = False) -> "Database":
        """Opens the SQL tables, for one use."""
        problems = self.raised if self.trust.adoptions.queries else None
        database = self.built_in_tables(rebuild=rebuild)
        if problems is not None:
            database.show_problems(problems)
        return database

    @cached_property
    def _tables_folder(self) -> str | None:
        """Where the tables are kept: beside a saved store, or for as long as this object lives."""
        if file := self._store.file:
            return file.folder
        with suppress(OSError):
            folder = tempfile.mkdtemp(prefix="ledger-")
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            return folder
        return None

    # What `replay` and the page show.

    @cached_property
    def replay(self) -> Replay:
        """The result within the period, for `checks.stream` or for all."""
        streams = self.streams_in_scope()
        active = {stream for stream in streams if self.period.reaches(self.seqs_of(stream))}
        problems = []
        earlier = 0
        for stream, found in self.findings.items():
            for problem in found.problems if stream in streams else ():
                if stream in active if problem.seq is None else self.period.holds(problem):
                    problems.append(problem)
                elif problem.fails:
                    earlier += 1
        active.update(audited_with(problem.stream) for problem in problems)
        is_empty = active <= _SETUP_STREAMS and not problems
        notes = [NOTHING_RECORDED] if is_empty and not self.verified.error else []
        if self.verified.only_stream is not None and not self.trust.adoptions.held:
            notes.append("Any rules that the team adopted: an export of one stream lacks them.")
        if earlier:
            notes.append(f"Violations from before this period, which still stand: {earlier:,}.")
        unjudged = (found.unjudged for stream, found in self.findings.items() if stream in active)
        return Replay(
            is_intact=self.verified.error is None,
            is_empty=is_empty,
            adoptions=self.trust.adoptions,
            accounts={
                workflow: [each for each in self.accounts(workflow) if each.stream in active]
                for workflow in self._store.accounts
            },
            problems=without_remarks(problems),
            remarks=remarks_among(problems),
            earlier_violations=earlier,
            not_checked=notes + count_unjudged(chain.from_iterable(unjudged)),
        )

    def streams_in_scope(self) -> set[str]:
        if (stream := self.source.checks.stream) is None:
            return {audited_with(name) for name, _ in self._store.places()}
        return {audited_with(stream)} if self._store.seqs_of(audited_with(stream)) else set()

    def not_checked(self) -> list[str]:
        return self.integrity.not_checked(self.replay.not_checked)

    def summary(self, *, strict: bool = False, encoded: bool = False) -> dict[str, object]:
        """Returns what `replay --json` prints. With `encoded`, items stay JSON."""
        integrity = self.integrity.summary(self.replay.not_checked)
        fields = summarize(self.replay, msgspec.Raw if encoded else msgspec.json.decode)
        return {"ok": self.replay.passes(strict=strict), "integrity": integrity, **fields}


def _exhaust(items: Iterable[object]) -> None:
    for _ in items:
        pass


def read_history(
    checks: Checks,
    *,
    since: int | str | None = None,
    until: int | str | None = None,
    trial: Trial | None = None,
) -> History:
    """Verifies every byte of the ledger or of an export, and folds it. Nothing saved is used."""

    def read() -> History:
        with closing(source_of(checks)) as source:
            history = History(source, trial=trial, period=Period(since, until))
            history.settle()
            return history

    try:
        history = read()
    except BrokenChainError:  # An entry changed after it was verified. Why, a second pass tells.
        history = read()
    return history.require_stream()


def resume(
    ledger: Chain, question: Callable[[History], _Result], checks: Checks | None = None
) -> _Result:
    """Puts a question to the ledger's history, starting from what is saved. Raises if it is broken.

    If what is saved proves unusable, the question is put again, so it must have no effects. It runs
    under a lock, and its answer must not need the history any more.
    """
    require_remembered_head(ledger)
    source = ResumedSource(ledger, checks or Checks())

    def ask(store: Store) -> _Result:
        return question(History(source, store).require_intact())

    with locked_store_file(ledger.folder) as file:
        try:
            store = Store(file)
            saved = store.root.basis
            if saved.size == 0 or saved.is_start_of(ledger.reader.stored):
                return ask(store)
        except UnusableStoreError:
            pass
        except BrokenChainError as error:
            if error.code != "changed-meanwhile":
                raise
        file.discard()
        return ask(Store(file))


def discard_saved(folder: str) -> None:
    """Removes the store and the SQL tables of a ledger folder, once no reader is building them."""
    from loop_ledger.queries.sql.cache import discard_tables

    with locked_store_file(folder) as file:
        file.discard()
        discard_tables(folder)
