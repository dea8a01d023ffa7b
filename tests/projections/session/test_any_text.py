"""Whatever was recorded can be read: no command, output or reply stops a replay."""

import random
import subprocess
import sys

from loop_ledger.projections.session.checks import KINDS, result_of
from loop_ledger.projections.session.claims import Claim, Evidence, find_claims
from loop_ledger.projections.session.shell import files_read, parse_pattern, read_line
from tests.projections.session.scripts import add_run

SHELL = (
    "pytest|npm|run|test|git|stash|cd|-C|-c|-m|--|-|bash|eval|python|sudo|env|time|xargs|make|mv|cp"
    "|sed|-i|find|-exec|uv|echo|set|workspace|yarn|A=1|$A|$?|''|&&|;|&|>|2>&1|<<E|\nE\n|(|)|$(|`"
    "|'|\"|\\|\n|{|}|if|then|fi|é|\x00|\ud800|x.py|/"
)
PROSE = "tests|lint|pass|all|no|errors|`|`pytest`|```|\n|- |#|:|,|.|(|)|1,|2/3|²|✅|and|@|İ|\ud800"


def texts(pieces, count):
    chance = random.Random(1)
    pieces = [*pieces.split("|"), "|"]
    return [" ".join(chance.choices(pieces, k=chance.randint(1, 8))) for _ in range(count)]


def test_any_command_is_read_or_said_to_be_unread():
    evidence, pattern = Evidence(), parse_pattern("git * -f")
    unread = 0
    for seq, text in enumerate(texts(SHELL, 2000)):
        line = read_line(text)
        unread += bool(line.unread)
        assert "" not in files_read(*line.commands)
        assert all(c.layers[0] for c in line.commands if pattern.matches(c))
        assert all(check.kind in KINDS for check in add_run(evidence, seq, text, seq % 2, text))
        assert result_of(text, text, 0, "") != "failed"
        assert evidence.assess(Claim("tests")).message
    assert 0 < unread < 2000


def test_any_reply_is_read():
    claims = [claim for text in texts(PROSE, 2000) for claim in find_claims(text)]
    assert claims
    assert all(claim.text for claim in claims)


def test_plain_commands_and_replies_load_no_parser():
    script = (
        "import sys\n"
        "from loop_ledger.projections.session.claims import Evidence, find_claims\n"
        "from loop_ledger.projections.session.checks.outputs import read_output\n"
        "Evidence().add_shell_call(1, 'pytest -q', read_output('pytest -q', 0, ''))\n"
        "find_claims('Done.')\n"
        "print([m for m in sys.modules if m.startswith('tree_sitter') or m.endswith('.phrases')])"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "[]\n"
