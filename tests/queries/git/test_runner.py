"""What git starts ends with it, and the user's hooks never run in a repository of ours."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from loop_ledger.queries.git import runner, snapshots
from loop_ledger.queries.git.repository import NotKnownError, Repository
from loop_ledger.queries.git.transport import Carrier, find_remote


def sh(script):
    subprocess.run(["sh", "-ec", script], check=True)


@pytest.fixture
def witness():
    """A named pipe, which reads as ended only once every process that opened it has gone."""
    os.mkfifo(path := Path.home() / "witness")
    reading = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    os.set_blocking(reading, True)
    with open(reading, "rb") as pipe:
        yield pipe


# Had the sleep been left to end by itself, it would say so.
SLOW = "trap '' TERM HUP; exec 3>~/witness; printf started >&3; (sleep 20; printf ', ended' >&3)"


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["", "&"], ids=["waited for", "orphaned"])
def test_a_git_that_times_out_takes_its_filter_with_it(witness, ending):
    (Path.home() / "slow").write_text(f"{SLOW} {ending}\n")
    sh("""git init -q; git config --global filter.big.clean 'sh ~/slow'
        echo '*.bin filter=big' > .gitattributes; echo x > a.bin""")
    with pytest.raises(NotKnownError, match="took over"):
        snapshots.take(Repository(os.getcwd(), 1))
    assert witness.read() == b"started"


def test_a_program_that_is_given_up_on_takes_its_children_with_it(witness):
    with runner.started(
        ["sh", "-c", SLOW.replace("(sleep", "(echo; sleep")], os.environ
    ) as process:
        process.stdout.readline()
    assert witness.read() == b"started"


ASKING = """
import os, pty
from loop_ledger.queries.git import runner
if not (child := pty.fork())[0]:
    os._exit(runner.run(["sh", "-c", "grep -q yes </dev/tty"], os.environ, 60).returncode)
os.write(child[1], b"yes\\n")
raise SystemExit(os.waitstatus_to_exitcode(os.waitpid(child[0], 0)[1]))
"""


def test_a_program_that_reaches_a_remote_can_still_ask_at_the_terminal():
    assert subprocess.run([sys.executable, "-c", ASKING], timeout=60).returncode == 0


def test_hooks_that_settings_define_are_off_in_the_carrier(tmp_path):
    """Git runs such hooks from 2.54. An older one can only show that they are turned off."""
    sh("""git init -qb main; git -c user.name=a -c user.email=a@b commit -q --allow-empty -m x
        git config --global hook.My.lint.event reference-transaction
        git config --global hook.My.lint.command 'touch ~/ran'""")
    carrier = Carrier(str(tmp_path / "carrier.git"), find_remote("."))
    assert carrier.tips(["refs/heads/main"]) == carrier.fetch(["refs/heads/main"])
    assert carrier.run("config", "--get", "hook.My.lint.enabled") == b"false\n"
    assert not (Path.home() / "ran").exists()
