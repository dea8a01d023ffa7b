"""Feeds mutated input to the parsers, under caps: python -m tests.stress.fuzzer SEED ROUNDS"""

import random
import resource
import signal
import sys
import traceback

MEMORY_CAP = 1 << 30
CPU_SECONDS_CAP = 10  # For one input, of up to about a megabyte.
TOKENS = [
    *(bytes([byte]) for byte in b"{}[]\"'\\:,|#*&!`-<>@ \t\r\n\0\xff"),
    *b"null true 1e999 -0 NaN \\ud800 \\u0000 \\u005f 0x1 2026-13-01 .inf !!binary".split(),
    *(
        b"\xef\xbb\xbf",
        b"\xff\xfe",
        b"\xe2\x80\xa8",
        b"\xd9\xa3",
        b"9" * 30,
        b"9" * 5000,
        b"{}",
        b"[]",
    ),
]


class TooSlowError(BaseException):
    """Not an Exception, so that no parser can swallow it."""


def mutate(content, dice):
    for _ in range(dice.choice((1, 1, 2, 4))):
        start = dice.randrange(len(content) + 1)
        end = min(len(content), start + dice.choice((0, 1, 1, 3, 8, 40)))
        piece = dice.choice(
            [
                b"",
                dice.randbytes(1),
                dice.choice(TOKENS),
                dice.choice(TOKENS),
                content[start:end] * 2,
            ]
        )
        if dice.random() < 0.02:  # A long run is what shows quadratic time and deep recursion.
            piece *= 200_000 // max(1, len(piece))
        content = content[:start] + piece + content[end:]
    return content[: dice.randrange(len(content) + 1)] if dice.random() < 0.05 else content


def fuzz(name, sound, parse, allowed, seed, rounds):
    """Returns a description of the first failure, or None."""
    parse(sound)
    for number in range(rounds):
        content = mutate(sound, random.Random(f"{seed}-{name}-{number}"))
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS_CAP)
        try:
            parse(content)
        except allowed:
            pass
        except (Exception, TooSlowError):
            shown = content if len(content) < 600 else content[:400] + b" ... " + content[-200:]
            return f"{name}, round {number}: {shown!r}\n{traceback.format_exc(limit=-3)[-1500:]}"
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    return None


def apply_caps():
    def too_slow(*_):
        raise TooSlowError

    signal.signal(signal.SIGPROF, too_slow)
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))


if __name__ == "__main__":
    from tests.stress.parsers import PARSERS

    apply_caps()
    seed, rounds, *names = sys.argv[1:]
    failures = [fuzz(name, *PARSERS[name], seed, int(rounds)) for name in names or PARSERS]
    sys.exit("\n".join(filter(None, failures)) or 0)
