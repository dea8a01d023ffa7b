"""`ledger commits` on a history in which every commit was made, tested, approved and squashed."""

import json
import subprocess
from collections.abc import Iterator
from hashlib import sha1
from pathlib import Path

import msgspec

from bench.harness import LEDGER, Result, Scratch, interleaved, scaled
from ledger.vocabulary.worktree import Commit
from loop_ledger.queries.commits.graph import fill_contents, fill_patches, read_graph
from loop_ledger.queries.git.repository import Repository

COMMITS = scaled(10_000)
_ROUNDS = 3
_COMMITS_A_SESSION = 20

Line = tuple[str, str, dict[str, object]]  # A type, a stream and data.


def measure(folder: Path) -> Iterator[Result]:
    small, large = (_history(folder / f"commits-{n}", n) for n in (COMMITS // 10, COMMITS))
    seconds = interleaved(
        _ROUNDS,
        small=lambda: small.ledger("commits", "main"),
        large=lambda: large.ledger("commits", "main"),
        replay=lambda: large.ledger("replay"),
    )
    detail = f"`replay` of the same ledger takes {seconds['replay']:.1f} s; median of {_ROUNDS}"
    yield Result(f"`ledger commits` on {COMMITS:,} commits (s)", seconds["large"], detail)
    ratio = seconds["large"] / seconds["small"]
    detail = f"{seconds['small']:.2f} s for a tenth"
    yield Result("Its time for ten times the commits", ratio, detail, at_most=12)


def _history(path: Path, count: int) -> Scratch:
    scratch = Scratch(path)
    subprocess.run(["git", "init", "--quiet", str(path)], check=True)
    git = Repository(str(path), 3600)
    git.ask("fast-import", "--quiet", given="".join(map(_commit, range(count + 1))).encode())
    graph = read_graph(git, "main")
    root, *nodes = reversed(graph.line)
    fill_patches(git, graph, nodes)
    fill_contents(git, [root, *nodes])
    # What a squash leaves: the branch's commit had this tree and patch, and is gone.
    made = [
        Commit(node.sha[::-1], node.tree, node.parents, None, node.patch_id, node.content)
        for node in nodes
    ]
    for actor, lines_of in (("runtime", _calls), ("alice", _request), ("bob", _approval)):
        lines = (line for number, commit in enumerate(made, 1) for line in lines_of(number, commit))
        rows = (dict(zip(("type", "stream", "data"), line, strict=True)) for line in lines)
        batch = path / "batch.jsonl"
        batch.write_bytes(msgspec.json.Encoder().encode_lines(rows))
        scratch.ledger("emit", "--batch", "--as", actor, stdin=batch)
    words = [LEDGER, "commits", "main", "--json"]
    listed = json.loads(subprocess.check_output(words, cwd=path, env=scratch.env))[:-1]
    if not all(row["sessions"] and row["loop"] and row["tests"] == "passed" for row in listed):
        raise SystemExit("some commits were not matched to their record")
    return scratch


def _edit(number: int) -> tuple[str, str]:
    return f"src/part{number % 30}/file{number % 900}.py", f"VALUE = {number}\n"


def _commit(number: int) -> str:
    file, text = _edit(number)
    who = f"committer A <a@example.com> {1_700_000_000 + number} +0000"
    return (
        f"commit refs/heads/main\n{who}\ndata 6\nChange\nM 644 inline {file}\ndata <<E\n{text}E\n"
    )


def _calls(number: int, commit: Commit) -> Iterator[Line]:
    stream = f"session/s-{number // _COMMITS_A_SESSION}"
    file, text = _edit(number)
    blob = sha1(f"blob {len(text)}\0{text}".encode()).hexdigest()
    for command, activity in (
        ("./generate", {"changed": [file], "written": {file: blob}}),
        ("pytest", {}),
        ("git commit -am Change", {"commits": [commit]}),
    ):
        git = {"files": {"content": commit.content}, "changed": [], **activity}
        call = {"host": "claude-code", "tool": "Bash", "kind": "shell", "command": command}
        yield "session.tool.finished", stream, call | {"outcome": "ok", "exit_code": 0, "git": git}


def _request(number: int, commit: Commit) -> Iterator[Line]:
    asked = {"to": "bob", "pr": number, "branch": "work", "diff_summary": "Change"}
    yield "review.requested", f"loop/default/-/{number}", asked | {"declared_head": commit.sha}


def _approval(number: int, commit: Commit) -> Iterator[Line]:
    said = {"to": "alice", "quality_gate_result": "pass", "merge_ready": True, "findings": []}
    named = {"validated_head": commit.sha, "tree": commit.tree, "patch_id": commit.patch_id}
    yield "review.lgtm", f"loop/default/-/{number}", said | named
