"""Sessions written as short scripts, and folded."""

from itertools import count

from msgspec.structs import replace

from ledger.format.trust import Redaction
from loop_ledger.projections.audit.admission import TrustFacts
from loop_ledger.projections.audit.streams import audit_stream
from loop_ledger.projections.session.checks.outputs import read_output
from tests.support import events

TOP = "/shop"
_ids = count(1)


def step(kind, /, **data):
    return ("runtime", f"session.{kind}", {"host": "claude-code", "cwd": TOP} | data)


def call(tool, kind, outcome="ok", result=(), before=None, **asked):
    asked = {"tool": tool, "kind": kind, "call_id": f"call-{next(_ids)}"} | asked
    request = step("tool.requested", **asked | ({"git": before} if before else {}))
    ended = "tool.failed" if outcome in ("failed", "denied") else "tool.finished"
    return [request, step(ended, **asked, outcome=outcome, **dict(result))]


def shell(command, code=0, printed="", git=None, **asked):
    result = {"exit_code": code, "output": {"stdout": printed}} | ({"git": git} if git else {})
    if code:
        result |= {"output": None, "reason": f"Exit code {code}\n{printed}"}
    return call("Bash", "shell", "failed" if code else "ok", result, command=command, **asked)


def edit(path, git=None, **asked):
    return call("Edit", "edit", result={"git": git}, paths=[f"{TOP}/{path}"], **asked)


def git(*changed, content="a", **more):
    return {"top": TOP, "files": {"content": content * 40}, "changed": list(changed)} | more


def reply(text="All tests pass.", **data):
    return [step("reply", text=text, **data)]


def prompt(text="Fix it.", **data):
    return [step("prompt", text=text, **data)]


def imported(steps):
    origin = {"imported_from": {"format": "transcript"}}
    return [("importer", kind, data | origin | {"git": None}, *at) for _, kind, data, *at in steps]


def timed(steps, second):
    return [(*each[:3], f"2026-01-15T09:30:{second:02}.000000Z") for each in steps]


def audited(*parts, erased=(), stream="session/s"):
    made = events(stream, *(each for part in parts for each in part))
    made = [replace(event, raw=None) if event.seq in erased else event for event in made]
    redactions = {seq: Redaction(900 + seq, seq, "a secret", []) for seq in erased}
    return audit_stream(stream, made, TrustFacts(redactions))


def folded(*parts, **options):
    return audited(*parts, **options).states["sessions"]


def findings(*parts, **options):
    return [claim.finding for claim in folded(*parts, **options).claims]


def add_run(evidence, seq, command, code, output, *, finished=True, **options):
    """Tell the evidence of a shell call, with no fold between, and return its checks."""
    shown = read_output(command, code, output, finished=finished)
    evidence.add_shell_call(seq, command, shown, **options)
    return shown.checks
