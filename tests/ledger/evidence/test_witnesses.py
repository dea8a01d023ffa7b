"""Policies, cosignatures and the witness client, with no ledger."""

import threading
import time
from contextlib import ExitStack, suppress
from hashlib import sha256
from unittest.mock import Mock

import pytest
from cryptography.exceptions import UnsupportedAlgorithm

from ledger.errors import LedgerError
from ledger.evidence.checkpoints import Verifier, parse_checkpoint, sign_checkpoint
from ledger.evidence.policy import parse_age, parse_policy, read_policy, require_witnessed
from ledger.evidence.witnesses import cosign
from ledger.format.merkle import Tree
from ledger.format.trust import Grant
from ledger.keys import Signer, public_half
from tests.forge import private_key
from tests.witness import PostQuantumWitness, Witness, b64, witness_key

ORIGIN = "example.org/log"
SIGNER = Signer(Grant("", "", "", public_half(private_key("log")), 1), private_key("log"))
LOG = str(Verifier(ORIGIN, SIGNER.grant.public_key))
OTHER_LOG = str(Verifier(ORIGIN, public_half(private_key("other"))))
KEYS = {name: Witness(name).key for name in "abc"}
DEFINED = "".join(f"witness {name} {key}\n" for name, key in KEYS.items())


def policy(text):
    return parse_policy(text.encode(), "policy")


def log_of(leaves):
    tree = Tree(b"".join(sha256(leaf.encode()).digest() for leaf in leaves))
    return parse_checkpoint(sign_checkpoint(ORIGIN, tree.size, tree.root(tree.size), SIGNER)), tree


def cosigned(**times):
    note = log_of("123")[0].note
    for name, seconds in times.items():
        (witness := Witness(name)).clock = lambda seconds=seconds: seconds
        note += witness.cosignature(note)
    return parse_checkpoint(note)


def fault(call, *arguments):
    with pytest.raises(LedgerError) as raised:
        call(*arguments)
    return raised.value.code, raised.value.exit_code


