"""Names the stream of a self-review run."""

from hashlib import sha256

from ledger.format import is_label
from ledger.text import printable
from loop_ledger.projections.gate.policy import STREAM_PREFIX


def gate_stream(run_id: str) -> str:
    """`gate/<run id>`. An id that cannot stand in a stream's name is cut, and tagged by hash."""
    if is_label(stream := STREAM_PREFIX + run_id):
        return stream
    tag = sha256(run_id.encode(errors="surrogatepass")).hexdigest()[:16]
    return f"{printable(stream)[:160]}~{tag}"
