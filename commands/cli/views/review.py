"""What the results of `ledger review` tell a person."""

from itertools import zip_longest
from typing import Any

from ledger.text import counted, shorten

Result = dict[str, Any]


def step_lines(result: Result) -> list[str]:
    loop, events = result["loop"], ", ".join(dict.fromkeys(result["events"]))
    if result["duplicate"]:
        entry = f" (entry {result['seq']})" if result["seq"] else ""
        lines = [f"Done before{entry}; nothing new is recorded."]
    elif result["dry_run"]:
        lines = [f"Would record {events}. Nothing was changed."]
    else:
        lines = [f"Recorded {events} (entry {result['seq']})."]
    lines += [f"  delivered {path}" for path in result["delivered"]]
    lines += [f"  archived {path}" for path in result["archived"]]
    lines += [_problem(problem) for problem in result["raised"]]
    lines += [f"  note: {note}" for note in result["notes"]]
    verb = "would be" if result["dry_run"] and not result["duplicate"] else "is"
    lines.append(f"PR {loop['pr']} {verb} {loop['state']}, at {loop['head']}.")
    return lines + _next(loop)


def status_lines(result: Result, party: str | None) -> list[str]:
    lines = _loop_lines(result["loops"])
    if party and not lines:
        lines = [f"{party} owes nothing."]
    elif not lines:
        lines = ["No open review loop. Start one with `ledger review request --pr N --to NAME`."]
    if result["intake_command"]:
        lines += ["", f"New OACP messages show only after `{result['intake_command']}`."]
    return lines


def intake_lines(result: Result) -> list[str]:
    new = [message for message in result["accepted"] if message["new"]]
    verb = "Would record" if result["dry_run"] else "Recorded"
    lines = [f"{verb} {counted(len(new), 'new message')}; {len(result['held'])} held."]
    for message in result["accepted"]:
        age = "new" if message["new"] else "pending"
        lines.append(f"  {age}: {message['type']} from {message['from']}, {message['file']}")
    for held in result["held"]:
        lines.append(f"  held: {held['file']} is {held['status']}: {held['reason']}")
        lines += [f"    quarantined as {held['quarantined']}"] * bool(held["quarantined"])
    lines += [f"  delivered {path}" for path in result["delivered"]]
    return [*lines, "", *(_loop_lines(result["loops"]) or ["You have no open review loop."])]


def archive_lines(result: Result) -> list[str]:
    word = "WOULD ARCHIVE" if result["dry_run"] else "ARCHIVED"
    lines = [f"{word}: {path}" for path in result["archived"]] + result["notes"]
    return lines or ["No message in the inbox is done with yet."]


def check_lines(result: Result) -> list[str]:
    subject = f"{result['head']} of PR {result['pr']}"
    integrity, seen = result["integrity"], []
    if when := integrity["witnessed_at"]:
        seen.append(f"  Witnessed up to entry {integrity['checkpoint_size']}, at {when[:19]}Z.")
    if not result["ok"]:
        reasons = zip_longest(result["rules"], result["reasons"])
        lines = [f"  {rule}: {why}" if rule else f"  {why}" for rule, why in reasons]
        return [f"FAIL: do not merge {subject}.", *lines, *seen]
    unchecked = [f"  Not checked: {note}" for note in integrity["not_checked"]]
    return [f"PASS: {result['approved_by']} approved {subject}.", *seen, *unchecked]


def _loop_lines(loops: list[Result]) -> list[str]:
    lines: list[str] = []
    for loop in loops:
        first, *rest = loop["account"]
        where = [f"  branch {loop['branch']}, head {loop['head']}"] * bool(loop["head"])
        problems = [_problem(problem) for problem in loop["problems"] if not problem["waived"]]
        lines += ["", first, *where, *rest, *_reading(loop), *problems, *_next(loop)]
    return lines[1:]


def _reading(loop: Result) -> list[str]:
    """The texts in full, since with the ledger alone this is where a party reads them."""
    lines = []
    for finding in loop["open_findings"]:
        place = ":".join(str(finding[part]) for part in ("file", "line") if part in finding)
        label = " ".join(filter(None, (finding["id"], finding["severity"], place)))
        lines += _text(f"  open: {label}: ", finding["recommendation"])
        for part in ("repro", "expected", "evidence"):
            lines += _text(f"    {part}: ", finding.get(part))
    for nit in loop["nits"]:
        lines += _text(f"  nit: {nit['nit_id']} {nit['status']}: ", nit["summary"] or "-")
    for said in loop["said"]:
        lines += _text(f"  {said['sender']} {said['kind']}: ", said["text"])
    return lines


def _text(label: str, text: str | None) -> list[str]:
    """Further lines are marked, so that recorded text cannot pose as a line of ours."""
    first, *rest = (text or "").strip().split("\n")
    return [label + first, *(f"    | {line}" for line in rest)] if text else []


def _next(loop: Result) -> list[str]:
    others = loop["other_commands"]
    if not loop["next_command"]:
        return [f"  to reopen: {command}" for command in others]
    held = [
        f"  held by {each['rule']}: {shorten(each['message'], 400)}" for each in loop["objections"]
    ]
    return [
        *(held or [f"  next ({loop['owed_by'] or 'author'}): {loop['next_action']}"]),
        f"  run: {loop['next_command']}",
        *(f"   or: {command}" for command in others),
    ]


def _problem(problem: Result) -> str:
    return f"  {problem['severity']} {problem['rule']}: {shorten(problem['message'], 400)}"
