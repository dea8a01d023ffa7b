"""Each parser that we wrote: a sound input, how to run it, and the errors that it may raise."""

import io
import json
from contextlib import suppress
from pathlib import Path

from ledger.errors import LedgerError
from ledger.evidence.checkpoints import (
    InclusionProof,
    Verifier,
    parse_checkpoint,
    parse_proof,
    parse_verifier,
    sign_checkpoint,
)
from ledger.evidence.exports import ExportFile, Extract
from ledger.format import jsondata
from ledger.format.merkle import Tree
from ledger.format.public_keys import to_base64
from ledger.format.times import parse_time
from ledger.format.trust import Grant
from ledger.keys import Signer, public_half
from ledger.vocabulary.review import Feedback
from loop_ledger.commands.masking import mask
from loop_ledger.commands.masking.settings import Settings
from loop_ledger.commands.record import wire
from loop_ledger.commands.record.client import new_token
from loop_ledger.commands.record.direct import read_batch
from loop_ledger.commands.record.hooks.conversation import observe
from loop_ledger.commands.record.hooks.payloads import HookCall
from loop_ledger.commands.record.hooks.recorder import draft_of
from loop_ledger.commands.record.hosts.config_files import JsonDocument
from loop_ledger.commands.sources.archeflow import formats
from loop_ledger.commands.sources.archeflow.log import Log
from loop_ledger.commands.sources.archeflow.review import read_review
from loop_ledger.commands.sources.oacp import messages, signatures
from loop_ledger.commands.sources.oacp.messages import Envelope
from loop_ledger.commands.sources.research_runner import check_chain
from loop_ledger.commands.sources.reviews import reader
from loop_ledger.commands.sources.reviews.model import UnreadableError
from loop_ledger.commands.workflows.self_review import call_gate
from loop_ledger.projections.loop.policy import breaker_in, is_standing
from tests.commands.sources.test_research_runner import Upstream
from tests.forge import Forge, key_id, private_key, public_key, verify_bytes

KEY = private_key("runtime")
PUBLIC = public_half(KEY)
UUID = "00000000-0000-4000-8000-000000000001"
DATA = b'{"a": [1.5e3, null, {"b": "\\u00e9 \\ud83d\\ude00"}], "c": true}'

CHAIN = Forge(runtime="runtime", alice="agent").attach("alice", b"file").add("alice", data={"n": 1})
TREE = Tree(bytes.fromhex("".join(CHAIN.hashes)))
SIGNER = Signer(Grant(key_id("runtime"), "runtime", "runtime", PUBLIC, 2), KEY)
NOTE = sign_checkpoint("example.org/log", 5, TREE.root(5), SIGNER)
PROOF = str(InclusionProof(3, b"leaf", TREE.prove_inclusion(3, 5), parse_checkpoint(NOTE)))

MESSAGE = b"""id: msg-1
from: alice
to: [bob]
type: review_request
priority: P1
created_at_utc: "2026-01-15T09:30:00Z"
related_pr: 7
subject: "Review: PR #7"
body: |
  pr: 7
  branch: &name fix
  diff_summary: *name
  round: 1
  side_effects: [sends_oacp_reply]
"""
PACKET = b"""packet_id: p
reviewer: bob
round: 1
created_at_utc: '2026-01-15T09:30:00Z'
reviewed_head: abc
summary: {verdict: fail, blocking_count: 1, non_blocking_count: 0}
findings:
- {id: F-1, severity: P1, blocking: true, status: open, recommendation: Fix it, line: 3}
qa_validation:
  commands_run:
  - {command: make test, result: pass}
"""
PINS = f"""version: 1
signers:
- agent: alice
  kid: {key_id("runtime")}
  jwk: {{kty: OKP, crv: Ed25519, x: {public_key("runtime")}}}
  status: active
""".encode()
REVIEW = b"""| Location | Severity | Category | Description |
|---|---|---|---|
| `a b.py:3` | **CRITICAL** (sure) | security | It might be \\| bad |

### 2. WARNING, Design: slow [x]
**Location:** b.py:9
```
INFO: fenced
```
### Attack 1: race
- Impact: WARNING
INFO: fine
### Verdict: REJECTED
"""
LOG = (
    b'{"ts":"2026-01-15T09:30:00Z","type":"run.start","data":{"team":"a,b","max_cycles":"2"}}\n'
    b'{"type":"review.verdict","agent":"sage","data":{"verdict":"approve","findings":'
    b'[{"severity":"bug","location":"a.py:1"}]}}\n'
    b'{"type":"cycle.boundary","data":{"met":true,"convergence":{"convergence_score":0.5}}}\n'
)
PAYLOAD = (
    b'{"session_id":"s","hook_event_name":"PostToolUse","tool_name":"Skill","tool_use_id":"t",'
    b'"tool_input":{"skill":"lint","password":"x"},"tool_response":["a"],"duration_ms":3,'
    b'"timestamp":1768469400000}'
)
SECRETS = (
    b"Authorization: Bearer abc.def https://user:word@host/ token=abcdefgh api_key: 'x' eyJa.eyJb.c"
    b" --password x -----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY----- sk-abc"
)


def text(content):
    return content.decode(errors="replace")


