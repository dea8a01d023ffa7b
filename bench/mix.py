"""A seeded mix of all three workflows and plain agent work, as a busy team would record it."""

import random
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import count, islice
from pathlib import Path

import msgspec

from bench.harness import Scratch
from ledger.chain import Chain
from ledger.format.times import stored_form
from ledger.write.drafts import Draft

AGENTS = ("alice", "bob", "guardian", "skeptic", "sage")
Step = tuple[str, str, dict[str, object]]  # Actor, type and data.
Story = tuple[str, Iterator[Step]]  # A stream, and what happens in it.

_AT_ONCE = 12  # Streams in progress.
_RARE = 0.02  # How often a stream breaks a rule, or is left unfinished.
_SKILLS = ("read-file", "edit-file", "run-tests", "search", "lint", "git-commit", "web-fetch")
_MODELS = ("large-2", "medium-2", "small-1")
_SUBJECTS = ("the session token", "the retry budget", "the export job", "an empty page", "the lock")
_FAULTS = ("is never checked", "is logged in full", "leaks on error", "has no test", "is unbounded")
_PLACES = ("after a timeout", "on a cold start", "for a second tenant", "in the batch path")
_FILES = [f"src/{a}/{b}.py" for a in ("api", "auth", "billing") for b in ("views", "store", "jobs")]

_rest: dict[Path, Iterator[Draft]] = {}


def mixed_ledger(folder: Path, events: int) -> Scratch:
    """A ledger with that many events after its trust entries."""
    scratch = Scratch(folder / f"mix-{events}")
    for name in AGENTS[2:]:
        scratch.ledger("key", "add", name, "--role", "agent")
    _rest[scratch.path] = mixed_drafts()
    extend(scratch, events)
    return scratch


def extend(scratch: Scratch, events: int) -> None:
    """Let the history of a `mixed_ledger` go on."""
    drafts = islice(_rest[scratch.path], events)
    with Chain(str(scratch.folder)) as chain:
        while chunk := list(islice(drafts, 5000)):
            chain.append(chunk)


def mixed_drafts(seed: int = 1) -> Iterator[Draft]:
    """An endless history, signed by `AGENTS` and the runtime."""
    dice = random.Random(seed)
    numbers = count(1)
    kinds: list[Callable[[random.Random, int], Story]] = [_loop, _loop, _run, _gate, _session]
    active = [dice.choice(kinds)(dice, next(numbers)) for _ in range(_AT_ONCE)]
    moment = datetime(2026, 1, 5, 9, tzinfo=UTC)
    while True:
        slot = dice.randrange(_AT_ONCE)
        stream, steps = active[slot]
        if (step := next(steps, None)) is None:
            active[slot] = dice.choice(kinds)(dice, next(numbers))
            continue
        moment += timedelta(milliseconds=dice.randrange(500, 20_000))
        actor, event_type, data = step
        yield Draft(event_type, stream, actor, msgspec.json.encode(data), None, stored_form(moment))


def _sentence(dice: random.Random) -> str:
    return f"{dice.choice(_SUBJECTS)} {dice.choice(_FAULTS)} {dice.choice(_PLACES)}"


