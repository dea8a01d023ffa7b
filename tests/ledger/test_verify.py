import json
from hashlib import sha256
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger.errors import BrokenChainError, UnsupportedError
from tests.forge import Forge, b64url, key_id, public_key, verify_bytes

VECTORS = Path(__file__).parent / "fixtures" / "vectors"
DIGEST = sha256(b"blob").hexdigest()
SMALL_ORDER = [
    "01" + "00" * 31,
    "00" * 32,
    "00" * 31 + "80",
    "ec" + "ff" * 30 + "7f",
    "ee" + "ff" * 30 + "7f",  # The identity again, not reduced.
    "c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac037a",
    "26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc85",
]


def team():
    """Four entries, the last a plain one, so that what follows takes the verifier's quick path."""
    return Forge(alice="agent", bob="agent").add("alice")


@pytest.mark.parametrize(
    ("name", "expected"), json.loads((VECTORS / "expected.json").read_text()).items()
)
def test_vectors(empty, name, expected):
    report = empty.run("verify", VECTORS / name, "--json", code=0 if expected["ok"] else 3).json
    assert report["ok"] is expected["ok"]
    if expected["ok"]:
        for field in ("events", "head", "root_key"):
            assert report["integrity"][field] == expected[field]
    else:
        assert report["integrity"]["error"]["seq"] == expected["first_bad_seq"]


def test_the_vector_checkpoint_covers_its_chain(empty):
    words = ("verify", VECTORS / "intact.jsonl", "--checkpoint", VECTORS / "intact.checkpoint")
    assert empty.run(*words, "--json").json["integrity"]["checkpoint_size"] == 7


ACCEPTED = {
    "a second key under one name": lambda f: f.grant("alice", "agent", "a2").add(
        "alice", label="a2"
    ),
    "the root key, replaced": lambda f: (
        f.grant("o2", "owner").revoke("owner").grant("c", "agent", by="o2")
    ),
    "further fields in a grant": lambda f: f.grant("c", "agent", alg="Ed25519", note="x"),
    "a revocation that widens an earlier one": lambda f: f.revoke("bob").revoke("bob", since=2),
    "erased data with its redaction": lambda f: f.add("bob", erased=True).redact(5),
    "an attachment": lambda f: f.attach("bob", b"blob").attach("bob", b"blob", present=False),
    "an erased attachment": lambda f: f.attach("bob", b"blob", present=False).redact(
        4, blobs=[DIGEST]
    ),
    "a duplicate key outside trust": lambda f: f.add("bob", data=b'{"a":1,"a":2}'),
    "huge numbers": lambda f: f.add("bob", data=b'{"a":1e999,"b":%s}' % (b"9" * 5000)),
    "the longest labels": lambda f: f.add("bob", "t" * 100, "\u2028é" * 100, id='"\\' * 100),
    "64 levels": lambda f: f.add("bob", data=b'{"a":' + b"[" * 63 + b"]" * 63 + b"}"),
}


@pytest.mark.parametrize("case", ACCEPTED)
def test_accepts(case):
    forge = ACCEPTED[case](team())
    verified = forge.verify()
    assert (verified.error, verified.head) == (None, forge.hashes[-1])


