"""The fast walk must accept and refuse exactly what the plain one does."""

import random
from collections import Counter
from hashlib import sha256

import pytest

from ledger.errors import LedgerError
from ledger.evidence.exports import ExportFile
from ledger.format import jsondata
from ledger.verify.chain import Position, Walk
from ledger.verify.fast import FastWalk
from tests.ledger.test_verify import ACCEPTED, REFUSED, team

SOUND_DATA = [
    b"{}",
    '{"text":"é [{ \\" \\u001b[32m"}'.encode(),
    b'{"code":"%s"}' % (b"a[{\\n" * 900),
    b'{"wide":[%s]}' % b",".join([b"[{}]"] * 70),
    b'{"text":"_attachments \\u0061"}',
    b'{"_attachments":[]}',
    b'{"a":1.50,"b":{"c":-0,"d":[1,{"e":null}],"f":"\\n"},"g":[true,[]]}',
    b'{"a":{"b":%s}}' % (b"[" * 62 + b"]" * 62),
    b'{"a":{"b":"c","d":[1,{"e":null}]},"g":[true,[2]]}',
]


def enlarged(data):
    """Large data takes a shortcut of its own."""
    return b'{"pad":{"text":"%s"},%s' % (b"x" * 2000, data[1:])


class Pages:
    """The records of an export, in pages of a chosen size."""

    def __init__(self, path, page_size):
        with path.open("rb") as file:
            export = ExportFile(file)
            self.records = [record for page in export.pages() for record in page]
        self.page_size = page_size

    def pages(self, after=0):
        for at in range(after, len(self.records), self.page_size):
            yield self.records[at : at + self.page_size]

    def blob_size(self, digest):
        return 4 if digest == sha256(b"blob").hexdigest() else None


def outcome(walk, entries):
    error = None
    try:
        for _ in walk.run(entries):
            pass
    except LedgerError as fault:
        error = (fault.code, fault.message)
    unexplained = walk.attachments.first_unexplained(walk.trust)
    return {
        "error": error,
        "entries": entries,
        "ends": (walk.size, walk.head, walk.versions, walk.newest_by_key, walk.unvouched),
        "leaves": walk.leaves,
        "absent": (walk.erased, unexplained and unexplained.seq),
        "trust": (walk.trust.active, walk.trust.redactions),
    }


def agreed_error(source):
    plain = outcome(Walk(source, Position()), [])
    assert outcome(FastWalk(source, Position()), []) == plain
    assert outcome(FastWalk(source, Position()), None) == plain | {"entries": None}
    return plain["error"] and plain["error"][0]


def busy(forge, rng, count):
    for _ in range(count):
        actor, stream = rng.choice(["alice", "bob"]), rng.choice("stu")
        forge.add(actor, rng.choice(["team.note", "a.b"]), stream, rng.choice(SOUND_DATA))
    return forge


@pytest.mark.parametrize("page_size", [1, 3, 500])
def test_they_agree_on_every_named_case(tmp_path, page_size):
    codes = set()
    for step in [*ACCEPTED.values(), *(case[1] for case in REFUSED.values())]:
        path = step(team()).add("alice").write(tmp_path / "x")
        codes.add(agreed_error(Pages(path, page_size)))
    assert {None, "bad-header", "bad-prev", "bad-data", "bad-own", "bad-trust"} < codes


def damaged(record, rng):
    parts = list(record)
    part = parts[which := rng.choice([0, 0, 0, 1, 2])]
    at = rng.randrange(len(part))
    junk = bytes([rng.choice(b'01 "\\{[az\xff')])
    parts[which] = rng.choice([part[:at] + junk + part[at + 1 :], part[:at] + junk + part[at:]])
    if rng.random() < 0.1:
        parts[which] = part[:at]
    return tuple(parts)


def test_they_agree_on_random_damage(tmp_path):
    rng, codes = random.Random(1), Counter()
    forge = busy(team(), rng, 10).attach("bob", b"blob").add("bob", erased=True).redact(16)
    source = Pages(busy(forge, rng, 10).write(tmp_path / "x"), 500)
    honest = source.records
    assert agreed_error(source) is None
    for _ in range(400):
        source.records, source.page_size = list(honest), rng.choice([1, 4, 500])
        at = rng.choice([n for n, record in enumerate(honest) if record[2]])
        if rng.random() < 0.1:
            source.records.insert(rng.randrange(len(honest)), source.records.pop(at))
        else:
            source.records[at] = damaged(honest[at], rng)
        codes[agreed_error(source)] += 1
    assert min(codes[code] for code in ("bad-header", "bad-digest", "bad-prev", "bad-seq")) > 10


def test_they_agree_on_damaged_data_that_was_signed(tmp_path):
    rng, codes = random.Random(2), Counter()
    source = Pages(team().add("alice").write(tmp_path / "x"), 500)
    header, signature, body = source.records[-1]  # A walk checks no signature.
    cases = [b'{"a":{"b":%s}}' % (b"[" * 63 + b"]" * 63), b'{"\\u005fattachments":7}']
    cases += [b'{"_attachments":[7]}', b'{"a":{"b":"\\ud800"}}', b'{"a":{"b":01}}']
    for data in rng.choices(SOUND_DATA, k=400):
        at = rng.randrange(1, len(data))
        cases.append(data[:at] + bytes([rng.choice(b'  "\\{[a0\t\xff')]) + data[at:])
    for data in [*cases, *map(enlarged, cases)]:
        digests = (sha256(salted).hexdigest().encode() for salted in (body, bytes(16) + data))
        source.records[-1] = (header.replace(*digests), signature, bytes(16) + data)
        codes[agreed_error(source)] += 1
    assert min(codes[None], codes["bad-data"]) > 100 and codes["bad-attachment"] >= 4


def test_any_spelling_of_a_field_is_a_mention_and_a_colour_code_is_none():
    for at, letter in enumerate(field := b"_attachments"):
        for escape in (b"\\u%04x" % letter, b"\\u%04X" % letter):
            spelled = field[:at] + escape + field[at + 1 :]
            assert jsondata.mentions(b'{"a":"\\u001b","%s":1}' % spelled, field)
    assert not jsondata.mentions(b'{"a":"\\u001b[32mok"}', field)


@pytest.mark.parametrize(
    ("text", "expected"),
    [(rb'{"a":"[[\"["}', (0, 1)), (rb'{"a\\":[[', (3, 3)), (rb'[["\\\"]', (2, 2))],
)
def test_brackets_in_text_are_no_nesting(text, expected):
    assert jsondata.nesting(text) == expected
