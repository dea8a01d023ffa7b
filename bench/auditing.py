"""Replaying imported transcripts, against `proof-of-done audit` on the files themselves.

The transcripts are generated, unless BENCH_TRANSCRIPTS names a folder of Claude Code's.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from bench.harness import LEDGER, Result, Scratch, interleaved, scaled
from bench.transcripts import write_home


def measure(folder: Path) -> Iterator[Result]:
    if not (transcripts := os.environ.get("BENCH_TRANSCRIPTS")):
        write_home(folder / "audited", scaled(100) * 1e6)
        transcripts = str(folder / "audited/.claude/projects")
    scratch = Scratch(folder / "auditing")
    peer = str(Path(LEDGER).with_name("proof-of-done"))
    scratch.env["HOME"] = str(scratch.path)
    importing = scratch.ledger("import", transcripts)
    took = interleaved(
        5,
        replay=lambda: scratch.ledger("replay", codes=(0, 1)),
        peer=lambda: scratch.process(peer, "audit", transcripts),
    )
    detail = (
        f"{took['replay']:.2f} s against {took['peer']:.2f} s; importing took {importing:.1f} s"
    )
    ratio = took["replay"] / took["peer"]
    yield Result("`replay` of transcripts / `proof-of-done audit`", ratio, detail, at_most=1)