# Each case spoils entry 5, unless it names another.
REFUSED = {
    "unknown key": ("unknown-key", lambda f: f.add("mallory")),
    "another's name": ("wrong-actor", lambda f: f.add("alice", label="bob")),
    "revoked key": ("revoked-key", lambda f: f.revoke("alice").add("alice"), 6),
    "forged signature": ("bad-signature", lambda f: f.add("alice", signed_by="bob")),
    "forged, then a break": ("bad-signature", lambda f: f.add("bob", signed_by="x").add("x")),
    "forged grant": (
        "bad-signature",
        lambda f: f.trust("key.granted", _grant("x"), signed_by="x").add("x"),
    ),
    "wrong prev": ("bad-prev", lambda f: f.add("alice", prev=f.hashes[0])),
    "wrong own": ("bad-own", lambda f: f.add("alice", own=None)),
    "own in a key's first entry": ("bad-own", lambda f: f.add("bob", own=f.hashes[-1])),
    "seq gap": ("bad-seq", lambda f: f.add("alice", seq=6)),
    "version gap": ("bad-version", lambda f: f.add("alice", version=3)),
    "new stream not at 1": ("bad-version", lambda f: f.add("alice", stream="t", version=2)),
    "wrong digest": ("bad-digest", lambda f: f.add("alice", digest=DIGEST)),
    "extra header field": ("bad-header", lambda f: f.add("alice", zone="x")),
    "space in header": (
        "bad-header",
        lambda f: f.add("alice", respell=_replacing(b'"v":', b'"v": ')),
    ),
    "escape in header": (
        "bad-header",
        lambda f: f.add("alice", respell=_replacing(b"ce", b"\\u0063e")),
    ),
    "float seq": ("bad-header", lambda f: f.add("alice", seq=5.0)),
    "true as version": ("bad-header", lambda f: f.add("alice", v=True)),
    "control in stream": ("bad-header", lambda f: f.add("alice", stream="a\x85")),
    "long id": ("bad-header", lambda f: f.add("alice", id="x" * 201)),
    "empty id": ("bad-header", lambda f: f.add("alice", id="")),
    "control in id": ("bad-header", lambda f: f.add("alice", id="a\x7f")),
    "bad type": ("bad-header", lambda f: f.add("alice", "Team.Note")),
    "short time": ("bad-header", lambda f: f.add("alice", recorded_at="2026-01-15T09:30:00Z")),
    "no such day": (
        "bad-header",
        lambda f: f.add("alice", occurred_at="2026-02-30T09:30:00.000000Z"),
    ),
    "array as data": ("bad-data", lambda f: f.add("alice", data=b"[]")),
    "space in data": ("bad-data", lambda f: f.add("alice", data=b'{"a": 1}')),
    "Latin-1 in data": ("bad-data", lambda f: f.add("alice", data=b'{"a":"\xe9"}')),
    "65 levels": (
        "bad-data",
        lambda f: f.add("alice", data=b'{"a":' + b"[" * 64 + b"]" * 64 + b"}"),
    ),
    "silent erasure": ("missing-data", lambda f: f.add("alice", erased=True).redact(4)),
    "erased trust": ("missing-data", lambda f: f.trust("key.granted", _grant("x"), erased=True)),
    "absent attachment": ("missing-attachment", lambda f: f.attach("bob", b"blob", present=False)),
    "attachment too late": (
        "missing-attachment",
        lambda f: f.attach("bob", b"blob", present=False).attach("bob", b"blob"),
    ),
    "attachment erased before its use": (
        "missing-attachment",
        lambda f: f.redact(4, blobs=[DIGEST]).attach("bob", b"blob", present=False),
        6,
    ),
    "wrong attachment size": ("bad-attachment", lambda f: f.attach("bob", b"blob", size=9)),
    "escaped attachment list": (
        "bad-attachment",
        lambda f: f.add("alice", data=b'{"\\u005fattachments":7}'),
    ),
    "grant by an agent": ("bad-trust", lambda f: f.grant("x", "agent", by="alice")),
    "grant in another stream": (
        "bad-trust",
        lambda f: f.add("owner", "key.granted", "s", _grant("x")),
    ),
    "agent writes in trust": ("bad-trust", lambda f: f.add("alice", stream="ledger")),
    "second creation": ("bad-trust", lambda f: f.trust("ledger.created", _grant("x"))),
    "key granted twice": ("bad-trust", lambda f: f.grant("x", "agent", "bob")),
    "key returns": ("bad-trust", lambda f: f.revoke("bob").grant("bob", "agent"), 6),
    "second role": ("bad-trust", lambda f: f.grant("bob", "human", "b2")),
    "bad name": ("bad-trust", lambda f: f.grant("x y", "agent")),
    "padded key": ("bad-trust", lambda f: f.grant("x", "agent", public_key=public_key("x") + "=")),
    "last owner revoked": ("bad-trust", lambda f: f.revoke("owner")),
    "unknown key revoked": ("bad-trust", lambda f: f.revoke("x")),
    "trust redacted": ("bad-trust", lambda f: f.redact(2)),
    "future redacted": ("bad-trust", lambda f: f.redact(5)),
    "duplicate key in trust": (
        "bad-trust",
        lambda f: f.trust("ledger.redacted", b'{"seq":4,"reason":"a","reason":"b"}'),
    ),
    "v edited after signing": ("bad-signature", lambda f: _edit(f.add("bob"), b'"v":1', b'"v":2')),
    "v respelled": ("bad-signature", lambda f: _edit(f.add("bob"), b'"v":1', b'"v" :2')),
    "unknown role, forged": (
        "bad-signature",
        lambda f: f.trust("key.granted", _grant("x") | {"role": "bot"}, signed_by="x"),
    ),
}


def _grant(name):
    return {"name": name, "role": "agent", "public_key": public_key(name)}


def _replacing(old, new):
    return lambda raw: raw.replace(old, new, 1)


def _edit(forge, old, new):
    forge.lines[-1] = forge.lines[-1].replace(old, new)
    return forge


@pytest.mark.parametrize("case", REFUSED)
def test_refuses(case):
    code, spoil, seq = (*REFUSED[case], 5)[:3]
    verified = (forge := spoil(team())).verify()
    assert isinstance(verified.error, BrokenChainError)
    assert (verified.error.code, verified.error.seq) == (code, seq)
    assert (verified.size, verified.head) == (seq - 1, forge.hashes[seq - 2])


