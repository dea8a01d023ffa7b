"""Imports hosts' transcripts: finds them, and records their events, cleaned as a hook's are."""

import os
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from pathlib import Path

import msgspec

from ledger.chain import Chain
from ledger.errors import InputError
from ledger.files.location import git_folders, in_main_checkout, ledger_at, project_of
from ledger.format.times import stored_form
from ledger.text import counted, printable, shorten
from ledger.vocabulary import session
from ledger.write.drafts import Draft, make_draft
from loop_ledger.commands.masking.settings import Settings, read_settings
from loop_ledger.commands.record.hooks.cleaning import clean, label
from loop_ledger.commands.record.hosts import HOST_NAMES, all_hosts, host_named, reader_of
from loop_ledger.commands.record.hosts.records import Record, records_in
from loop_ledger.commands.record.hosts.transcripts import (
    Transcript,
    TranscriptEvent,
    UnknownRecordError,
    digest_of_folder,
)
from loop_ledger.commands.record.observations import stream_named
from loop_ledger.commands.sources.imported_files import Fault, ImportedFile, ImportedFiles, stamp_of
from loop_ledger.commands.sources.job import ImportJob, ImportReport, position_id
from loop_ledger.commands.terminal.progress import progress
from loop_ledger.queries.audit.connections import share_work
from loop_ledger.queries.git.remotes import identity_of

FORMAT = "transcript"
_BATCH_BYTES = 1 << 20  # Of lines that are worth a worker's turn.
_WORTH_A_FORK = 4 << 20  # Bytes.
# What a reader meets in a record whose fields are missing, or of another type.
_MISSHAPEN = (LookupError, TypeError, AttributeError, ValueError, OverflowError, RecursionError)
_MAX_DEPTH = 6
_FIRST_LINES = 200
_MAX_SUBFOLDERS = 20_000

_MESSAGES = {
    "torn": "left out an unfinished last line{more}. If the host is still writing, import again.",
    "damaged": "skipped a line that is not a record of this host{more}. The rest was imported.",
    "long": "skipped a line of over 32 MiB{more}. The rest was imported.",
    "unknown": "skipped a record of an unknown type{more}: {details}. The rest was imported.",
    "unreadable": "cannot read this file{more}: {details}. Fix that, then import again.",
    "foreign": "skipped a file that does not start like any host's transcript{more}.",
}
_MAX_DETAILS = 5


class Faults:
    """What could not be read, summed up: one notice for each kind, with the first place."""

    def __init__(self) -> None:
        self.by_kind: dict[str, Fault] = {}

    def add(self, kind: str, path: Path, line: int | None = None, detail: object = "") -> None:
        place = f"{path}:{line}" if line else str(path)
        self.merge({kind: Fault(place, 1, [printable(shorten(str(detail)))])})

    def add_unreadable(self, path: Path, error: Exception) -> None:
        self.add("unreadable", path, detail=getattr(error, "strerror", None) or error)

    def merge(self, by_kind: Mapping[str, Fault]) -> None:
        for kind, more in by_kind.items():
            fault = self.by_kind.setdefault(kind, Fault(more.first_place, 0, []))
            fault.count += more.count
            fault.details = list(dict.fromkeys(fault.details + more.details))[:_MAX_DETAILS]

    def notices(self) -> Iterator[tuple[str, str]]:
        for kind, fault in self.by_kind.items():
            more = f", and {counted(fault.count - 1, 'other')}" if fault.count > 1 else ""
            details = ", ".join(fault.details)
            yield printable(fault.first_place), _MESSAGES[kind].format(more=more, details=details)


# Finding transcripts


def project_top(ledger_folder: str) -> str:
    """The folder that holds the ledger. For one kept elsewhere, the checkout that we are in."""
    here = Path(in_main_checkout(os.getcwd()))
    top = project_of(os.path.realpath(ledger_folder))
    if top and here.is_relative_to(top):
        return top
    return str(next((p for p in (here, *here.parents) if git_folders(str(p))), here))


def project_transcripts(
    ledger_folder: str, faults: Faults | None = None, imported: ImportedFiles | None = None
) -> list[Transcript]:
    """Find the transcripts of sessions that started in the project, a subfolder or a worktree."""
    top = project_top(ledger_folder)
    tops = [top, *_worktrees(top)]
    found = _identify(_users_files(), faults or Faults(), imported)
    _resolve_digests(found, tops)
    ours = {cwd for cwd in {t.cwd for t in found} if cwd and _belongs(cwd, tops)}
    sessions = {(t.host, t.session) for t in found if t.cwd in ours}
    return [t for t in found if (t.host, t.session) in sessions]


