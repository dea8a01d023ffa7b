import pytest

from loop_ledger.projections.cross.conduct import UNWATCHED_MERGES
from tests.projections.cross.stories import (
    RUN,
    A,
    B,
    call,
    entry,
    from_transcript,
    late,
    raised,
    unjudged,
)


def approves(role="guardian"):
    return entry(RUN, role, "cycle.verdict", verdict="APPROVED")


def edit(*during, session="a", **options):
    return call(session, "sed -i s/a/b/ cart.py", *during, **{"then": B} | options)


def boundary(decision="merge"):
    return entry(RUN, "runtime", "cycle.boundary", decision=decision)


def act(decision="merge", on=B):
    return call("a", "ledger act tax", boundary(decision), on=on)


UNDO = edit(on=B, then=A)


@pytest.mark.parametrize(
    ("fires", "nearly"),
    [
        ([approves(), edit(), act()], [edit(), approves(), act()]),
        (
            [approves(), call("a", "./fix && ledger act tax", boundary(), then=B)],
            [approves(), call("a", "ledger act tax && ./fix", boundary(), then=B)],
        ),
        ([approves(), late(edit()), act()], [late(edit()), approves(), act()]),
        ([approves(), edit(), approves("sage"), act()], [approves(), edit(), approves(), act()]),
        ([approves(), edit(session="c"), act()], [approves(), edit(session="c", cwd="/x"), act()]),
        ([approves(), edit(), UNDO, edit(), act()], [approves(), edit(), UNDO, act(on=A)]),
        ([approves(), edit(edit(session="c")), act()], [approves(), edit(), act("stop")]),
        ([approves(), from_transcript([*edit(), *act()])], [approves(), act(on=A), edit()]),
        ([approves(), edit(), act()], [approves(), edit(git={"changed": ["README.md"]}), act()]),
        ([approves(), edit(), act()], [approves(), call("a", "git merge work", then=B), act()]),
    ],
)
def test_it_fires_and_nearly_does(fires, nearly):
    assert raised(*fires, stream=RUN) == ["cycle.edited-after-verdict"]
    assert raised(*nearly, stream=RUN) == []


@pytest.mark.parametrize(
    "story",
    [
        [approves(), edit(), boundary()],  # Nothing says in which working tree.
        [edit(approves()), act()],
        [call("a", "ls"), approves(), act()],  # By somebody's editor.
    ],
)
def test_what_cannot_be_judged_is_counted(story):
    assert (raised(*story, stream=RUN), unjudged(*story, stream=RUN)) == ([], [UNWATCHED_MERGES])


def test_a_watched_cycle_leaves_nothing_unjudged():
    assert unjudged(edit(), approves(), act(), stream=RUN) == []
