"""No sequence of accepted commands replays with a violation."""

from collections import Counter
from random import Random

import pytest

from ledger.errors import InputError, RefusedError
from loop_ledger.commands.workflows.review.catalog import STEPS
from tests.commands.workflows.review.team import git, replayed

pytestmark = pytest.mark.slow

VARIANTS = {
    "request": [
        {},
        {"reason": "A blocker"},
        {"max_rounds": 1},
        {"max_rounds": 3},
        {"max_rounds": 4},
        {"files": 0},
    ],
    "feedback": [{}, {"finding": ["P0: One", "P1: Two"]}, {"out_of_budget": True}],
    "lgtm": [{}, {"nit": ["Reword it"]}, {"nit": ["P0: Broken"]}, {"commit": "HEAD~"}],
    "sanction": [
        {},
        {"restart": True},
        {"until": "lgtm", "breaker": 4},
        {"until": "merged", "breaker": 6},
    ],
}
NAMES = sorted(STEPS.keys() - {"intake", "archive"})


def test_accepted_commands_never_replay_with_a_violation(team):
    random, accepted, refused, exempt = Random(3), Counter(), set(), set()
    heads = [team.push() for _ in range(3)]
    for pr in range(1, 13):
        hints = ["request"]
        for _ in range(40):
            if random.random() < 0.15:
                git("reset", "--hard", random.choice(heads))
                git("push", "--force", "origin", "work")
            # Following the loop's own advice half of the time reaches the deep states.
            name = random.choice(hints if hints and random.random() < 0.5 else NAMES)
            if name in ("close", "merge") and random.random() < 0.7:
                continue
            actor = random.choice(["alice", "bob", "hana"]) if random.random() < 0.15 else None
            try:
                result = team.do(
                    name, actor, pr=pr, repo="acme/shop", **random.choice(VARIANTS.get(name, [{}]))
                )
            except (RefusedError, InputError) as error:
                refused.add(error.code)
                continue
            if not result[
                "ok"
            ]:  # `head` records a push that has happened, and exits 1 if it is bad.
                assert name == "head"
                exempt.add(result["seq"])
            accepted[name] += not result["duplicate"]
            loop = result["loop"]
            hints = [c.split()[2] for c in (loop["next_command"], *loop["other_commands"]) if c]
    problems = replayed()["problems"]
    assert [p for p in problems if p["severity"] == "violation" and p["seq"] not in exempt] == []
    assert sorted(+accepted) == NAMES
    assert len({code for code in refused if code.startswith("loop.")}) >= 10
