"""Every reader gives the same answers about a history, whichever source it reads that from.

Nothing here knows how the readers work: it uses the command line and the public Python API.
"""

import html
import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import msgspec
import pytest

from ledger import History, Ledger
from tests.queries import chapters
from tests.queries.chapters import CHAPTERS, HEAD, PULL_REQUESTS, REPO
from tests.support import Project, isolate

SHARED_TABLES = ["problems", "keys", "streams", "loops", "rounds", "runs", "cycles"]
SESSION_TABLES = ["events", "sessions", "tool_calls", "checks", "claims"]


@dataclass
class Source:
    """The project's own ledger, unless it names an export or a remote."""

    project: Project
    export: Path | None = None
    remote: Path | None = None
    team: Path | None = None
    has_sessions: bool = True

    def run(self, *words, export_flag=("--export",)):
        if self.export:
            words += (*export_flag, self.export)
        if self.remote:
            words += ("--remote", self.remote, "--team", self.team)
        result = self.project.run(*words, code=None)
        assert result.code in (0, 1), result.out + result.err
        return result

    def history(self):
        if self.export:
            return History.from_export(self.export)
        if self.remote:
            return History.from_remote(str(self.remote), team=self.team)
        with Ledger.open(self.project.folder) as ledger:
            return ledger.history()

    @property
    def query(self):
        tables = SHARED_TABLES + SESSION_TABLES if self.has_sessions else SHARED_TABLES
        return " UNION ALL ".join(
            f"SELECT '{t}' AS name, to_json(r) AS row FROM {t} r" for t in tables
        )


# Each reader returns what it says, as JSON.


def replay(source):
    result = source.run("replay", "--json", export_flag=())
    parts = ("ok", "problems", "loops", "runs", "gates", "sessions")
    return {"exit": result.code} | {part: result.json[part] for part in parts}


def sql(source):
    return by_table(source.run("sql", "--json", source.query).json)


def session(source):
    listed = source.run("session", "--json").json
    return {"listed": listed} | {
        each["id"]: source.run("session", each["id"], "--json").json for each in listed
    }


def search(source):
    return source.run("search", "TEST", "--limit", "1000", "--json").json["hits"]


def review_status(source):
    return source.run("review", "status", "--all", "--json").json["loops"]


def review_check(source):
    answers = []
    for pr in PULL_REQUESTS:
        question = ("--pr", pr, "--head", HEAD, "--repo", REPO, "--json")
        result = source.run("review", "check", *question, export_flag=())
        assert result.code == (0 if result.json["ok"] else 1)
        answers.append(gate_answer(result.json))
    return answers


def page(source):
    path = source.project.path / "audit.html"
    path.unlink(missing_ok=True)
    source.run("report", "--html", path)
    text = html.unescape(path.read_text())
    counts = re.findall(r'<b data-count="(loops|runs|gates)">(\d+)</b>', text)
    fired = re.findall(r'"(?:violation|warning|waived)" value="([^"]+)">\S+ <b>(\d+)</b>', text)
    return {
        "verdict": re.search(r"<strong>(PASS|FAIL)</strong>", text)[1],
        "counts": {name: int(count) for name, count in counts},
        "fired": {rule: int(count) for rule, count in fired},
    }


def python(source):
    history = source.history()
    judged = without(msgspec.to_builtins(history.replay()), "ledger")
    checks = [history.check_merge(pr=pr, head=HEAD, repo=REPO) for pr in PULL_REQUESTS]
    return {
        "replay": {part: judged[part] for part in ("ok", "problems", "loops", "runs", "gates")},
        "sql": by_table(history.sql(source.query)),
        "review_check": [gate_answer(msgspec.to_builtins(check)) for check in checks],
    }


READERS = [replay, sql, session, search, review_status, review_check, page, python]
# The others read every byte, and so are the judges of these.
RESUMING_READERS = [sql, session, search, review_status]


def by_table(rows):
    tables = {}
    for row in rows:
        tables.setdefault(row["name"], []).append(without(row["row"], "ledger"))
    return {name: sorted(found, key=json.dumps) for name, found in tables.items()}


def gate_answer(answer):
    reasons = [
        re.sub(r"^in the ledger of \S+, | in the ledger of \w+", "", reason)
        for reason in answer["reasons"]
    ]
    return {part: answer[part] for part in ("ok", "approved_by", "rules")} | {"reasons": reasons}


def without(value, *keys):
    if isinstance(value, dict):
        return {key: without(each, *keys) for key, each in value.items() if key not in keys}
    if isinstance(value, list):
        return [without(each, *keys) for each in value]
    return value


def name_of(function):
    return function.__name__


# Saved state, and what may befall it.


def saved_files(project):
    found = [*project.folder.glob("cache/**/*"), *project.folder.glob("resume.db*")]
    return [path for path in found if path.is_file()]


def forget(project):
    for path in saved_files(project):
        path.unlink()


def flip_a_bit_in_each_verdict(content):
    """The file stays well formed, and says something else."""
    words = rb"violation|warning|approved|failed|contradicted|no-force-push"
    return re.sub(words, lambda word: bytes([word[0][0] ^ 1]) + word[0][1:], content)


