"""The C2SP tlog-witness client. It contacts the URLs that a policy names, and nothing else."""

import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from http.client import HTTPException
from urllib import request

from ledger.errors import (
    BrokenChainError,
    ConflictError,
    InputError,
    StoreUnavailableError,
    UnsupportedError,
)
from ledger.evidence.checkpoints import SIZE_PATTERN, Checkpoint, parse_checkpoint
from ledger.evidence.policy import Cosigned, Policy, Witness, cosigned_at, require_listed_log
from ledger.format.merkle import Tree
from ledger.format.public_keys import to_base64

ANSWER_SECONDS = 10.0  # For one whole answer. A witness has twice that for all of its answers.
_TRIES = 5  # Each 409 means that someone else moved the witness on.
_MAX_ANSWER = 1 << 16
_REFUSALS = {
    403: "it does not know the key that signs this log's checkpoints",
    404: "it does not know this log, or the URL is wrong",
}


class _UnansweredError(Exception):
    """A witness gave neither a cosignature nor evidence against the log."""


def cosign(
    checkpoint: Checkpoint, tree: Tree, policy: Policy, current_size: Callable[[], int]
) -> Cosigned:
    """Ask every witness to cosign a checkpoint of `tree`. Asking again is always safe.

    Raises BrokenChainError if any has seen a longer or another history, and StoreUnavailableError
    without a quorum. `current_size` gives the log's size now, since it may have grown meanwhile.
    """
    reachable = [witness for witness in policy.witnesses.values() if witness.url]
    _require_usable(checkpoint, policy, reachable)
    with ThreadPoolExecutor(len(reachable) or 1) as pool:
        answers = [pool.submit(_ask, witness, checkpoint, tree) for witness in reachable]
    times = {}
    failures = []
    longest = 0
    for witness, answer in zip(reachable, answers, strict=True):
        try:
            result = answer.result()
        except _UnansweredError as error:
            failures.append(f"{witness.name} did not cosign: {error}")
            continue
        if isinstance(result, bytes):
            times[witness.name] = cosigned_at(checkpoint, witness, result)
            checkpoint = checkpoint.with_signature(witness.verifier, result)
        elif result > current_size():
            raise BrokenChainError(
                f"this ledger was rolled back: the witness {witness.name} has seen {result} "
                f"entries, and it has {checkpoint.size}",
                code="rolled-back",
            )
        else:
            longest = max(longest, result)
    if longest:
        raise ConflictError(f"a newer checkpoint, of {longest} entries, got there first. Retry.")
    if policy.quorum is not None and policy.quorum_time(times) is None:
        raise StoreUnavailableError(
            f"the quorum {policy.quorum} was not reached. {'. '.join(failures)}. Retrying is safe.",
            code="witnesses-unavailable",
        )
    return Cosigned(checkpoint, failures)


def _require_usable(checkpoint: Checkpoint, policy: Policy, reachable: list[Witness]) -> None:
    """These are faults of the policy file, which no retry would mend."""
    try:
        require_listed_log(checkpoint, policy)
    except BrokenChainError:
        raise InputError(
            "no `log` line of the policy has the key that signs here. "
            "Add the verifier key that `ledger key list` shows.",
            code="bad-policy",
        ) from None
    if policy.quorum and policy.quorum_time({witness.name: 0 for witness in reachable}) is None:
        raise InputError(
            f"the witnesses that have a URL cannot make the quorum {policy.quorum}. Add the URLs.",
            code="bad-policy",
        )


def _ask(witness: Witness, checkpoint: Checkpoint, tree: Tree) -> bytes | int:
    """The witness's cosignature, or the size that it has seen if that is above the checkpoint's."""
    old = 0
    deadline = time.monotonic() + 2 * ANSWER_SECONDS
    for _ in range(_TRIES):
        proof = tree.prove_consistency(old, checkpoint.size) if old else []
        lines = [f"old {old}", *map(to_base64, proof), "", checkpoint.note]
        seconds = min(ANSWER_SECONDS, deadline - time.monotonic())
        status, answer = _post_within(seconds, witness, "\n".join(lines).encode())
        if status == 200:
            return _cosignature_in(answer, witness, checkpoint)
        size = re.fullmatch(f"({SIZE_PATTERN})\n?", answer) if status == 409 else None
        seen = int(size[1]) if size else None
        # Two roots for one size are a 409 in version 1.0.0 of the protocol, and later a 422.
        if old and (status == 422 or seen == old == checkpoint.size):
            raise BrokenChainError(
                f"history was rewritten: entries 1 to {old} are not those that the witness "
                f"{witness.name} has seen",
                code="rewritten",
            )
        if seen is None:
            raise _UnansweredError(_REFUSALS.get(status, f"it answered with status {status}"))
        if seen > checkpoint.size:
            return seen
        old = seen
    raise _UnansweredError("its size keeps changing")


def _cosignature_in(answer: str, witness: Witness, checkpoint: Checkpoint) -> bytes:
    try:
        [cosignature, *_] = parse_checkpoint(checkpoint.note + answer).signatures_by(
            witness.verifier
        )
        cosigned_at(checkpoint, witness, cosignature)
    except (ValueError, BrokenChainError):
        raise _UnansweredError("its answer is not signed by the key in the policy") from None
    except UnsupportedError as error:
        raise _UnansweredError(error.message.removesuffix(".")) from None
    return cosignature


def _post_within(seconds: float, witness: Witness, body: bytes) -> tuple[int, str]:
    """A socket's timeout starts again with each byte, so a thread waits and can be left behind."""
    answer: Future[tuple[int, str]] = Future()

    def post() -> None:
        try:
            answer.set_result(_post(witness, body))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=post, daemon=True).start()
    try:
        return answer.result(seconds)
    except TimeoutError:
        raise _UnansweredError("it did not answer in time") from None


def _post(witness: Witness, body: bytes) -> tuple[int, str]:
    opener = request.OpenerDirector()  # With no handler for redirects.
    for handler in (request.ProxyHandler(), request.HTTPHandler(), request.HTTPSHandler()):
        opener.add_handler(handler)
    url = f"{(witness.url or '').rstrip('/')}/add-checkpoint"
    try:
        asked = request.Request(url, body, {"Content-Type": "text/plain; charset=utf-8"})
        with opener.open(asked, timeout=ANSWER_SECONDS) as response:
            return response.status, response.read(_MAX_ANSWER).decode(errors="replace")
    except (OSError, ValueError, HTTPException) as error:
        raise _UnansweredError(f"cannot reach {url} ({getattr(error, 'reason', error)})") from None
