"""`ledger allow --call`: a human lets the guard pass, once, a call that it denied."""

from collections.abc import Iterator

import msgspec

from ledger.chain import Chain
from ledger.errors import InputError
from ledger.text import shorten
from ledger.verify.entry_checks import open_entry
from ledger.vocabulary.common import RULES_STREAM, CallAllowed
from ledger.vocabulary.session import ToolFailed
from ledger.write.drafts import draft_of
from loop_ledger.projections.audit.streams import events_of
from loop_ledger.projections.model.moments import shifted

_RECENT_ENTRIES = 2_000
_RIVAL_SECONDS = 300  # The person may mean another denial that came this soon before the last.
_MOST_LISTED = 5


class Denial(msgspec.Struct):
    seq: int
    at: str
    call: str  # Its command, or its tool and paths.
    digest: str
    rules: list[str]


class AllowedCall(msgspec.Struct):
    denial: Denial
    seq: int  # Of the allowance.


def allow_call(seq: int | None, *, reason: str, actor: str) -> AllowedCall:
    """Allow the call that was denied at entry `seq`, or else the last one."""
    if not reason.strip():
        raise InputError("the reason is empty. Say why this call may run.")
    with Chain() as chain:
        size = chain.reader.stored.size()
        if seq is not None and not 1 <= seq <= size:
            raise InputError(f"there is no entry {seq}. Choose one from 1 to {size}.")
        earlier = [
            allowed
            for event in events_of(chain.reader.stream(RULES_STREAM))
            if event.type == CallAllowed.TYPE and (allowed := event.read(CallAllowed))
        ]
        if seq is None:
            after = max([size - _RECENT_ENTRIES, 0, *(allowed.entry for allowed in earlier)])
            denial = _last_of(list(_denials_among(chain, range(after + 1, size + 1))))
        elif (found := next(_denials_among(chain, range(seq, seq + 1)), None)) is None:
            raise InputError(
                f"entry {seq} is not a denial by the guard. Leave SEQ out to take the last one."
            )
        else:
            denial = found
        # A call that was allowed for one rule may since have met another.
        same = (allowed.rules for allowed in earlier if allowed.call_digest == denial.digest)
        rules = sorted(set(denial.rules).union(*same))
        allowance = CallAllowed(denial.seq, denial.digest, rules, reason)
        [receipt] = chain.append([draft_of(allowance, stream=RULES_STREAM, actor=actor)])
    return AllowedCall(denial, receipt.seq)


def _denials_among(chain: Chain, seqs: range) -> Iterator[Denial]:
    trust = chain.reader.trust()
    for seq, record in zip(seqs, chain.reader.stored.records(list(seqs)), strict=True):
        entry = open_entry(record, seq, trust)
        if entry.header.type != ToolFailed.TYPE or entry.role != "runtime" or not entry.data:
            continue
        failed = msgspec.json.decode(entry.data, type=ToolFailed)
        if failed.call_digest:
            call = failed.command or " ".join([failed.tool or "", *failed.paths])
            yield Denial(seq, entry.header.recorded_at, call, failed.call_digest, failed.denied_by)


def _last_of(denials: list[Denial]) -> Denial:
    if not denials:
        raise InputError(
            "the guard has denied no call recently. For an older one, add the SEQ of its denial."
        )
    since = shifted(denials[-1].at, -_RIVAL_SECONDS)
    rivals = list({denial.digest: denial for denial in denials if denial.at > since}.values())
    if len(rivals) > 1:
        listed = "; ".join(f"{d.seq} (`{shorten(d.call)}`)" for d in rivals[-_MOST_LISTED:])
        raise InputError(f"several calls were denied. Add the SEQ of one: {listed}.")
    return rivals[0]
