"""Links the two streams of a loop whose replacement request was sent in another project."""

from collections.abc import Iterable, Iterator

from ledger.chain import Chain
from ledger.vocabulary.review import Continuation, Moved, Requested
from ledger.write.drafts import Draft
from loop_ledger.commands.sources.oacp.records import Record
from loop_ledger.projections.loop.policy import identity_in
from loop_ledger.projections.loop.state import FINAL, Loop
from loop_ledger.queries.audit.stream import load_stream, rehearse


def drafts_of(
    chain: Chain, records: list[Record], streams: Iterable[str], importer: str
) -> Iterator[Draft]:
    """Every record as a draft. A fold sees one stream, so each side is told about the other."""
    by_stream: dict[str, list[Record]] = {stream: [] for stream in streams}
    for record in records:
        by_stream.setdefault(record.stream, []).append(record)
    twins: dict[tuple[str | None, int | None], list[str]] = {}
    for stream in by_stream:
        twins.setdefault(identity_in(stream)[1:], []).append(stream)
    moves = []
    for record in sorted(filter(_is_replacement, records), key=lambda record: record.at):
        for other in twins[identity_in(record.stream)[1:]]:
            if other == record.stream:
                continue
            drafts = [earlier.draft(importer) for earlier in by_stream[other]]
            loop = rehearse(chain, load_stream(chain, other), drafts).after.states.get("loops")
            if loop and _continue(record, loop):
                id = record.file.id_of("moved")
                moves.append(Record(record.file, other, Moved(record.stream), id, record.at))
                by_stream[other].append(moves[-1])
                break
    return (record.draft(importer) for record in records + moves)


def _is_replacement(record: Record) -> bool:
    return isinstance(record.payload, Requested) and bool(record.payload.supersedes_message_id)


def _continue(record: Record, loop: Loop) -> bool:
    request = record.payload
    assert isinstance(request, Requested)
    target = loop.request_named(request.supersedes_message_id)
    if target is None or loop.author != record.file.sender:
        return False
    if loop.state in FINAL or loop.halted:  # Moving is no way around a human.
        return False
    live_round = target.round if target.status == "live" else None
    request.continues = Continuation(loop.stream, loop.rounds_used, loop.cap, live_round)
    return True
