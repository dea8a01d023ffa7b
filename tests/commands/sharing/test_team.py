"""Several ledgers, read together from a remote."""

import pytest

from ledger.errors import InputError
from loop_ledger.queries.remote.roster import read_roster
from loop_ledger.queries.sql import schema
from tests.commands.sharing.laptops import HEAD, LOOP, OTHER

pytestmark = pytest.mark.slow

KEY = "k" * 43


@pytest.fixture
def ravi(site, dana):
    return site.laptop("ravi")


def push(*laptops):
    for laptop in laptops:
        laptop.run("push")


def test_an_objection_in_one_ledger_outweighs_an_approval_in_another(site, dana, ravi):
    push(dana, ravi)
    assert site.check(code=1)["rules"] == ["merge.no-approval"]
    dana.approve()
    push(dana)
    assert site.check()["approved_by"] == "bob"
    assert site.check(head=OTHER, code=1)["rules"] == ["merge.loop-not-approved"]
    ravi.object()  # In a stream of the same name, at the same seqs.
    push(ravi)
    answer = site.check(code=1)
    assert answer["rules"] == ["merge.loop-not-approved"] and "ravi" in answer["reasons"][0]
    assert [each["streams"] for each in answer["ledgers"]] == [[LOOP], [LOOP]]
    ravi.run("review", "close", "--pr", 7, "--reason", "Dana has it", "--as", "hana")
    push(ravi)
    printed = site.read("review", "check", "--pr", 7, "--head", HEAD).out
    assert "dana up to entry 8, pushed at 20" in printed and "ravi up to entry 9" in printed


@pytest.mark.parametrize(("author", "reviewer", "code"), [("alice", "bob", 0), ("bob", "alice", 1)])
def test_an_author_in_one_ledger_cannot_approve_in_another(
    site, dana, ravi, author, reviewer, code
):
    dana.approve()
    ravi.approve(author, reviewer)
    push(dana, ravi)
    assert set(site.check(code=code)["rules"]) <= {"merge.approved-by-author"}


def test_a_listed_ledger_that_is_absent_fails_the_gate(site, dana, ravi):
    dana.approve()
    push(dana)
    assert site.fault() == "absent"
    assert "ravi" in site.read("replay", code=3).out


def test_a_merge_is_not_accused_on_an_order_that_is_not_known(site, dana, ravi):
    ravi.object()
    dana.approve()
    dana.emit("review.merged", LOOP, "hana", {"head": HEAD, "merge_sha": OTHER})
    push(dana, ravi)
    replayed = site.read("replay", "--json").json
    assert [(loop["ledger"], loop["state"]) for loop in replayed["loops"]] == [
        (name, laptop.replay()["loops"][0]["state"])
        for name, laptop in (("dana", dana), ("ravi", ravi))
    ]
    assert any("order is not known: 1" in note for note in replayed["integrity"]["not_checked"])


def test_a_loop_is_judged_alike_when_other_data_of_its_stream_is_withheld(site, dana):
    dana.emit("team.note", "run/7", "alice")  # That makes the stream hers.
    dana.emit("cycle.run.started", "run/7", "bob", {"task": "Tax"})
    dana.emit("team.note", LOOP, "bob")
    dana.approve()
    dana.break_a_rule(LOOP)
    push(dana)

    def found(replayed):
        return [(p["rule"], p["seq"], p["waived"]) for p in replayed["problems"]]

    assert found(site.read("replay", "--json", code=1).json) == found(dana.replay()) != []
    assert "merge.violation-stands" in site.check(code=1)["rules"]
    dana.run("waive", "trust.redacted", "--reason", "A slip", "--as", "hana")
    push(dana)
    assert found(site.read("replay", "--json", code=None).json) == found(dana.replay())


def test_every_table_and_report_keeps_the_ledgers_apart(site, dana, ravi):
    dana.approve()
    dana.say("Hello")
    ravi.object()
    push(dana, ravi)
    each = " UNION ALL ".join(f"SELECT '{t.TABLE}' t, ledger FROM {t.TABLE}" for t in schema.TABLES)
    result = site.read(
        "sql",
        "--json",
        f"SELECT ledger, count(*) n FROM ({each}) WHERE t = 'events' GROUP BY 1 ORDER BY 1",
    )
    assert result.json == [{"ledger": "dana", "n": 9}, {"ledger": "ravi", "n": 8}]
    assert "dana withholds the data of 1 entry (session.*)" in result.err
    for name in ("review-rounds", "problems", "keys"):
        alone = [
            {"ledger": who} | row
            for who, laptop in (("dana", dana), ("ravi", ravi))
            for row in laptop.run("report", name, "--json").json
        ]
        assert site.read("report", name, "--json").json == alone


def test_a_report_of_sessions_needs_them(site, dana):
    dana.say("Hello")
    push(dana)
    assert site.read("report", "sessions", "--json", code=2).json["error"]["code"] == "withheld"
    site.read("sql", "SELECT count(*) FROM tool_calls", code=2)
    site.read("sql", "SELECT count(*) AS tool_calls FROM loops")
    dana.run("push", "--with-sessions")
    assert [row["ledger"] for row in site.read("report", "sessions", "--json").json] == ["dana"]


def test_options_that_do_not_fit_are_refused(site, dana):
    push(dana)
    dana.run("replay", "--remote", "origin", code=2)
    dana.run("sql", "FROM events", "--team", site.team_file, code=2)
    for words in (("--root", KEY), ("--until", 3), ("--max-age", "1h"), ("--stream", "none")):
        site.read("replay", *words, code=2)
    site.read("replay", "--every-signature", code=2)
    site.read("report", "--html", "page.html", "--until", 3, code=2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_team_file_is_read_as_people_save_it(tmp_path, encoding):
    text = f'# The team\r\n[ledgers]\r\n"dana.k" = " {KEY}"  # Her laptop\r\n'
    (file := tmp_path / "team.toml").write_bytes(text.encode(encoding))
    [member] = read_roster(str(file))
    assert member.line() == f'"dana.k" = "{KEY}"'


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[ledgers]",
        f'[ledger]\na = "{KEY}"',
        '[ledgers]\na = "short"',
        f'[ledgers]\na = "{KEY}"\nb = "{KEY}"',
        f'[ledgers]\na.b = "{KEY}"',
        f'[ledgers]\n"a\'" = "{KEY}"',
        f'[ledgers]\na = {{ root = "{KEY}", ref = "refs/heads/*" }}',
        f"[ledgers]\na = {KEY}",
    ],
)
def test_a_doubtful_team_file_is_refused(tmp_path, text):
    (file := tmp_path / "team.toml").write_text(text)
    with pytest.raises(InputError) as caught:
        read_roster(str(file))
    assert caught.value.code == "bad-team-file"
