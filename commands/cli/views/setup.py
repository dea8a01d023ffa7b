"""The text of `ledger setup`."""

import shlex

from ledger.text import counted
from loop_ledger.commands.record.hosts import HOST_NAMES
from loop_ledger.commands.setup.steps import SetUp, TakenDown
from loop_ledger.queries.team.project import RULES_FILE

_DRY_RUN = "Nothing was changed: this is a dry run."
_MOST_RULES = 5


def setup_lines(done: SetUp) -> list[str]:
    rows = [
        ("Ledger", [_ledger(done)]),
        ("Hooks", _hooks(done)),
        ("Rules", _rules(done)),
        ("Sharing", _sharing(done)),
        ("Commit", [shlex.join(done.to_commit)] if done.to_commit else []),
        ("History", _history(done)),
    ]
    lines = [
        f"{label if number == 0 else '':9}{text}"
        for label, texts in rows
        for number, text in enumerate(texts)
    ]
    return [*lines, "", _DRY_RUN if done.is_dry_run else _next(done)]


def _did(done: SetUp, past: str, verb: str) -> str:
    return f"would {verb}" if done.is_dry_run else past


def _ledger(done: SetUp) -> str:
    return f"{_did(done, 'created', 'create')} {done.folder}" if done.is_new else done.folder


def _hooks(done: SetUp) -> list[str]:
    lines = []
    for plan in done.hooks:
        title = plan.host.title
        if not plan.is_needed:
            lines.append(f"{title} is guarded already, by {plan.path}")
            continue
        paths = dict.fromkeys(change.path for change in plan.changes if change.is_needed)
        lines.append(f"{title}: {_did(done, 'changed', 'change')} {', '.join(paths)}")
        if plan.changes[0].is_needed and not done.is_dry_run:
            lines.append(f"  {plan.host.next_step}")
    if not done.hooks and not done.errors:
        lines.append(f"none, as no host was found. Name one with --host: {', '.join(HOST_NAMES)}")
    return lines


def _rules(done: SetUp) -> list[str]:
    rules = done.rules.rules
    file = f"{RULES_FILE} of {done.rules_branch}" if done.rules_branch else RULES_FILE
    what = f"{file}: {counted(len(rules.severity_of), 'rule')}"
    what += f", {counted(len(rules.declared), 'check')}"
    if done.is_dry_run:
        lines = [f"would {'write and ' if done.writes_rules else ''}adopt {what}"]
    elif done.adopted is None:
        lines = [f"{'wrote, but ' if done.writes_rules else ''}did NOT adopt {what}"]
    elif done.adopted.is_new:
        lines = [f"{'wrote and ' if done.writes_rules else ''}adopted {what}"]
    else:
        lines = [f"{'wrote ' if done.writes_rules else ''}{what}, adopted already"]
    if done.writes_rules or (done.adopted and done.adopted.is_new):
        lines += [f"  {check.name}: {check.run}" for check in rules.declared]
    if done.writes_rules and not rules.declared:
        lines.append("  No check was found. Declare yours there, and run `ledger setup` again.")
    if done.pushes_to_main:
        lines.append("  A push to main is only a remark, since that is the habit here.")
    if done.adopted and done.adopted.given_up:
        lines.append(f"  Dropped, or now milder: {', '.join(done.adopted.given_up)}")
    return lines


def _sharing(done: SetUp) -> list[str]:
    if done.remote is None:
        return []
    if done.is_dry_run:
        return [f"would push to {done.remote}, now and from then on, without prompts or output"]
    if done.pushed is None:
        return [f"the push to {done.remote} FAILED. The end of each turn tries again"]
    state = f"pushed to {done.remote}" if done.pushed.was_sent else f"{done.remote} has it all"
    return [f"{state}, without prompts or output. New entries follow in the background"]


def _history(done: SetUp) -> list[str]:
    if done.is_dry_run:
        return [f"would import {counted(done.transcripts, 'transcript')}"]
    if not done.sessions:
        return ["no session of an agent was found"]
    line = counted(done.sessions, "session")
    if done.imported:
        line += f", with {counted(done.imported, 'event')} newly imported"
    if not done.found:
        return [f"{line}. These rules find no problem in them"]
    lines = [f"{line}. These rules find {counted(done.found.total(), 'problem')} in them:"]
    lines += [f"  {count:,} {rule}" for rule, count in done.found.most_common(_MOST_RULES)]
    if (others := len(done.found) - _MOST_RULES) > 0:
        lines.append(f"  and those of {counted(others, 'other rule')}")
    return lines


def _next(done: SetUp) -> str:
    receipt = "have an agent commit a change on a branch, and run `ledger receipt`."
    if done.found:
        return f"Next: `ledger replay --rules {RULES_FILE}` shows each. Then {receipt}"
    return f"Next: {receipt}"


def removal_lines(done: TakenDown, *, dry_run: bool) -> list[str]:
    verb = "Would remove" if dry_run else "Removed"
    lines = [f"{verb} the hooks of {plan.host.title} from {plan.path}." for plan in done.hooks]
    if done.hooks:
        lines.append("They served every project. `ledger setup` in any of them puts them back.")
    if done.was_shared:
        verb = "Would stop" if dry_run else "Stopped"
        lines.append(
            f"{verb} pushing. What was pushed stays, and so does its line in {RULES_FILE}."
        )
    if done.is_missed:
        lines.append(
            "`ledger doctor` will miss the hooks, until a person repeats this at a terminal."
        )
    if not lines:
        return ["There is nothing to remove."]
    return [*lines, _DRY_RUN if dry_run else f"The ledger, its keys and {RULES_FILE} are kept."]
