import json
import resource
import subprocess
import sys

import pytest

from tests.support import LEDGER

EMIT = ("emit", "team.note", "--stream", "s", "--as", "alice")
BATCH = ("emit", "--batch", "--as", "alice")
CLEAN = '{"z":1.10,"big":123456789012345678901234567890,"text":"é 😀 \\u00e9","list":[1E+2,{}]}'
PRETTY = CLEAN.replace(",", ",\n  ").replace(":", ": ").replace("{", "{\n  ") + "\n"
AS_PIPED = {
    "plain": lambda text: text.encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without bom": lambda text: text.encode("utf-16-le"),
    "utf-16 big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "crlf and blank lines": lambda text: ("\n" + text).replace("\n", "\r\n \r\n").encode(),
}


def stored_data(project):
    lines = project.run("export").out.splitlines()[6:]
    return [line.partition(',"data":')[2][:-1] for line in lines]


def test_the_receipt(project):
    receipt = project.run(*EMIT, "--id", "one").json
    assert list(receipt) == ["seq", "hash", "stream", "version", "id", "duplicate"]
    assert receipt == {"seq": 7, "hash": project.log()[6]["hash"], "stream": "s", "version": 1} | {
        "id": "one",
        "duplicate": False,
    }
    assert stored_data(project) == ["{}"]


def test_json_as_people_pipe_it_is_stored_like_clean_json(project):
    project.run(*EMIT, f"--data={PRETTY}")
    for encode in AS_PIPED.values():
        project.run(*EMIT, stdin=encode(PRETTY))
    assert stored_data(project) == [CLEAN] * 7


def test_a_batch_as_people_pipe_it_is_stored_like_a_clean_one(project):
    line = '{"type":"team.note","stream":"s","data":%s}\n' % CLEAN  # noqa: UP031
    pretty = '{\n"type": "team.note",\n"stream": "s",\n"data": %s}\n' % PRETTY  # noqa: UP031
    for encode in AS_PIPED.values():
        assert len(project.run(*BATCH, stdin=encode(line + pretty + line)).json_lines) == 3
    project.run(*BATCH, stdin=f"[\n{pretty},{line}]")
    assert stored_data(project) == [CLEAN] * 20


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{"a":1,"\\u0061":2}', "duplicate key 'a'"),
        (b'{"a":NaN}', "NaN"),
        (b'{"a":"\\ud83d"}', "lone surrogate"),
        (b'{"a":"\xe9"}', "UTF-8"),
        (b"{'a':1}", "line 1, column 2"),
        (b"{}\n{}", "line 2"),
        (b"[1]", "JSON object"),
        (b'{"a":' + b"[" * 64 + b"]" * 64 + b"}", "64 levels"),
        (b"[" * 100_000, "64 levels"),
        (b'{"a":"' + b"x" * (1 << 20) + b'"}', "1 MiB"),
        (b'{"\\u005fattachments":[]}', "--attach"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data_is_refused_in_one_line(project, data, cause):
    result = project.run(*EMIT, stdin=data, code=2)
    assert cause in result.err and result.err.count("\n") == 1
    assert stored_data(project) == []


def test_data_at_the_limits_is_accepted(project):
    project.run(*EMIT, stdin=b'{"a":' + b"[" * 63 + b"]" * 63 + b"}")
    project.run(*EMIT, stdin=b'{ "a": "' + b"[" * ((1 << 20) - 8) + b'" }')
    assert project.run("verify", "--json").json["integrity"]["events"] == 8


@pytest.mark.parametrize("words", [EMIT, BATCH, (*EMIT, "--data={}", "--attach", "/dev/zero")])
def test_endless_input_is_refused(project, words):
    with open("/dev/zero") as endless:
        done = subprocess.run([LEDGER, *words], stdin=endless, capture_output=True, timeout=60)
    assert (done.returncode, b"over the limit" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        (("x", "--stream", "s"), 2, "LEDGER_AS"),
        (("x", "--stream", "s", "--as", "eve"), 2, "ledger key add eve"),
        (("x", "--as", "bob"), 2, "missing --stream"),
        (("x", "--stream"), 2, "requires an argument"),
        (("x", "--strem", "s"), 2, "--stream"),
        (("Bad.Type", "--stream", "s", "--as", "bob"), 2, "not a valid event type"),
        (("x", "--stream", "a\nb", "--as", "bob"), 2, "control characters"),
        (("x", "--stream", "s", "--as", "bob", "--id", ""), 2, "not a valid id"),
        (("x", "--stream", "ledger", "--as", "owner"), 2, "reserved"),
        (("key.granted", "--stream", "s", "--as", "owner"), 2, "reserved"),
        (("--batch", "--stream", "s", "--as", "bob"), 2, "only --as"),
        (("x", "--stream", "s", "--as", "bob", "--at", "2026-01-15 09:30"), 2, "no time zone"),
        (("x", "--stream", "s", "--as", "bob", "--at", "yesterday"), 2, "ISO 8601"),
    ],
)
def test_bad_usage(project, words, code, cause):
    result = project.run("emit", *words, code=code)
    assert cause in result.err and result.err.count("\n") == 1 and not result.stdout


def test_the_usual_spellings_of_a_time(project):
    times = [
        "2026-01-15T09:30:00Z",
        "2026-01-15t09:30z",
        "2026-01-15 10:30:00+01:00",
        "2026-01-15 04:30:00 -0500",
        "2026-01-15T09:30:00.000000000Z",
        "2026-01-15T15:00:00,0+05:30",
        "20260115T093000Z",
        "2026-01-15 09:30:00 UTC",
    ]
    lines = [json.dumps({"type": "x", "stream": "s", "at": time}) for time in times]
    project.run(*BATCH, stdin="\n".join(lines))
    assert [e["occurred_at"] for e in project.log()[6:]] == ["2026-01-15T09:30:00.000000Z"] * 8