def extract():
    lines, seq = [json.dumps({"extract": "s", "checkpoint": NOTE}).encode()], 0
    for line in CHAIN.lines:
        lines.append(line)
        if line.startswith(b'{"header"'):
            path = [to_base64(node) for node in TREE.prove_inclusion(seq, 5)]
            lines.append(json.dumps({"proof": (seq := seq + 1), "path": path}).encode())
    return b"\n".join(lines)


def check_data(content):
    """Whatever a writer accepts, a verifier accepts, and it means what was given."""
    stored = jsondata.compact(content)
    assert jsondata.is_stored_form(stored)
    assert jsondata.decode(stored) == jsondata.decode(content)


def check_export(content):
    verified = verify_bytes(content)
    assert verified.head in (None, *CHAIN.hashes)  # No entry that was not signed gets through.
    verified.require_intact()


def check_extract(content):
    if content.startswith(b'{"extract":'):
        verified = Extract(ExportFile(io.BytesIO(content))).verify()
        assert verified.head in (None, *CHAIN.hashes)
        if verified.error:
            raise verified.error


def check_message(content):
    pins = {"k" * 42 + "A": signatures.Pin("alice", PUBLIC)}
    envelope = Envelope(content)
    status = signatures.check(content, pins, lambda: envelope.text("from")).status
    assert status != "verified" or content.startswith(MESSAGE)
    messages.translate(messages.MessageContent(envelope))


def check_settings(content):
    if isinstance((document := JsonDocument(text(content))).value, dict):
        document.add((), [1], "added")
        document.remove(("added",))


def check_payload(content):
    for seen in observe(content, HookCall("claude-code", None, new_token()), Settings()):
        draft_of(seen, "runtime", Settings())


def check_log(content):
    with suppress(LedgerError):
        for line in Log(Path("log"), content).lines:
            formats.event_of(line.fields)


def check_frame(content):
    wire.size_of(content[: wire.HEAD_SIZE])
    wire.unpack(content)


def signed_message():
    key = signatures.SigningKey("k" * 42 + "A", "alice", UUID, UUID, KEY)
    return signatures.sign(MESSAGE, [key])


NEVER = ()
PARSERS = {
    "data": (DATA, check_data, LedgerError),
    "batch": (
        b'{"type":"x","stream":"s","id":"1"}\n[{"type": "skill.call",\n"stream":"s",'
        b'"at":"2026-01-15T09:30Z","data":{"skill":"a"}}]',
        lambda content: read_batch(io.BytesIO(content), "alice"),
        LedgerError,
    ),
    "time": (b"2026-01-15 09:30:00.5 +0100", lambda c: parse_time(text(c)), LedgerError),
    "export": (CHAIN.export, check_export, LedgerError),
    "extract": (extract(), check_extract, LedgerError),
    "checkpoint": (NOTE.encode(), lambda c: parse_checkpoint(text(c)), ValueError),
    "proof": (PROOF.encode(), lambda c: parse_proof(text(c)), ValueError),
    "verifier-key": (
        str(Verifier("log", PUBLIC)).encode(),
        lambda c: parse_verifier(text(c)),
        LedgerError,
    ),
    "gate-request": (
        b'{"okrId":"o","runId":"IMPL-1","tier":"Supervised","round":1e0}',
        lambda c: call_gate("self-review-impl-security", c, {}).line,
        NEVER,
    ),
    "gate-chain": (
        Upstream("runtime").add(payload={"n": [1, "x"]}).add().content,
        lambda c: check_chain(c, {"1": PUBLIC}),
        NEVER,
    ),
    "oacp-message": (MESSAGE, check_message, NEVER),
    "oacp-signed": (signed_message(), check_message, NEVER),
    "oacp-packet": (
        PACKET,
        lambda c: messages.take_packet(c, Feedback(round=1, blocking_count=1)),
        NEVER,
    ),
    "oacp-pins": (PINS, signatures.parse_pins, ValueError),
    "sanction": (
        b"continue until lgtm; stop if it reaches round 5, breaker 6",
        lambda c: (is_standing(text(c)), breaker_in(text(c))),
        NEVER,
    ),
    "review": (REVIEW, lambda c: read_review(Path("check-sage.md"), c), NEVER),
    "verdict": (
        b'{"verdict": "request_changes", "summary": "s", "findings": [{"severity": "high",'
        b' "title": "t", "body": "b", "file": "a.py", "line": 3}]}',
        lambda c: reader.read(text(c)),
        UnreadableError,
    ),
    "archeflow-log": (LOG, check_log, NEVER),
    "archeflow-findings": (
        b'[{"id":"a.py:design","severity":"warning","line":"3","source":"sage"}]',
        lambda c: formats.findings_in(Path("f"), c),
        LedgerError,
    ),
    "archeflow-config": (
        b"costs: &c\n  budget_usd: 10.0\nother: [*c, {<<: *c}]\n",
        lambda c: formats.budget_in(Path("f"), c),
        LedgerError,
    ),
    "hook-payload": (PAYLOAD, check_payload, NEVER),
    "secrets": (SECRETS, lambda c: mask(text(c)), NEVER),
    "host-settings": (
        b'{\n // c\n "hooks": {"a": [1, "//"] /* d */}\n}',
        check_settings,
        (ValueError, RecursionError),
    ),
    "socket-frame": (wire.pack([b"emit", None, b""]), check_frame, ValueError),
}
