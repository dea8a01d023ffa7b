import os
import shutil
import signal
import sys
from itertools import count

import pytest

from ledger.vocabulary.common import ArchiveStored
from tests.commands.sources.archeflow.workspace import (
    BYPASS,
    SLOW,
    VAGUE,
    Workspace,
    loaded,
    snapshot,
)

# What a process does just before it changes a file, and before each append to the ledger.
EFFECTS = ("os.rename", "os.mkdir", "os.remove", "fcntl.flock")


def killed_before_effect(number, work):
    """Run `work` in a child that gets SIGKILL at that point. False if it ended before."""
    if pid := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert status in (0, -signal.SIGKILL)
        return status != 0
    effects = count(1)

    def hook(event, arguments):
        writes = event == "open" and arguments[2] & os.O_WRONLY
        if (writes or event in EFFECTS) and next(effects) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    code = 1
    try:
        sys.addaudithook(hook)
        work()
        code = 0
    finally:
        os._exit(code)


def result_of(space, **options):
    # These tell of the one call. `space.rules` holds the problems of the whole run.
    answer = space.act(**options) | dict.fromkeys(["already_decided", "notices", "problems"])
    lines = [line | {"ts": None} for line in space.lines]
    types = [
        entry.header.type for entry in loaded().entries if entry.header.type != "cycle.file.log"
    ]
    return (
        answer,
        snapshot(space.artifacts),
        lines,
        types,
        space.run.archives[2].read(ArchiveStored).files,
        space.rules,
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("go_on", [False, True])
def test_a_second_run_finishes_the_job(project, tmp_path, monkeypatch, go_on):
    space = Workspace().add("run.start", workflow="fast", max_cycles=3)
    space.review("REJECTED", BYPASS, SLOW).act()
    space.write("plan-creator.md", "plan").write("do-maker.md", "done")
    space.review("REJECTED", BYPASS if go_on else SLOW, VAGUE).review("APPROVED", role="sage")
    if go_on:
        space.act()

    def fresh_copy(name):
        monkeypatch.chdir(shutil.copytree(project.path, tmp_path / name))
        return Workspace()

    undisturbed = result_of(fresh_copy("whole"), go_on=go_on)
    for number in count(1):
        copy = fresh_copy(f"killed-{number}")
        if not killed_before_effect(number, lambda copy=copy: copy.act(go_on=go_on)):
            break
        if number % 2:
            copy.import_()
        assert result_of(copy, go_on=go_on) == undisturbed, f"killed at effect {number}"
    assert number > 12
