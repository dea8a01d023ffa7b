"""From any start, and page by page, the feed agrees with a whole verification."""

import io
import os

import pytest

from ledger.chain import Chain
from ledger.errors import BrokenChainError
from ledger.evidence.exports import ExportFile
from ledger.format.entry import decode_header
from ledger.store import layout
from ledger.write.creation import create_folder
from loop_ledger.queries.audit import feed
from tests.forge import Forge


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(feed, "_PAGE", 2)
    monkeypatch.setattr(feed, "_MOST_STREAMS", 1)


def begun():
    forge = Forge(alice="agent", bob="agent", carol="agent")
    for number in range(10):
        forge.add(("alice", "bob", "bob")[number % 3], stream=f"s{number % 4}", data={"n": number})
    return forge


def stored(forge, commit=4):
    """Store a chain unchecked, in commits that hold several signers and streams."""
    records = [record for page in ExportFile(io.BytesIO(forge.export)).pages() for record in page]

    def fill(store):
        for at in range(0, len(records), commit):
            rows = layout.rows_of((decode_header(r[0]), r) for r in records[at : at + commit])
            store.insert(rows)

    create_folder(os.path.abspath(".ledger"), fill)
    return Chain()


def read(chain, after):
    hashes = []
    try:
        for entries in feed.Feed(chain, after).catch_up():
            hashes += [entry.hash for entry in entries]
    except BrokenChainError as error:
        return hashes, (error.code, error.seq)
    return hashes, None


@pytest.mark.parametrize("commit", [1, 4, 100])
def test_it_starts_anywhere(commit):
    forge = begun().add("carol", stream="new").add("owner", stream="s1")
    with stored(forge, commit) as chain:
        for after in range(len(forge.hashes) + 1):
            assert read(chain, after) == (forge.hashes[after:], None)


@pytest.mark.parametrize(
    "damage",
    [
        lambda it: it.add("carol", signed_by="mallory"),
        lambda it: it.add("alice", own=None),
        lambda it: it.add("alice", own=it.hashes[4]),
        lambda it: it.add("carol", own=it.hashes[4]),
        lambda it: it.add("alice", stream="s0", version=9),
        lambda it: it.add("alice", prev=it.hashes[4]),
        lambda it: it.add("alice", erased=True),
        lambda it: it.add("mallory"),
        lambda it: it.attach("alice", b"gone", present=False),
    ],
)
def test_it_stops_where_a_verification_does(damage):
    forge = damage(begun()).add("bob", stream="later").add("bob", stream="later")
    error = forge.verify().error
    with stored(forge) as chain:
        for after in range(14):
            assert read(chain, after) == (forge.hashes[after:14], (error.code, error.seq))


def test_a_page_may_end_before_the_redaction_or_signature_that_excuses_an_entry():
    forge = begun().add("alice", erased=True).add("carol", signed_by="mallory")
    forge.add("bob", data={"secret": 1}).add("bob").add("carol").redact(15).redact(17)
    with stored(forge) as chain:
        assert read(chain, 0) == (forge.hashes, None)
        entries = [entry for entries in feed.Feed(chain).catch_up() for entry in entries]
    assert entries[16].data is None and b"secret" not in entries[16].record[2]