@pytest.mark.parametrize(
    ("event_type", "good", "bad", "field"),
    [
        ("skill.call", {"skill": "lint"}, {"duration_ms": "3"}, "duration_ms"),
        ("message.sent", {"to": ["bob"]}, {"to": 5}, "to"),
        ("verdict.given", {"verdict": "approved"}, {"verdict": ""}, "verdict"),
        ("archive.stored", {"path": "a"}, {"sha256": "abc"}, "sha256"),
    ],
)
def test_a_known_type_is_checked_and_keeps_extra_fields(project, event_type, good, bad, field):
    words = ("emit", event_type, "--stream", "s", "--as", "alice")
    assert f"field `{field}`" in project.run(*words, stdin=json.dumps(good | bad), code=2).err
    assert f"field `{next(iter(good))}`" in project.run(*words, code=2).err
    assert project.run(*words, stdin=json.dumps(good | {"extra": [1]})).err == ""
    assert project.log()[-1]["data"] == good | {"extra": [1]}


@pytest.mark.parametrize(
    ("given", "hint"),
    [("skil.call", "skill.call"), ("self_review", "gate.review"), ("deploy.done", "")],
)
def test_an_unknown_type_is_kept_with_a_hint_if_it_looks_mistyped(project, given, hint):
    result = project.run("emit", given, "--stream", "s", "--as", "alice")
    assert f"Did you mean {hint}?" in result.err if hint else result.err == ""
    assert project.log()[-1]["type"] == given


def test_a_repeated_id(project):
    first = project.run(*EMIT, "--id", "x", "--data", '{"a":1,"b":2}').json
    again = project.run(*EMIT, "--id", "x", "--data", '{"b": 2, "a": 1}').json
    assert again == first | {"duplicate": True}
    assert "entry 7" in project.run(*EMIT, "--id", "x", "--data", '{"a":true,"b":2}', code=1).err
    project.run(*EMIT[:3], "t", *EMIT[4:], "--id", "x", "--data", '{"a":1,"b":2}', code=1)
    assert project.run(*EMIT[:-1], "bob", "--id", "x").json["seq"] == 8


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        ('{"type":"x"}', 2, "line 3: Object missing required field `stream`"),
        ('{"type":"x","stream":"s","actor":"bob"}', 2, "unknown field `actor`"),
        ('{"type":"x","stream":"s","stream":"t"}', 2, "duplicate key"),
        ('{"type":"x","stream":"s","data":{"a":1,"a":1}}', 2, "duplicate key"),
        ('{"type":"x","stream":"s"', 2, "line 3"),
        ('{"type":"y","stream":"s","id":"a"}', 1, "this batch"),
    ],
)
def test_one_bad_line_stops_the_whole_batch(project, line, code, cause):
    good = '{"type":"x","stream":"s","id":"a"}\n'
    assert cause in project.run(*BATCH, stdin=good * 2 + line, code=code).err
    assert [r["duplicate"] for r in project.run(*BATCH, stdin=good * 2).json_lines] == [False, True]


def test_a_role_may_write_only_its_types(project):
    origin = json.dumps({"imported_from": {"format": "other", "sender": "bob"}})
    assert "importer" in project.run(*EMIT, stdin=origin, code=1).err
    project.run(*EMIT[:-1], "importer", stdin=origin)
    waiver = ("emit", "problem.waived", "--stream", "s", "--data", '{"rule":"r","reason":"r"}')
    assert "human or owner" in project.run(*waiver, "--as", "alice", code=1).err
    project.run(*waiver, "--as", "hana")


def test_an_attachment_is_stored_once_and_comes_back(project):
    content = bytes(range(256))
    for name in ("a.bin", "b.bin"):
        (project.path / name).write_bytes(content)
    (project.path / "empty").touch()
    project.run(*EMIT, "--attach", "a.bin", "--attach", "empty", "--data", '{"n":1}')
    project.run(*EMIT, "--attach", "b.bin")
    assert project.run("show", 7, "--attachment", "a.bin").stdout == content
    assert project.run("show", 7, "--attachment", "empty").stdout == b""
    assert "a.bin" in project.run("show", 7, "-o", "out", code=2).err
    project.run("show", 8, "-o", "out")
    assert (project.path / "out").read_bytes() == content
    export = project.run("export").stdout
    assert export.count(b'{"blob"') == 2
    project.run("verify", "-", stdin=export)


def test_a_store_that_cannot_grow_gives_exit_4_and_no_damage(project):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    data = json.dumps({"text": "x" * 500_000})
    result = project.run(*EMIT, "--id", "x", stdin=data, code=4, preexec_fn=limit)
    assert "free space" in result.err and not result.stdout
    assert project.run(*EMIT, "--id", "x", stdin=data).json["seq"] == 7
    project.run("verify")


def test_a_read_only_ledger_gives_exit_4_and_can_still_be_audited(project):
    for path in (*project.folder.iterdir(), project.folder):
        path.chmod(path.stat().st_mode & 0o555)
    assert "permissions" in project.run(*EMIT, code=4, unprivileged=True).err
    assert project.run("replay", "--json", unprivileged=True).json["integrity"]["events"] == 6
    project.folder.chmod(0o755)


def test_emit_loads_no_heavy_library(project):
    words = [sys.executable, "-X", "importtime", LEDGER, *EMIT, "--data={}"]
    loaded = subprocess.run(words, capture_output=True, text=True, check=True).stderr
    assert "msgspec" in loaded
    assert not [
        name for name in ("typer", "rich", "duckdb", "yaml", "psycopg") if f" {name}" in loaded
    ]