@pytest.mark.parametrize(
    "text",
    [
        "",
        "quorum d",
        "quorum a\nquorum b",
        "quorum g\ngroup g any a",
        "group g 0 a b\nquorum g",
        "group g 3 a b\nquorum g",
        "group g 2 a a\nquorum g",
        "group g any a\ngroup h 2 g a\nquorum h",
        "group g any none\nquorum g",
        "group a any b\nquorum a",
        "group none any a\nquorum none",
        f"witness d {KEYS['a']}\nquorum a",
        f"witness d {LOG}\nquorum a",
        f"witness d {Witness('d').key} file:///x\nquorum a",
        f"log {KEYS['a']}\nquorum a",
        f"log {LOG}\nlog {LOG}\nquorum a",
        "quorum a # the first",
    ],
)
def test_a_faulty_policy_is_refused(text):
    assert fault(policy, DEFINED + text) == ("bad-policy", 2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_policy_survives_the_editor_that_saved_it(tmp_path, encoding):
    text = f"log {LOG} https://example.org\n{DEFINED}group g 2 a b c\nquorum g"
    saved = " # Für alle\r\n\r\n" + text.replace("\n", " \r\n").replace(" ", " \t")
    (tmp_path / "policy").write_bytes(saved.encode(encoding))
    assert read_policy(str(tmp_path / "policy")) == policy(text)


@pytest.mark.parametrize(
    ("rule", "times", "second"),
    [
        ("quorum a", {"a": 1, "b": 2}, 1),
        ("quorum a", {"b": 2, "stranger": 3}, None),
        ("group g 2 a b c\nquorum g", {"a": 1, "b": 3, "c": 2}, 2),
        ("group g 2 a b c\nquorum g", {"c": 2}, None),
        ("group g any a b\ngroup h all g c\nquorum h", {"a": 1, "b": 5, "c": 3}, 3),
        ("group g any a b\ngroup h all g c\nquorum h", {"a": 1, "b": 5}, None),
    ],
)
def test_a_checkpoint_is_as_old_as_its_newest_whole_quorum(rule, times, second):
    arguments = (cosigned(**times), policy(DEFINED + rule))
    if second is None:
        assert fault(require_witnessed, *arguments) == ("no-quorum", 3)
    else:
        assert require_witnessed(*arguments) == f"1970-01-01T00:00:0{second}.000000Z"


def test_one_witness_that_signs_twice_counts_once():
    note = cosigned(a=1).note
    twice = parse_checkpoint(note + Witness("a").cosignature(note))
    assert fault(require_witnessed, twice, policy(DEFINED + "group g 2 a b\nquorum g"))[1] == 3


def test_any_changed_byte_of_a_cosignature_is_refused():
    checkpoint, rule = cosigned(a=1), policy(DEFINED + "quorum a")
    [signature] = checkpoint.signatures_by(verifier := rule.witnesses["a"].verifier)
    for at, byte in enumerate(signature):
        changed = signature[:at] + bytes([byte ^ 1]) + signature[at + 1 :]
        damaged = cosigned().with_signature(verifier, changed)
        assert fault(require_witnessed, damaged, rule) == ("bad-cosignature", 3)
    moved = log_of("124")[0].with_signature(verifier, signature)
    assert fault(require_witnessed, moved, rule) == ("bad-cosignature", 3)


def test_a_policy_that_lists_logs_takes_no_other():
    assert require_witnessed(cosigned(), policy(f"log {OTHER_LOG}\nlog {LOG}\nquorum none")) is None
    other = policy(f"log {OTHER_LOG}\nquorum none")
    assert fault(require_witnessed, cosigned(), other) == ("unlisted-log", 3)
    assert fault(cosign, *log_of("1"), other, int) == ("bad-policy", 2)


def test_max_age():
    arguments = (cosigned(a=1000), policy(DEFINED + "quorum a"), parse_age("1h30s"))
    assert require_witnessed(*arguments, 4630) and require_witnessed(*arguments, 900)
    assert fault(require_witnessed, *arguments, 4631) == ("checkpoint-too-old", 1)
    assert fault(require_witnessed, *arguments, 600) == ("checkpoint-from-future", 1)
    assert fault(require_witnessed, cosigned(), policy("quorum none"), 60)[1] == 2
    assert {fault(parse_age, text)[1] for text in ("", "60", "-1h", "1.5h", "1M")} == {2}


@pytest.fixture
def witnesses():
    with ExitStack() as stack:
        yield [stack.enter_context(Witness(name, LOG)) for name in "ab"]


def submit(leaves, witnesses, needs="all", size_now=0):
    rule = policy("".join(w.line for w in witnesses) + f"group g {needs} a b\nquorum g")
    result = cosign(*log_of(leaves), rule, lambda: size_now or len(leaves))
    assert require_witnessed(result.checkpoint, rule, 60)
    return result


def test_a_log_that_grows_or_stands_still_is_cosigned(witnesses):
    for size in (1, 2, 2, 3, 7, 8, 13):
        assert submit("abcdefghijklm"[:size], witnesses).failures == []
        assert witnesses[0].seen[ORIGIN][0] == size


@pytest.mark.parametrize("fork_status", [409, 422])
def test_one_witness_that_saw_another_history_outweighs_a_quorum(witnesses, fork_status):
    submit("abc", witnesses)
    witnesses[1].fork_status = fork_status
    for leaves, code in (("abx", "rewritten"), ("abxd", "rewritten"), ("ab", "rolled-back")):
        witnesses[0].seen.clear()
        assert fault(submit, leaves, witnesses, "any") == (code, 3)


def test_losing_a_race_to_a_newer_checkpoint_is_no_alarm(witnesses):
    submit("abcd", witnesses)
    assert fault(submit, "abc", witnesses, "all", 4) == ("conflict", 4)


@pytest.mark.parametrize(
    "answer",
    [(500, ""), (403, ""), (404, ""), (422, ""), (409, "x"), (409, "1\n"), (200, ""), (200, "<p>")],
)
def test_a_witness_that_fails_is_missed_and_accuses_nobody(witnesses, answer):
    witnesses[1].answer = answer
    assert fault(submit, "abc", witnesses) == ("witnesses-unavailable", 4)
    assert len(submit("abc", witnesses, "any").failures) == 1
    witnesses[1].answer = None
    assert submit("abc", witnesses).failures == []


def test_a_cosignature_of_something_else_is_not_kept(witnesses):
    witnesses[1].answer = (200, witnesses[1].cosignature(log_of("x")[0].note))
    assert len(submit("abc", witnesses, "any").checkpoint.signatures) == 2


def test_a_witness_that_is_down_or_has_no_url(witnesses):
    with Witness("b", LOG) as gone:
        pass
    assert fault(submit, "a", [witnesses[0], gone]) == ("witnesses-unavailable", 4)
    assert fault(cosign, *log_of("a"), policy(DEFINED + "quorum a"), int) == ("bad-policy", 2)


def test_a_redirect_is_not_followed(witnesses):
    with Witness("unnamed", LOG) as unnamed:
        for status in (302, 307):
            witnesses[1].answer = (status, "", ("Location", unnamed.url + "/add-checkpoint"))
            assert fault(submit, "a", witnesses)[1] == 4
    assert unnamed.requests == 0


def test_a_witness_that_answers_a_byte_at_a_time_is_given_up(witnesses, monkeypatch):
    monkeypatch.setattr("ledger.evidence.witnesses.ANSWER_SECONDS", 0.3)
    given_up = threading.Event()

    def drip(file, _):
        with suppress(OSError):
            for _ in range(200):
                given_up.wait(0.05)
                file.write(b"x")

    witnesses[1].send = drip
    started = time.monotonic()
    assert submit("abc", witnesses, "any").failures == [
        "b did not cosign: it did not answer in time"
    ]
    assert time.monotonic() - started < 5
    given_up.set()


def test_an_ml_dsa_witness_counts_in_a_quorum(witnesses):
    with PostQuantumWitness("b", LOG) as post_quantum:
        assert submit("abc", [witnesses[0], post_quantum]).failures == []


def test_a_changed_ml_dsa_cosignature_is_refused():
    witness = PostQuantumWitness("pq")
    rule = policy(f"witness pq {witness.key}\nquorum pq")
    verifier = rule.witnesses["pq"].verifier
    note = cosigned().note
    [signature] = parse_checkpoint(note + witness.cosignature(note)).signatures_by(verifier)
    assert require_witnessed(cosigned().with_signature(verifier, signature), rule)
    damaged = [log_of("124")[0].with_signature(verifier, signature)]
    damaged.append(cosigned().with_signature(verifier, signature[:-1]))
    for at in (7, 8, 1000):
        changed = signature[:at] + bytes([signature[at] ^ 1]) + signature[at + 1 :]
        damaged.append(cosigned().with_signature(verifier, changed))
    assert {fault(require_witnessed, each, rule) for each in damaged} == {("bad-cosignature", 3)}


def test_without_ml_dsa_its_witness_is_left_out_and_nobody_is_accused(monkeypatch):
    lacking = Mock(side_effect=UnsupportedAlgorithm("no ML-DSA"))
    monkeypatch.setattr("ledger.evidence.policy.MLDSA44PublicKey.from_public_bytes", lacking)
    key = witness_key("pq", bytes(1312), b"\6")
    line = f"\N{EM DASH} pq {b64(bytes.fromhex(key.split('+')[1]) + bytes(2428))}\n"
    checkpoint = parse_checkpoint(cosigned(a=1).note + line)
    defined = f"{DEFINED}witness pq {key}\n"
    assert require_witnessed(checkpoint, policy(defined + "group g any a pq\nquorum g"))
    assert fault(require_witnessed, checkpoint, policy(defined + "quorum pq")) == ("unsupported", 2)
    cut_short = witness_key("pq", bytes(32), b"\6")
    assert fault(policy, f"witness pq {cut_short}\nquorum none") == ("bad-policy", 2)