def transcripts_at(
    path: Path, faults: Faults, imported: ImportedFiles | None = None
) -> list[Transcript]:
    """Find one file, or those in a host's folder, a part of one, or a copy of a home folder."""
    if not path.is_dir():
        own_subagents = _files_in([path.with_suffix("") / "subagents"])
        return _identify([path, *own_subagents], faults, imported)
    folders = [path / name for name in _host_homes()]
    is_checkout = (path / ".git").exists()  # Its other files are no transcripts of its own.
    if not is_checkout:
        folders.append(path)
    stores = [store for host in all_hosts() for store in host.transcript_folders]
    files = list(_files_in(folder / store for folder in folders for store in stores))
    if not is_checkout:
        # Beside a host's own folder, as in a home, the transcripts in a checkout are test data.
        files += _files_in([path], skips_checkouts=bool(files))
    return _identify(dict.fromkeys(files), faults, imported)


def written_at(path: Path) -> float:
    with suppress(OSError):
        return path.stat().st_mtime
    return 0


def _users_files() -> Iterator[Path]:
    return _files_in(
        Path(host.user_folder(), store) for host in all_hosts() for store in host.transcript_folders
    )


def _files_in(folders: Iterable[Path], *, skips_checkouts: bool = False) -> Iterator[Path]:
    readers = [reader_of(name) for name in HOST_NAMES]
    for top in dict.fromkeys(folders):
        for folder, inner, names in os.walk(top):
            if skips_checkouts and ".git" in (*inner, *names):
                inner.clear()
                continue
            is_deep = len(Path(folder).parts) - len(top.parts) >= _MAX_DEPTH
            inner[:] = [] if is_deep else [name for name in inner if _is_searched(name)]
            for name in names:
                is_lines = name.endswith((".jsonl", ".jsonl.zst"))
                if is_lines or any(reader.may_be_document(folder, name) for reader in readers):
                    yield Path(folder, name)


def _is_searched(folder: str) -> bool:
    if folder.startswith("."):
        return folder in _host_homes()
    return folder != "node_modules"


def _host_homes() -> list[str]:
    return [host.home for host in all_hosts()]


def _identify(
    paths: Iterable[Path], faults: Faults, imported: ImportedFiles | None = None
) -> list[Transcript]:
    """The transcripts among `paths`. Oldest first, so that a fork follows its original."""
    prefixes = tuple(filter(None, (host.transcript_prefix for host in all_hosts())))
    found = []
    for path in paths:
        known = imported.get(path) if imported else None
        try:
            if transcript := known.transcript if known else _recognize(path):
                age = (transcript.started or "", transcript.is_fork, path.stat().st_mtime, path)
                found.append((age, transcript))
            elif path.name.startswith(prefixes) and path.stat().st_size:
                faults.add("foreign", path)
        except (OSError, InputError) as error:
            faults.add_unreadable(path, error)
    found.sort(key=lambda aged: aged[0])
    return [transcript for _, transcript in found]


def _recognize(path: Path) -> Transcript | None:
    """Find out from a file's first records whose transcript it is, and of which folder."""
    if not path.is_file():
        return None
    readers = {name: reader_of(name) for name in HOST_NAMES}
    candidates = [Transcript(name, path) for name in readers]
    recognized = None
    for record in _first_records(path):
        for transcript in candidates:
            if readers[transcript.host].recognize(record, transcript):
                if transcript.cwd or transcript.cwd_digest:
                    return transcript
                recognized = transcript
                candidates = [transcript]
                break
    return recognized


def _first_records(path: Path) -> Iterator[Record]:
    if path.suffix == ".json":
        yield from filter(None, (reader_of(name).document_header(path) for name in HOST_NAMES))
        return
    for _, _, record in islice(records_in(path), _FIRST_LINES):
        if isinstance(record, dict):
            yield record


def _resolve_digests(transcripts: list[Transcript], tops: list[str]) -> None:
    """Give a `cwd` to each transcript that has only the digest of a folder in the project."""
    unplaced = [t for t in transcripts if t.cwd_digest and not t.cwd]
    if not unplaced:
        return
    folders = [folder for top in tops for folder in islice(_subfolders(top), _MAX_SUBFOLDERS)]
    by_digest = {digest_of_folder(folder): folder for folder in folders}
    for transcript in unplaced:
        transcript.cwd = by_digest.get(transcript.cwd_digest or "")


