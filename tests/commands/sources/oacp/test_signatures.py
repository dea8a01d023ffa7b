import json
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger.errors import InputError
from ledger.format.public_keys import from_base64url, to_base64url
from loop_ledger.commands.sources.oacp import plain_yaml, signatures
from loop_ledger.commands.sources.oacp.messages import Envelope, render
from loop_ledger.commands.sources.oacp.signatures import parse_pins, read_pins, signing_keys
from loop_ledger.commands.sources.oacp.workspace import Project
from tests.support import SHARED, needs_shared

TEXT = b"from: alice\nbody: |\n  Hello\n"


def status(content, home, pins=None):
    pins = read_pins(Project(home.project), "bob")[0] if pins is None else pins
    return signatures.check(content, pins, lambda: Envelope(content).text("from")).status


def test_any_changed_byte_is_refused(home):
    signed, pins = (
        signatures.sign(TEXT, [home.keys["alice"]]),
        read_pins(Project(home.project), "bob")[0],
    )
    assert status(signed, home) == "verified"
    for at, byte in enumerate(signed):
        assert status(signed[:at] + bytes([byte ^ 1]) + signed[at + 1 :], home, pins) != "verified"


def test_statuses(home):
    alice, carol, stranger = home.keys["alice"], home.keys["carol"], home.make_key("alice")
    signed = signatures.sign(TEXT, [alice])
    assert status(TEXT, home) == "unsigned"
    assert status(signatures.sign(TEXT, [stranger]), home) == "untrusted"
    assert status(signatures.sign(TEXT, [carol]), home) == "invalid"
    assert status(signatures.sign(TEXT, [stranger, carol, alice]), home) == "verified"
    assert status(signatures.sign(TEXT, [alice] * 9), home) == "invalid"
    for damaged in (
        signed + b"\n",
        signed[:-1],
        signed.replace(b"\n", b"\r\n"),
        b"#" * 2**20 + signed,
    ):
        assert status(damaged, home) == "invalid"
    home.pin("bob", [home.pin_of(alice) | {"status": "revoked"}])
    assert status(signed, home) == "revoked"
    home.pin("bob", [home.pin_of(alice) | {"agent": "carol"}])
    assert status(signed, home) == "invalid"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('"alg":"EdDSA"', '"alg": "EdDSA"', "verified"),
        ('"alg":"EdDSA"', '"alg":"none"', "invalid"),
        ('"alg":"EdDSA"', '"alg":"EdDSA","alg":"EdDSA"', "invalid"),
        ('"alg":"EdDSA"', '"alg":"EdDSA","jku":"x"', "invalid"),
        ("oacp-message+yaml", "oacp-policy+yaml", "invalid"),
        ("urn:uuid:", "urn:uuid:0", "invalid"),
    ],
)
def test_a_well_signed_header_must_fit_the_profile(home, old, new, expected):
    key = home.keys["alice"]
    [entry] = json.loads(from_base64url(signatures.split(signatures.sign(TEXT, [key]))[1]))[
        "signatures"
    ]
    protected = to_base64url(from_base64url(entry["protected"]).replace(old.encode(), new.encode()))
    signature = to_base64url(key.private_key.sign(f"{protected}.{to_base64url(TEXT)}".encode()))
    trailer = f'{{"signatures":[{{"protected":"{protected}","signature":"{signature}"}}]}}'
    assert status(TEXT + f'auth: "{to_base64url(trailer.encode())}"\n'.encode(), home) == expected


@pytest.mark.parametrize(
    "defect",
    [
        {"status": "paused"},
        {"jwk": None},
        {"kid": "A" * 43},
        {"jwk": {"kty": "OKP", "crv": "Ed25519", "x": "AA"}},
        {},
    ],
)
def test_pins_with_any_defect_pin_nobody(home, defect):
    alice, carol = home.pin_of(home.keys["alice"]), home.pin_of(home.keys["carol"])
    home.pin("bob", [alice, (carol | defect) if defect else alice])
    pins, fault = read_pins(Project(home.project), "bob")
    assert pins == {} and fault


@pytest.mark.parametrize(
    ("enrollment", "is_believed"),
    [
        (
            '{"version":1,"enrolled":{"harbor/alice/allowed_signers":{},"harbor/bob/config":{}}}',
            True,
        ),
        ('{"version":1,"enrolled":{"harbor/bob/allowed_signers":{}}}', False),
        ('{"version":1,"enrol', False),
    ],
)
def test_pins_that_were_once_signed_must_stay_signed(home, enrollment, is_believed):
    (home.path / "keys/policy_enrollment.json").write_text(enrollment)
    pins, fault = read_pins(Project(home.project), "bob")
    assert (bool(pins), not fault) == (is_believed, is_believed)


def test_a_private_key_must_be_private_and_whole(home):
    project = Project(home.project)
    [path] = home.path.glob("keys/*/alice/*/*.json")
    second = home.make_key("alice")
    assert len(signing_keys(project, "alice")) == 2
    path.chmod(0o640)
    with pytest.raises(InputError, match="chmod 600"):
        signing_keys(project, "alice")
    path.chmod(0o600)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"d": "A" * 43}))
    with pytest.raises(InputError, match="do not match"):
        signing_keys(project, "alice")
    project.folder("alice", "config.yaml").write_text(f"signing: {{kid: '{second.kid}'}}")
    assert [key.kid for key in signing_keys(project, "alice")] == [second.kid]


@needs_shared
def test_the_protocols_conformance_cases(home):
    folder = SHARED / "review-loop/public"
    pins = parse_pins((folder / "pins/allowed_signers.yaml").read_bytes())
    cases = [yaml.safe_load(path.read_text()) for path in Path(folder, "expected").iterdir()]
    found = [status((folder / case["message"]).read_bytes(), home, pins) for case in cases]
    assert found == [case["expected"]["message_auth"]["status"] for case in cases] != []


@pytest.mark.slow
@given(st.text(), st.text(min_size=1).filter(str.strip))
@settings(max_examples=60)
def test_any_text_survives_the_envelope(text, subject):
    body = {"summary": text, "others": [text, "007", "no", "1" * 40]}
    fields = Envelope(render({"subject": subject}, plain_yaml.dump(body))).fields
    assert fields["subject"] == subject
    assert plain_yaml.load(fields["body"]) == yaml.safe_load(fields["body"]) == body
