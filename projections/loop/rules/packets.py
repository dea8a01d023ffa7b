"""Whether a verdict's findings agree with themselves and with the verdict."""

import re

from ledger.vocabulary.review import CommandRun, Finding, Judgement, Packet
from loop_ledger.projections.loop.policy import RESOLVED
from loop_ledger.projections.model.problems import WARNING, Rule

PACKET_INVALID = Rule("loop.packet-invalid", WARNING)

_FINDING_ID = re.compile(r"F-[0-9]+").fullmatch
_MAY_BLOCK = {"P0": (True,), "P1": (True,), "P2": (True, False), "P3": (False,)}


def packet_fault(verdict: Judgement) -> str | None:
    packet, findings = verdict.packet, verdict.findings
    if packet and packet.fault:
        return packet.fault
    if findings is None:
        return "it is missing" if verdict.findings_packet else None
    if fault := findings_fault(findings, verdict.commands_run or []):
        return fault
    blocks = [finding.blocking for finding in findings if finding.status not in RESOLVED]
    claimed = getattr(verdict, "blocking_count", None)
    if claimed not in (None, blocking := sum(blocks)):
        return f"it has {blocking} blocking, and the message says {claimed}"
    return _summary_fault(verdict, packet, blocking, len(blocks) - blocking) if packet else None


def findings_fault(findings: list[Finding], commands: list[CommandRun]) -> str | None:
    seen = set()
    for finding in findings:
        if not _FINDING_ID(finding.id) or finding.id in seen:
            return f"the finding id {finding.id} is repeated, or is not F-<digits>"
        if finding.severity not in _MAY_BLOCK:
            return f"the severity of {finding.id} is {finding.severity}; expected P0 to P3"
        if finding.blocking not in _MAY_BLOCK[finding.severity]:
            must = "must not" if finding.blocking else "must"
            return f"{finding.id} is {finding.severity}, which {must} block"
        seen.add(finding.id)
    for run in commands:
        if run.result not in ("pass", "fail", "warn"):
            return f"the result of `{run.command}` is {run.result}; expected pass, fail or warn"
    return None


def _summary_fault(verdict: Judgement, packet: Packet, blocking: int, others: int) -> str | None:
    if not verdict.commands_run:
        return "it lists no command that was run"
    if (packet.blocking_count, packet.non_blocking_count) != (blocking, others):
        return f"its summary miscounts {blocking} blocking and {others} other open findings"
    if packet.verdict not in ("pass", "fail"):
        return f"its verdict is {packet.verdict}; expected pass or fail"
    if packet.verdict == "pass" and (
        blocking or any(run.result != "pass" for run in verdict.commands_run)
    ):
        return "it says pass, with an open blocker or a command that did not pass"
    if verdict.round not in (None, packet.round):
        return f"it is for round {packet.round}, and the message for round {verdict.round}"
    if verdict.validated_head not in (None, packet.reviewed_head):
        return f"it is for {packet.reviewed_head}, and the message for {verdict.validated_head}"
    return None