def _subfolders(top: str) -> Iterator[str]:
    for folder, inner, _ in os.walk(top):
        inner[:] = filter(_is_searched, inner)
        yield folder


def _worktrees(top: str) -> Iterator[str]:
    """The linked worktrees, and those that were deleted until git prunes them."""
    for link in Path(top, ".git", "worktrees").glob("*/gitdir"):
        with suppress(OSError):
            yield os.path.realpath(link.parent / os.fsdecode(link.read_bytes().strip()) / "..")


def _belongs(cwd: str, tops: list[str]) -> bool:
    """Whether `cwd` is in the project. A subfolder with a ledger of its own is another."""
    if not os.path.isabs(cwd) or not cwd.isprintable():
        return False
    start = in_main_checkout(os.path.realpath(cwd))
    for folder in map(str, (Path(start), *Path(start).parents)):
        if folder in tops:
            return True
        if ledger_at(folder):
            return False
    return False


# Recording them


def import_own(
    chain: Chain,
    transcripts: list[Transcript],
    faults: Faults,
    imported: ImportedFiles | None = None,
) -> ImportReport:
    """Import transcripts of this user's sessions in this project."""
    job = ImportJob(chain)
    identity = identity_of(project_top(chain.folder))
    identity.pop("branch", None)  # Today's branch says nothing of the past.
    import_transcripts(job, transcripts, faults, imported or ImportedFiles(chain), identity)
    return job.report


def import_recorded_sessions(ended: Mapping[str, str | None], since: float, idle: float) -> None:
    """Add their transcripts to sessions that hooks recorded, and that are over.

    `ended` has streams, each with its transcript if the host named it. Of the other files, those
    count that were last written between the two times.
    """
    paths = [path for path in _users_files() if written_at(path) >= since]
    for named in map(Path, filter(None, ended.values())):
        paths += [named, *_files_in([named.parent / named.stem / "subagents"])]
    faults = Faults()
    with Chain() as chain:
        over = [
            transcript
            for transcript in _identify(dict.fromkeys(paths), faults)
            if transcript.stream in ended or written_at(transcript.path) < idle
            if chain.reader.stored.seqs_of(transcript.stream)
        ]
        if over:
            import_own(chain, over, faults)


def import_transcripts(
    job: ImportJob,
    transcripts: list[Transcript],
    faults: Faults,
    imported: ImportedFiles,
    identity: Mapping[str, str | None] | None = None,
) -> None:
    """Record what is new in them. `identity` has fields that every event gets, such as `person`."""
    try:
        settings = read_settings(job.chain.folder)
    except InputError as error:  # Digests would stand for good, since ids are used only once.
        raise InputError(f"{error} No transcript was imported.") from None
    readings = [_Reading(each) for each in transcripts if each.path not in imported]
    _record(job, readings, partial(_draft_batch, job.actor, settings, identity or {}))
    found = {reading.transcript.path: reading.faults.by_kind for reading in readings}
    for transcript in transcripts:
        known = imported.get(transcript.path)
        faults.merge(known.faults if known else found[transcript.path])
    if whole := [file for reading in readings if (file := reading.as_imported())]:
        imported.add(whole)
    job.report.places["transcript"] = len(transcripts)
    job.report.next_step = "Run `ledger session` to read them."
    job.report.notices += faults.notices()


class _Batch(msgspec.Struct):
    """New events of one file, by their ids."""

    reading: int  # The file's place in the list.
    file_name: str
    events: dict[str, TranscriptEvent]


class _Drafted(msgspec.Struct):
    """What became of a batch's events, by their ids."""

    reading: int
    drafts: dict[str, Draft]
    damaged: dict[str, int]  # The line of each event that cannot be stored.