def _hex(dice: random.Random, digits: int) -> str:
    return dice.randbytes(digits // 2).hex()


def _session(dice: random.Random, number: int) -> Story:
    def steps() -> Iterator[Step]:
        agent = dice.choice(AGENTS[:2])
        for _ in range(dice.randint(5, 40)):
            call = {
                "skill": dice.choice(_SKILLS),
                "ok": dice.random() > 0.04,
                "duration_ms": round(dice.lognormvariate(5, 1.2)),
                "model": dice.choice(_MODELS),
                "cost_usd": round(dice.uniform(0.001, 0.03), 4),
                "input_sha256": _hex(dice, 64),
                "path": dice.choice(_FILES),
                "purpose": f"Find out why {_sentence(dice)}",
                "call_id": _hex(dice, 24),
            }
            yield agent, "skill.call", call
        body = ". ".join(_sentence(dice) for _ in range(4))
        yield agent, "message.sent", {"to": "guardian", "subject": "Handover", "body": body}
        yield agent, "verdict.given", {"verdict": "done", "summary": body}
        yield agent, "archive.stored", {"path": f"notes/{number}.md", "sha256": _hex(dice, 64)}

    return f"session/{number}", steps()


def _gate(dice: random.Random, number: int) -> Story:
    def steps() -> Iterator[Step]:
        identity = {"run_id": f"IMPL-{number}", "okr_id": "OKR-7", "phase": "implementation"}
        rounds = dice.choice((1, 1, 2, 3))
        for round_ in range(1, rounds + 1):
            for persona in ("impl-architect", "impl-security"):
                turn = {"persona": persona, "round": round_, "identity": identity}
                answer = {"tier": "autonomous", "max_auto_rounds": 3, "should_proceed": True}
                call = {"skill": f"self-review-{persona}", "ok": True, "prompt_pack_found": True}
                yield "runtime", "skill.call", call | answer | turn | {"duration_ms": 40}
                passes = round_ == rounds and dice.random() > _RARE
                score = round(dice.uniform(0.86, 0.98) if passes else dice.uniform(0.66, 0.84), 2)
                marks = {"score": score, "severity": "MINOR" if passes else "MAJOR"}
                yield "alice", "gate.review", turn | marks | {"summary": _sentence(dice)}

    return f"gate/IMPL-{number}", steps()


def _loop(dice: random.Random, pr: int) -> Story:
    def steps() -> Iterator[Step]:
        author, reviewer = dice.sample(AGENTS[:2], 2)
        head = _hex(dice, 40)
        rounds = dice.choice((1, 2, 2, 3))
        parent = None

        def envelope(to: str, round_: int) -> dict[str, object]:
            nonlocal parent
            fields = {"to": to, "round": round_, "conversation_id": f"conv-{pr}"}
            fields |= {"parent_message_id": parent} if parent else {}
            parent = f"msg-{_hex(dice, 8)}"
            return fields | {"message_id": parent}

        for round_ in range(1, rounds + 1):
            request = {"pr": pr, "repo": "acme/shop", "branch": f"fix-{pr}", "max_rounds": 3}
            request |= {"declared_head": head, "diff_summary": _sentence(dice)}
            request |= {"side_effects": ["sends_oacp_reply"], "artifact_class": "service"}
            yield author, "review.requested", envelope(reviewer, round_) | request
            if dice.random() < _RARE / 2:
                return
            verdict = envelope(author, round_)
            feedback_id = parent
            verdict["validated_head"] = head
            cost = {"model": dice.choice(_MODELS), "est_cost_usd": round(dice.uniform(0.1, 0.9), 2)}
            verdict["telemetry"] = cost
            if round_ == rounds:
                break
            yield reviewer, "review.feedback", verdict | {"blocking_count": rounds - round_}
            head = _hex(dice, 40)
            fixed = {"commit_sha": head, "changes_summary": _sentence(dice)}
            yield author, "review.addressed", envelope(reviewer, round_) | fixed
            parent = feedback_id
        nit = {"nit_id": "N-1", "tier": "P3", "summary": _sentence(dice), "owner": author}
        nits = [nit | {"next_action": "file it"}] if dice.random() < 0.2 else []
        if dice.random() > _RARE:
            passed = {"quality_gate_result": "pass", "merge_ready": True, "nits": nits}
            yield reviewer, "review.lgtm", verdict | passed
        yield "owner", "review.merged", {"head": head, "merge_sha": _hex(dice, 40)}
        if nits:
            yield author, "review.nit", {"nit_id": "N-1", "status": "resolved"}

    return f"loop/shop/acme/shop/{pr}", steps()


def _run(dice: random.Random, number: int) -> Story:
    def finding(source: str, file: str, severity: str) -> dict[str, object]:
        category = {"guardian": "security", "skeptic": "design", "sage": "quality"}[source]
        place = {"id": f"{file}:{category}", "file": file, "line": dice.randint(1, 400)}
        text = {"severity": severity, "category": category, "description": _sentence(dice)}
        return place | text | {"source": [source]}

    def reported(found: dict[str, object]) -> dict[str, object]:
        fields = {name: found[name] for name in ("severity", "category", "description")}
        return fields | {"location": f"{found['file']}:{found['line']}"}

    def steps() -> Iterator[Step]:
        start = {"task": f"Fix: {_sentence(dice)}", "workflow": "standard", "max_cycles": 3}
        yield "alice", "cycle.run.started", start | {"budget_usd": 10}
        cycles = dice.choice((1, 2, 2, 3))
        files = dice.sample(_FILES, 6)
        found = [finding(dice.choice(AGENTS[2:]), file, "WARNING") for file in files[: cycles + 1]]
        for cycle in range(1, cycles + 1):
            is_last = cycle == cycles
            blocks = not is_last or dice.random() < _RARE
            now = found + [finding("guardian", files[-cycle], "CRITICAL")] * blocks
            for role in AGENTS[2:]:
                own = [reported(f) for f in now if f["source"] == [role]]
                turn = {"role": role, "model": dice.choice(_MODELS), "duration_ms": 41_000}
                turn["estimated_cost_usd"] = round(dice.uniform(0.01, 0.09), 3)
                yield "alice", "cycle.agent.completed", turn | {"summary": _sentence(dice)}
                word = "REJECTED" if blocks and role == "guardian" else "APPROVED"
                yield role, "cycle.verdict", {"role": role, "verdict": word, "findings": own}
            yield "alice", "cycle.findings", {"findings": now}
            end = ("merge", "approved") if is_last else ("cycle_back", "findings_open")
            yield "alice", "cycle.boundary", {"decision": end[0], "exit_condition": end[1]}
            for gone in [] if is_last else [now[-1], found.pop()]:
                fix = {"finding": gone["description"], "file": gone["file"]}
                yield "alice", "cycle.fix", fix | {"source": gone["source"][0]}  # type: ignore[index]
        yield "alice", "cycle.run.completed", {"status": "merged"}

    return f"run/fix-{number}", steps()