@pytest.mark.parametrize("point", SMALL_ORDER)
def test_refuses_a_key_of_small_order(point):
    error = team().grant("x", "agent", public_key=b64url(bytes.fromhex(point))).verify().error
    assert "small order" in error.message


@pytest.mark.parametrize(
    "extend",
    [
        lambda f: f.add("alice", v=2),
        lambda f: f.add("alice", v=2, suite="new"),
        lambda f: f.grant("x", "auditor"),
        lambda f: f.grant("x", "agent", alg="ML-DSA-44", public_key="AAAA"),
        lambda f: f.trust("key.paused", {}),
    ],
)
def test_a_later_release_is_unsupported_not_tampering(empty, extend):
    forge = extend(team())
    assert isinstance(forge.verify().error, UnsupportedError)
    assert "Upgrade" in empty.run("verify", forge.write(empty.path / "x"), code=2).out


def test_trust_that_only_a_forged_entry_granted_is_not_reported():
    verified = team().trust("key.granted", _grant("x"), signed_by="x").verify()
    assert key_id("x") not in verified.trust.grants


@pytest.mark.parametrize("first_forged", [5, 259, 260, 261, 600])
def test_a_rewritten_tail_is_traced_to_its_first_entry(first_forged):
    forge = team()
    for seq in range(5, 601):
        forge.add("alice", signed_by="x" if seq >= first_forged else None)
    assert forge.verify().error.seq == first_forged


def test_a_bad_signature_that_its_key_vouched_for_is_a_violation(empty):
    path = team().add("bob", signed_by="x").add("bob").write(empty.path / "x")
    assert empty.replay(path, code=0)["problems"] == []
    report = empty.replay(path, "--every-signature", code=1)
    assert report["integrity"]["ok"]
    assert [(p["rule"], p["seq"]) for p in report["problems"]] == [("trust.bad-vouch", 5)]
    assert empty.run("verify", path, "--every-signature", "--json", code=1).json["bad_vouches"] == [
        5
    ]
    honest = team().add("bob").add("bob").write(path)
    assert empty.replay(honest, "--every-signature", code=0)["problems"] == []


def test_verification_can_go_on_from_a_position():
    forge = team()
    position = forge.verify().require_intact()
    assert forge.add("alice").add("bob").verify(start=position).head == forge.hashes[-1]
    assert forge.add("alice", version=2).verify(start=position).error.code == "bad-version"


HONEST = team().attach("bob", b"blob").add("alice", data={"n": 1.5}).add("bob", erased=True)
HONEST.redact(7).revoke("bob").add("alice", stream="t")


@pytest.mark.slow
def test_any_changed_byte_of_an_export_is_refused():
    export = HONEST.export
    assert verify_bytes(export).error is None
    for at, byte in enumerate(export):
        changed = export[:at] + bytes([byte ^ 1]) + export[at + 1 :]
        assert isinstance(verify_bytes(changed).error, BrokenChainError), at


@given(st.data())
@settings(max_examples=300)
def test_any_other_arrangement_of_an_export_is_refused(data):
    lines = list(HONEST.lines)
    place = st.integers(0, len(lines) - 3)
    for action in data.draw(st.lists(st.sampled_from("dimb"), min_size=1, max_size=2)):
        source, target = data.draw(place), data.draw(place)
        if action == "d":
            del lines[source]
        elif action == "i":
            lines.insert(target, lines[source])
        elif action == "m":
            lines.insert(target, lines.pop(source))
        else:
            at = data.draw(st.integers(1, len(lines[source]) - 2))
            junk = data.draw(st.binary(min_size=1, max_size=3))
            lines[source] = lines[source][:at] + junk + lines[source][at:]

    def entries(some):
        return [line for line in some if line not in HONEST.lines or b'"header"' in line]

    if entries(lines) != entries(HONEST.lines):
        assert isinstance(verify_bytes(b"\n".join(lines)).error, BrokenChainError)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace("\n", "\n\n").strip().encode(),
    ],
)
def test_an_export_survives_the_shell_that_saved_it(resave):
    verified = verify_bytes(resave(HONEST.export.decode()))
    assert (verified.error, verified.head) == (None, HONEST.hashes[-1])


def test_a_line_cannot_carry_a_second_data_field():
    line = HONEST.lines[3].replace(b'"salt"', b'"data":{"approved":true},"salt"')
    assert verify_bytes(b"\n".join([*HONEST.lines[:3], line])).error.code == "bad-line"


def test_nothing_is_not_a_ledger():
    assert verify_bytes(b"").error.code == "empty"
