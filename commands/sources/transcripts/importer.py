"""Records transcripts, a few events at a time, cleaned as a hook's are."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

import msgspec

from ledger.errors import InputError
from ledger.format.times import stored_form
from ledger.vocabulary import session
from ledger.write.drafts import Draft, make_draft
from loop_ledger.commands.masking.settings import Settings, read_settings
from loop_ledger.commands.record.hooks.cleaning import clean, label
from loop_ledger.commands.record.hooks.observations import stream_named
from loop_ledger.commands.sources.job import ImportJob, position_id
from loop_ledger.commands.sources.transcripts.faults import Faults
from loop_ledger.commands.sources.transcripts.finding import READERS
from loop_ledger.commands.sources.transcripts.reading import Told, Transcript, UnknownRecordError
from loop_ledger.commands.sources.transcripts.records import records_in
from loop_ledger.commands.terminal.progress import progress

FORMAT = "transcript"
_BATCH = 64
# What a reader meets in a record whose fields are missing, or of another type.
_MISSHAPEN = (LookupError, TypeError, AttributeError, ValueError, OverflowError, RecursionError)


def import_transcripts(
    job: ImportJob,
    transcripts: list[Transcript],
    faults: Faults,
    identity: Mapping[str, str | None] | None = None,
) -> None:
    """`identity` has the fields that every event gets, such as `person`."""
    try:
        settings = read_settings(job.chain.folder)
    except InputError as error:  # Digests would stand for good, since ids are used only once.
        raise InputError(f"{error} No transcript was imported.") from None
    with progress("Importing transcripts", len(transcripts)) as advance:
        for done, transcript in enumerate(transcripts):
            drafter = _Drafter(transcript, job.actor, settings, identity or {}, faults)
            for batch in _batches(transcript, faults):
                by_id: dict[str, Told] = {}
                for told in batch:
                    by_id.setdefault(position_id(FORMAT, transcript.host, told.key), told)
                drafts = (drafter.draft(id, by_id[id]) for id in job.unrecorded(by_id))
                job.add([draft for draft in drafts if draft])
                advance(done)
    job.flush()
    job.report.places["transcript"] = len(transcripts)
    job.report.next_step = "Run `ledger session` to read them."
    job.report.notices += faults.notices()


def _batches(transcript: Transcript, faults: Faults) -> Iterator[list[Told]]:
    reader, path = READERS[transcript.host](transcript), transcript.path
    is_in_gap = False
    try:
        for reader.line, record in records_in(path):
            fault = record if isinstance(record, str) else None
            try:
                if isinstance(record, dict):
                    reader.read(record)
            except UnknownRecordError as error:
                faults.add("unknown", path, reader.line, f"{error} ({transcript.host})")
            except _MISSHAPEN:
                fault = "damaged"
            if fault:
                faults.add(fault, path, reader.line)
                if fault != "torn" and not is_in_gap:  # The host may yet finish a torn line.
                    reader.tell(session.Unreadable, f"gap {reader.unique(None)}", {})
            is_in_gap = fault is not None
            if len(reader.told) >= _BATCH:
                yield reader.told
                reader.told = []
    except (OSError, InputError) as error:
        faults.add("unreadable", path, detail=getattr(error, "strerror", None) or error)
    reader.end_turn()
    yield reader.told


class _Drafter:
    def __init__(
        self,
        transcript: Transcript,
        actor: str,
        settings: Settings,
        identity: Mapping[str, str | None],
        faults: Faults,
    ) -> None:
        self._path, self._actor, self._settings = transcript.path, actor, settings
        self._identity, self._faults = identity, faults
        self._source = label(transcript.path.name, settings)
        self._at = _time_in(transcript.started)

    def draft(self, id: str, told: Told) -> Draft | None:
        self._at = _time_in(told.at) or self._at
        stream = stream_named(session.STREAM_PREFIX + label(told.session, self._settings))
        try:
            data = clean({**told.data, **self._identity}, self._settings)
            msgspec.convert(data, told.kind)
            data["imported_from"] = {
                "format": FORMAT,
                "source": self._source,
                "position": told.line,
            }
            draft = make_draft(told.kind.TYPE, stream=stream, actor=self._actor, data=data, id=id)
        except (*_MISSHAPEN, InputError):
            self._faults.add("damaged", self._path, told.line)
            return None
        draft.occurred_at = self._at
        return draft


def _time_in(written: object) -> str | None:
    if not isinstance(written, str):
        return None
    try:
        moment = datetime.fromisoformat(written)
        return stored_form(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
    except (ValueError, OverflowError):
        return None