def flip_a_bit_in_each_page(content):
    flipped = bytearray(content)
    for at in range(4000, len(content), 4096):
        flipped[at] ^= 1
    return flipped


def cut_in_half(content):
    return content[: len(content) // 2]


def overwrite(content):
    return b"?" * len(content)


def damage_saved_state(project, damage):
    """As a failing disk does, this leaves each file's time as it was."""
    sound = {path: path.read_bytes() for path in saved_files(project)}
    for path, content in sound.items():
        before = path.stat()
        path.write_bytes(damage(content))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert any(path.read_bytes() != content for path, content in sound.items())


# The histories.


def new_project(path):
    return Project(path).init(alice="agent", bob="agent", carol="agent", hana="human")


class Recorded:
    """A history, its other sources, and what each reader says of it with no saved state."""

    def __init__(self, folder, told):
        self.folder = folder
        self.project = new_project(folder / "project")
        self.meant = {}
        for chapter in told:
            self.meant |= {(rule, stream): waived for rule, stream, waived in chapter(self.project)}
        self._answers = {}

    def answer(self, reader):
        if reader not in self._answers:
            forget(self.project)
            self._answers[reader] = reader(Source(self.project))
        return self._answers[reader]

    def export(self, stranger):
        self.project.run("export", "-o", stranger.path / "export.jsonl")
        return Source(stranger, export=stranger.path / "export.jsonl")

    def view(self, stranger, *, with_sessions):
        remote = self.folder / ("whole.git" if with_sessions else "default.git")
        team = remote.with_suffix(".toml")
        if not team.exists():
            subprocess.run(["git", "init", "--quiet", "--bare", remote], check=True)
            pushed = self.project.run("push", remote, *["--with-sessions"] if with_sessions else [])
            team.write_text(f"[ledgers]\n{pushed.out.splitlines()[-1]}\n")
        return Source(stranger, remote=remote, team=team, has_sessions=with_sessions)


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(CHAPTERS, id="whole"),
        pytest.param(CHAPTERS[:5], id="no-team-rules", marks=pytest.mark.slow),
    ],
)
def _recorded(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    with pytest.MonkeyPatch.context() as monkeypatch:
        isolate(monkeypatch, folder)
        return Recorded(folder, request.param)


@pytest.fixture
def recorded(_recorded, monkeypatch):
    isolate(monkeypatch, _recorded.folder)
    return _recorded


@pytest.fixture
def stranger(empty):
    """A folder with no ledger."""
    return empty


# The readers agree with each other.


def essence(problems):
    parts = ("rule", "severity", "stream", "seq", "waived", "message", "evidence")
    return sorted(([problem[part] for part in parts] for problem in problems), key=str)


def test_replay_finds_what_the_history_was_written_to_show(recorded):
    found = recorded.answer(replay)
    raised = {(each["rule"], each["stream"]): each["waived"] for each in found["problems"]}
    assert recorded.meant.items() <= raised.items()
    assert not {stream for _, stream in raised} & {"session/honest", chapters.loop(chapters.CLEAN)}
    assert (found["ok"], found["exit"]) == (False, 1)


def test_sql_agrees_with_replay(recorded):
    tables, judged = recorded.answer(sql), recorded.answer(replay)
    assert essence(tables["problems"]) == essence(judged["problems"])
    states = {loop["stream"]: loop["state"] for loop in judged["loops"]}
    assert {loop["stream"]: loop["state"] for loop in tables["loops"]} == states


def test_sql_has_every_problem_however_the_query_names_the_table(recorded):
    forget(recorded.project)
    rows = Source(recorded.project).run("sql", "--json", "FROM query_table('prob' || 'lems')").json
    assert essence(rows) == essence(recorded.answer(replay)["problems"])


def test_session_agrees_with_replay(recorded):
    told, judged = recorded.answer(session), recorded.answer(replay)
    assert {each["stream"] for each in told["listed"]} == {s["stream"] for s in judged["sessions"]}
    for listed in told["listed"]:
        shown = essence(told[listed["id"]]["problems"])
        own = essence(each for each in judged["problems"] if each["stream"] == listed["stream"])
        assert all(problem in shown for problem in own)
        assert all(problem in essence(judged["problems"]) for problem in shown)


def test_the_list_of_sessions_counts_the_problems_that_each_one_shows(recorded):
    told = recorded.answer(session)
    counted = {listed["id"]: listed["problems"] for listed in told["listed"]}
    assert counted == {id: len(told[id]["problems"]) for id in counted}


def test_review_status_agrees_with_replay_and_the_gate(recorded):
    loops, judged = recorded.answer(review_status), recorded.answer(replay)
    assert [loop["state"] for loop in loops] == [loop["state"] for loop in judged["loops"]]
    in_loops = [each for each in judged["problems"] if each["stream"].startswith("loop/")]
    assert essence(each for loop in loops for each in loop["problems"]) == essence(in_loops)
    may_merge = [loop["state"] == "approved" and not loop["objections"] for loop in loops]
    assert may_merge == [answer["ok"] for answer in recorded.answer(review_check)]
    assert may_merge[0] and not all(may_merge)


def test_the_page_agrees_with_replay(recorded):
    shown, judged = recorded.answer(page), recorded.answer(replay)
    rules = [problem["rule"] for problem in judged["problems"]]
    assert shown == {
        "verdict": "FAIL",
        "counts": {part: len(judged[part]) for part in ("loops", "runs", "gates")},
        "fired": {rule: rules.count(rule) for rule in rules},
    }


def test_python_agrees_with_the_commands(recorded):
    answers = recorded.answer(python)
    assert answers["replay"].items() <= recorded.answer(replay).items()
    assert answers["sql"] == recorded.answer(sql)
    assert answers["review_check"] == recorded.answer(review_check)


# Each reader agrees with itself, from every source.


@pytest.mark.parametrize("reader", RESUMING_READERS, ids=name_of)
def test_from_saved_state(recorded, reader):
    expected = recorded.answer(reader)
    reader(Source(recorded.project))
    assert reader(Source(recorded.project)) == expected


@pytest.mark.parametrize(
    "damage",
    [
        flip_a_bit_in_each_verdict,
        pytest.param(flip_a_bit_in_each_page, marks=pytest.mark.slow),
        pytest.param(cut_in_half, marks=pytest.mark.slow),
        pytest.param(overwrite, marks=pytest.mark.slow),
    ],
    ids=name_of,
)
@pytest.mark.parametrize("reader", RESUMING_READERS, ids=name_of)
def test_from_damaged_saved_state(recorded, reader, damage):
    expected = recorded.answer(reader)
    forget(recorded.project)
    reader(Source(recorded.project))
    damage_saved_state(recorded.project, damage)
    try:
        assert reader(Source(recorded.project)) == expected
    finally:
        forget(recorded.project)


@pytest.mark.slow
@pytest.mark.parametrize("reader", [replay, review_check, page, python], ids=name_of)
def test_those_that_read_every_byte_believe_no_saved_state(recorded, reader):
    expected = recorded.answer(reader)
    for resuming in RESUMING_READERS:
        resuming(Source(recorded.project))
    damage_saved_state(recorded.project, flip_a_bit_in_each_verdict)
    try:
        assert reader(Source(recorded.project)) == expected
    finally:
        forget(recorded.project)


@pytest.mark.slow
@pytest.mark.parametrize("reader", READERS, ids=name_of)
def test_from_an_export(recorded, stranger, reader):
    assert reader(recorded.export(stranger)) == recorded.answer(reader)


@pytest.mark.slow
@pytest.mark.parametrize("reader", READERS, ids=name_of)
def test_from_a_view_with_sessions(recorded, stranger, reader):
    answer = reader(recorded.view(stranger, with_sessions=True))
    assert without(answer, "ledger") == without(recorded.answer(reader), "ledger")


def verdicts(answer):
    """What is left of an answer when the sessions' data stays on the machine that pushed."""
    return without(answer, "ledger", "message", "reason", "reasons", *SESSION_TABLES)


@pytest.mark.slow
@pytest.mark.parametrize(
    "reader", [each for each in READERS if each not in (session, search)], ids=name_of
)
def test_from_a_view_that_withholds_sessions(recorded, stranger, reader):
    answer = reader(recorded.view(stranger, with_sessions=False))
    assert verdicts(answer) == verdicts(recorded.answer(reader))


def test_session_says_that_a_view_withholds_what_it_would_tell(recorded, stranger):
    view = recorded.view(stranger, with_sessions=False)
    reading = ("--remote", view.remote, "--team", view.team)
    refusal = stranger.run("session", "boastful", "--json", *reading, code=2)
    assert refusal.json["error"]["code"] == "withheld"


def test_search_says_that_a_view_withholds_what_it_would_find(recorded, stranger):
    view = recorded.view(stranger, with_sessions=False)
    found = view.run("search", "test", "--in", "reply", "--json")
    assert found.json["hits"] == [] and "withholds the data of" in found.err
    assert "reply" in {hit["kind"] for hit in recorded.answer(search)}


def test_session_lists_what_the_briefs_of_a_view_tell(recorded, stranger):
    def told(listed):
        return sorted(
            [each[k] for k in ("id", "host", "tool_calls", "problems")] for each in listed
        )

    listed = recorded.view(stranger, with_sessions=False).run("session", "--json").json
    assert told(listed) == told(recorded.answer(session)["listed"])
    assert {each["first_prompt"] for each in listed} == {None}


@pytest.mark.slow
@pytest.mark.parametrize(
    "readers",
    [*([reader] for reader in RESUMING_READERS), [review_status, sql]],
    ids=lambda readers: "+".join(map(name_of, readers)),
)
def test_a_history_that_grows_between_reads(empty, tmp_path, readers):
    """The readers keep what they saved of each chapter, alone and then taking turns."""
    project = new_project(empty.path)
    for chapter in CHAPTERS:
        chapter(project)
        export = tmp_path / f"{name_of(chapter)}.jsonl"
        project.run("export", "-o", export)
        for reader in readers:
            assert reader(Source(project)) == reader(Source(project, export)), name_of(chapter)