def _record(
    job: ImportJob, readings: "list[_Reading]", draft: Callable[[_Batch], _Drafted]
) -> None:
    """Read and write here, in order. Masking, which takes longer than both, is left to workers."""
    with_workers: set[str] = set()  # Ids. A fork repeats those of its original.

    def batches() -> Iterator[_Batch]:
        for number, reading in enumerate(readings):
            for events in reading.events():
                if new := _unrecorded(job, reading.transcript.host, events, with_workers):
                    with_workers.update(new)
                    yield _Batch(number, reading.transcript.path.name, new)

    size = sum(reading.stamp.size for reading in readings if reading.stamp)
    results = share_work(draft, batches(), may_fork=size > _WORTH_A_FORK)
    with closing(results), progress("Importing transcripts", len(readings)) as advance:
        for drafted in results:
            job.add(list(drafted.drafts.values()))
            with_workers.difference_update(drafted.drafts, drafted.damaged)
            reading = readings[drafted.reading]
            for line in drafted.damaged.values():
                reading.faults.add("damaged", reading.transcript.path, line)
            advance(drafted.reading)
    job.flush()


def _unrecorded(
    job: ImportJob, host: str, events: list[TranscriptEvent], taken: Container[str]
) -> dict[str, TranscriptEvent]:
    by_id: dict[str, TranscriptEvent] = {}
    for event in events:
        by_id.setdefault(position_id(FORMAT, host, event.key), event)
    ids = job.unrecorded(id for id in by_id if id not in taken)
    former = {id: position_id(FORMAT, host, key) for id in ids if (key := by_id[id].former_key)}
    unused = set(job.unrecorded(id for id in former.values() if id not in taken))
    return {id: by_id[id] for id in ids if id not in former or former[id] in unused}


class _Reading:
    """One pass over one file."""

    def __init__(self, transcript: Transcript) -> None:
        self.transcript = transcript
        self.stamp = stamp_of(transcript.path)  # Before it is read, so that any later write shows.
        self._is_settled = bool(self.stamp and self.stamp.is_settled())
        self.faults = Faults()

    def events(self) -> Iterator[list[TranscriptEvent]]:
        """Yield them in batches. An event with no time takes that of the one before."""
        at = _time_in(self.transcript.started)
        for events in self._read():
            for event in events:
                at = _time_in(event.at) or at
                event.at = at
            yield events

    def as_imported(self) -> ImportedFile | None:
        if self.stamp is None or not self._is_settled or "unreadable" in self.faults.by_kind:
            return None
        return ImportedFile(self.transcript, self.stamp, self.faults.by_kind)

    def _read(self) -> Iterator[list[TranscriptEvent]]:
        host = self.transcript.host
        path = self.transcript.path
        reader = reader_of(host)(host_named(host), self.transcript)
        is_in_gap = False
        held_bytes = 0
        try:
            for reader.line, size, record in records_in(path):
                fault = record if isinstance(record, str) else None
                try:
                    if isinstance(record, dict):
                        reader.read(record)
                except UnknownRecordError as error:
                    self.faults.add("unknown", path, reader.line, f"{error} ({host})")
                except _MISSHAPEN:
                    fault = "damaged"
                if fault:
                    self.faults.add(fault, path, reader.line)
                    if fault != "torn" and not is_in_gap:  # The host may yet finish a torn line.
                        reader.add(session.Unreadable, f"gap {reader.key_for(None)}", {})
                is_in_gap = fault is not None
                held_bytes += size
                if held_bytes >= _BATCH_BYTES:
                    yield reader.events
                    reader.events = []
                    held_bytes = 0
        except (OSError, InputError) as error:
            self.faults.add_unreadable(path, error)
        reader.end_turn()
        yield reader.events


def _draft_batch(
    actor: str, settings: Settings, identity: Mapping[str, str | None], batch: _Batch
) -> _Drafted:
    drafted = _Drafted(batch.reading, {}, {})
    source = label(batch.file_name, settings)
    for id, event in batch.events.items():
        stream = stream_named(session.STREAM_PREFIX + label(event.session, settings))
        try:
            data = clean({**event.data, **identity}, settings)
            msgspec.convert(data, event.kind)
            data["imported_from"] = {"format": FORMAT, "source": source, "position": event.line}
            draft = make_draft(event.kind.TYPE, stream=stream, actor=actor, data=data, id=id)
        except (*_MISSHAPEN, InputError):
            drafted.damaged[id] = event.line
        else:
            draft.occurred_at = event.at if isinstance(event.at, str) else None
            drafted.drafts[id] = draft
    return drafted


def _time_in(written: object) -> str | None:
    if not isinstance(written, str):
        return None
    try:
        moment = datetime.fromisoformat(written)
        return stored_form(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
    except (ValueError, OverflowError):
        return None
