"""Findings packets: the unsigned files that a verdict names."""

import os
import re
from hashlib import sha256
from itertools import accumulate
from typing import Any

import msgspec

from ledger.vocabulary.review import CommandRun, Finding, Judgement, Lgtm, Packet
from loop_ledger.commands.sources.oacp import plain_yaml
from loop_ledger.commands.sources.oacp.fitting import fit
from loop_ledger.commands.sources.oacp.signatures import MAX_SIZE
from loop_ledger.commands.sources.oacp.workspace import Project, read_bounded
from loop_ledger.projections.loop.policy import RESOLVED

_REQUIRED = ("packet_id", "reviewer", "round", "created_at_utc", "reviewed_head", "summary")
_SUMMARY = ("round", "reviewed_head", "verdict", "blocking_count", "non_blocking_count")
_MOST_RECORDED = MAX_SIZE // 2


def packet_path(project: Project, named: str) -> str | None:
    """Where a packet is, if its name keeps it inside the project."""
    parts, root = named.split("/"), str(project.path)
    if not parts[0] or ".." in parts or "\0" in named or len(named) > 1000:
        return None
    if not named.endswith(".yaml"):
        return None
    steps = list(accumulate([root, *filter(None, parts)], "{}/{}".format))[1:]
    if not any(map(os.path.islink, steps)):
        return steps[-1]
    path = os.path.realpath(steps[-1])
    return path if path.startswith(os.path.realpath(root) + os.sep) else None


def read_packet(project: Project, verdict: Judgement) -> bytes | None:
    """Fill `verdict` from the packet that it names. Returns the bytes that were read."""
    if (path := packet_path(project, verdict.findings_packet or "")) is None:
        verdict.packet = Packet(fault="its path is not a .yaml file inside the project")
        return None
    try:
        content = read_bounded(path)
    except OSError as error:
        verdict.packet = Packet(fault=f"it cannot be read: {error.strerror}")
        return None
    if len(content) > MAX_SIZE:
        verdict.packet = Packet(fault="it is over 1 MiB")
        return None
    take_packet(content, verdict)
    return content


def take_packet(content: bytes, verdict: Judgement) -> None:
    try:
        verdict.packet = _parse(plain_yaml.load(content), verdict)
    except plain_yaml.YamlError as error:
        verdict.packet = Packet(fault=str(error))
    verdict.packet.sha256 = sha256(content).hexdigest()


def _parse(fields: object, verdict: Judgement) -> Packet:
    if not isinstance(fields, dict) or not isinstance(fields.get("findings"), list):
        return Packet(fault="it is not a mapping with a list of `findings`")
    gaps = [name for name in _REQUIRED if fields.get(name) is None]
    findings, commands = [], []
    for given in fields["findings"]:
        line = given.get("line") if isinstance(given, dict) else None
        if type(line) is str and re.fullmatch(r"[0-9]{1,9}", line):
            given = given | {"line": int(line)}
        blocks = isinstance(given, dict) and given.get("severity") not in ("P2", "P3")
        needed = {"id": "?", "severity": "?", "blocking": blocks, "status": "?"}
        finding, missing = fit(
            Finding, given, Finding.__struct_fields__, needed | {"recommendation": ""}
        )
        findings.append(finding)
        gaps += [f"{name}` of `{finding.id}" for name in missing]
    for given in commands_in(fields):
        run, missing = fit(CommandRun, given, ("command", "result"), {"command": "", "result": ""})
        commands.append(run)
        gaps += missing
    if len(msgspec.json.encode([findings, commands])) > _MOST_RECORDED:
        return Packet(fault="its findings are too large to record")
    verdict.findings, verdict.commands_run = findings, commands
    summary = fields["summary"] if isinstance(fields.get("summary"), dict) else {}
    packet, _ = fit(Packet, fields | summary, _SUMMARY, {})
    packet.fault = f"`{gaps[0]}` is missing or mistyped"[:300] if gaps else None
    return packet


def commands_in(fields: dict[str, Any]) -> list[object]:
    checks = fields.get("qa_validation")
    listed = checks.get("commands_run") if isinstance(checks, dict) else None
    return listed if isinstance(listed, list) else []


def write_packet(
    project: Project, verdict: Judgement, *, topic: str, reviewer: str, created_at: str
) -> bytes:
    """Render the packet of `verdict`, and name it there with a path that is still free."""
    topic = re.sub(r"[^A-Za-z0-9]+", "-", topic).strip("-")[:60]
    stem, attempt = f"{created_at[:10].replace('-', '')}_{topic}", 1
    packet_id = f"{stem}_{reviewer}_r{verdict.round}"
    while (project.path / "packets/findings" / f"{packet_id}.yaml").exists():
        attempt += 1
        packet_id = f"{stem}-{attempt}_{reviewer}_r{verdict.round}"
    blocks = [f.blocking for f in verdict.findings or [] if f.status not in RESOLVED]
    fields = {
        "packet_id": packet_id,
        "reviewer": reviewer,
        "round": verdict.round,
        "created_at_utc": created_at,
        "reviewed_head": verdict.validated_head,
        "summary": {
            "verdict": "pass" if type(verdict) is Lgtm else "fail",
            "blocking_count": sum(blocks),
            "non_blocking_count": len(blocks) - sum(blocks),
        },
        "findings": msgspec.to_builtins(verdict.findings or []),
        "qa_validation": {"commands_run": msgspec.to_builtins(verdict.commands_run or [])},
    }
    verdict.findings_packet = f"packets/findings/{packet_id}.yaml"
    content = plain_yaml.dump(fields).encode()
    take_packet(content, verdict)
    return content
