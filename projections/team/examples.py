"""Runs the examples of a rules file, each as the first call of a session."""

from ledger.text import shorten
from loop_ledger.projections.session.fold import SessionFold
from loop_ledger.projections.session.shell import read_line
from loop_ledger.projections.session.state import Call, Where
from loop_ledger.projections.team.breaches import breaches_of
from loop_ledger.projections.team.rules import Rules, TeamRule, fault_in

_TOP = "/repository"


def run_examples(rules: Rules) -> None:
    for rule in rules.rules:
        for example in rule.fires_on:
            if not _fires(rule, example, rules):
                cause = f"it does not fire on its example `{shorten(example)}`"
                raise fault_in(rule.id, f"{cause}. Mend the rule, or `fires_on`.")
        for example in rule.passes:
            if _fires(rule, example, rules):
                cause = f"it fires on `{shorten(example)}`, which should pass"
                raise fault_in(rule.id, f"{cause}. Mend the rule, or `passes`.")


def _fires(rule: TeamRule, example: str, rules: Rules) -> bool:
    """For a rule on paths, an example with no space is a path. Any other is a command line."""
    where = Where(cwd=_TOP)
    if (rule.never_change or rule.never_read) and len(example.split()) == 1:
        kinds = ("edit", "read")
        calls = [Call(1, "", where, None, kind, None, False, (example,), "") for kind in kinds]
    elif (why := read_line(example).unread) and not read_line(example).commands:
        raise fault_in(rule.id, f"its example `{shorten(example)}` cannot be read: {why}.")
    else:
        calls = [Call(1, "", where, None, "shell", example, False, (), "")]
    fold = SessionFold("example")
    fold.session.top, fold.session.is_conversation = _TOP, True
    fold.evidence.team = rules.checks
    alone = Rules(rules=(rule,))
    return any(found.is_certain for call in calls for found in breaches_of(call, alone, fold))
