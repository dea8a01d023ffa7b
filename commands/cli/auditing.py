"""`ledger verify` and `ledger replay`: each prints its result and returns its exit code."""

from ledger.errors import BrokenChainError, InputError
from ledger.format.times import last_point
from loop_ledger.commands import verification
from loop_ledger.commands.cli.views.integrity import integrity_lines, not_checked_lines
from loop_ledger.commands.terminal import console
from loop_ledger.commands.verification import Checks


def verify(checks: Checks, *, as_json: bool) -> int:
    if checks.accept_restore and checks.file:
        raise InputError("heads are remembered only for a ledger. Leave out --accept-restore.")
    integrity = verification.verify(checks)
    bad_vouches = integrity.verified.bad_vouches
    code = integrity.exit_code or (1 if bad_vouches else 0)
    if as_json:
        console.say_json(
            {"ok": not code, "integrity": integrity.summary(), "bad_vouches": bad_vouches}
        )
        return code
    console.say(*integrity_lines(integrity))
    for seq in bad_vouches:
        console.say(f"  violation trust.bad-vouch: entry {seq} has a bad signature, vouched for")
    if code != BrokenChainError.exit_code:
        console.say(*not_checked_lines(integrity))
    return code


def replay(checks: Checks, *, as_json: bool, until: str | None, strict: bool) -> int:
    from loop_ledger.commands.cli.views.replay import replay_lines
    from loop_ledger.commands.replaying import verify_and_replay
    from loop_ledger.projections.audit.replay import summarize

    stream, limit = checks.stream, last_point(until)
    integrity, result = verify_and_replay(checks, stream=stream, until=limit)
    passes = result.passes(strict=strict)
    if as_json:
        console.say_json({"ok": passes, "integrity": integrity.summary(), **summarize(result)})
    else:
        scope = [f"the stream {stream}"] * bool(stream) + [f"until {limit}"] * bool(until)
        console.say(*replay_lines(integrity, result, strict=strict, scope=", ".join(scope)))
    return integrity.exit_code or (0 if passes else 1)
