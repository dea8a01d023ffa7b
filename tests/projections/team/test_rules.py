"""A rules file says what its author meant, or is refused with the rule's name."""

import codecs
from pathlib import Path

import pytest

from ledger.errors import InputError
from loop_ledger.projections.team.globs import parse_glob
from loop_ledger.projections.team.rules import BadRulesError, parse_rules
from loop_ledger.queries.sql import team_rules
from loop_ledger.queries.sql.arguments import Limits
from loop_ledger.queries.team.files import read_rules, starter_text
from tests.projections.team.scripts import rule

PUSH = {"never_run": ["git push -f"]}
EVENTS = "SELECT stream, seq FROM events"


def read(content):
    Path("rules.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_rules("rules.toml")


def refusal(content):
    with pytest.raises(InputError) as caught:
        read(content)
    return caught.value.message


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"never_runs": ["ls"]}, "Did you mean `never_run`?"),
        ({}, "exactly one"),
        ({"never_run": []}, "exactly one"),
        (PUSH | {"never_read": ["a"]}, "exactly one"),
        (PUSH | {"severity": "error"}, "severity"),
        (PUSH | {"message": " "}, "message"),
        (PUSH | {"except_by": ["cat"]}, "needs `never_read`"),
        ({"never_read": [".env"], "except_own": True}, "needs `never_run`"),
        ({"never_run": [3]}, "never_run[0]"),
        ({"never_run": ["a && b"]}, "one command"),
        ({"never_run": ["echo 'a"]}, "no pattern"),
        ({"never_run": [""]}, "no program"),
        ({"never_run": ["a" + "*a" * 200]}, "300 characters"),
        ({"never_run": [f"a {n}" for n in range(2001)]}, "2,000 patterns"),
        ({"never_change": ["!a"]}, "except"),
        ({"never_change": ["*.{js,ts}"]}, "brace"),
        ({"never_change": ["../a"]}, "no path"),
        ({"before": ["git commit"]}, "go together"),
        (PUSH | {"require": "tests"}, "go together"),
        ({"before": ["git commit"], "require": "test"}, "not a kind"),
        (PUSH | {"fires_on": ["git push"]}, "does not fire"),
        (PUSH | {"passes": ["git push -qf"]}, "should pass"),
        (PUSH | {"passes": ["git push -f 'a"]}, "cannot be read"),
        ({"never_read": ["a/**"], "fires_on": ["b/a/c"]}, "does not fire"),
        ({"never_change": ["a/**"], "passes": ["rm a/b"]}, "should pass"),
        ({"before": ["git push"], "require": "lint", "passes": ["git push"]}, "should pass"),
        ({"sql": EVENTS, "passes": ["ls"]}, "examples"),
        ({"sql": "SELEC 1"}, "syntax"),
        ({"sql": f"{EVENTS} WHERE colour = 1"}, "colour"),
        ({"sql": "SELECT stream FROM events"}, "`seq`"),
        ({"sql": "SELECT 1 AS stream, 1 AS seq"}, "must be text"),
        ({"sql": "DELETE FROM events"}, "only a query"),
        ({"sql": f"{EVENTS}; {EVENTS}"}, "2 statements"),
        ({"sql": "FROM read_csv('rules.toml')"}, "read_csv()"),
        ({"sql": "FROM 'rules.toml'"}, "not a table"),
        ({"sql": "FROM stored.events"}, "not a table"),
        ({"sql": "FROM query('SELECT now()')"}, "query()"),
        ({"sql": f"{EVENTS} WHERE occurred_at > NOW()"}, "now()"),
        ({"sql": f"{EVENTS} WHERE occurred_at > current_date"}, "current_date"),
        ({"sql": f"{EVENTS} WHERE occurred_at > ago(INTERVAL 1 DAY)"}, "ago()"),
        ({"sql": f"{EVENTS} WHERE age(occurred_at) > INTERVAL 1 DAY"}, "age()"),
        ({"sql": f"WITH r AS (SELECT random()) {EVENTS}, r"}, "random()"),
        ({"sql": f"{EVENTS} USING SAMPLE 1"}, "sample"),
    ],
)
def test_a_faulty_rule_is_refused_by_name(keys, cause):
    message = refusal(rule("sound", **PUSH) + rule("faulty", **keys))
    assert message.startswith("rules.toml: rule faulty: ") and cause in message


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("[[rule]\n", "line 1"),
        ("a = " + "[" * 5000, "TOML"),
        ("[[rules]]\n", "Did you mean `rule`?"),
        ("[rule]\nid = 'a'\n", "double brackets"),
        ("[[rule]]\nseverity = 'warning'\n", "rule number 1"),
        (rule(**PUSH) * 2, "two rules"),
        (rule("a b", **PUSH), "an id"),
        ("[severity]\n'loop.self-approved' = 'warning'", "cannot be lowered"),
        ("[severity]\n'session.claim-unsupported' = 'off'", "can only become"),
        ("[severity]\n'session.claims-unsupported' = 'violation'", "session.claim-unsupported"),
        ("[checks]\ntest = ['prove']", "Did you mean `tests`?"),
        ("[checks]\ntests = 1", "[checks]"),
        ("#" * 300_000, "too large"),
        (b"# caf\xe9\n", "UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_faulty_file_is_refused(text, cause):
    assert cause in refusal(text)


CHECK = '[[check]]\nname = "api"\nkind = "tests"\nrun = "pytest"\n'


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (CHECK.replace("[[check]]", "[check]"), "double brackets"),
        (CHECK.replace("[[check]]", "[[checks]]"), "not [[checks]]"),
        (CHECK * 2, "two checks have this name"),
        (CHECK.replace('"api"', '"lint"'), "another kind"),
        (CHECK.replace('"api"', '"my api"'), "a name has"),
        (CHECK.replace('"pytest"', '" "'), "give it a command"),
        (CHECK.replace('run = "pytest"', ""), "it needs `run`"),
        (CHECK + 'path = ["api"]', "Did you mean `paths`?"),
        (CHECK + "paths = []", "`paths` is empty"),
        (CHECK + 'paths = ["!docs"]', "is no pattern"),
        (CHECK + 'dir = "api/../.."', "from the top"),
        (CHECK + 'dir = "/srv"', "from the top"),
    ],
)
def test_a_faulty_check_is_refused_with_its_cause(text, said):
    with pytest.raises(BadRulesError) as refusal:
        parse_rules(text)
    assert said in refusal.value.message


def test_two_files_are_the_same_whatever_their_comments_and_ledgers():
    rules = parse_rules(CHECK + 'dir = "api"')
    assert rules.is_same_as(parse_rules(f'# Ours\n{CHECK}dir = "./api/"\n[ledgers]\ndana = "x"'))
    assert not rules.is_same_as(parse_rules(CHECK + 'dir = "web"'))


def test_a_query_that_runs_on_is_stopped(monkeypatch):
    monkeypatch.setattr(team_rules, "LIMITS", Limits(seconds=0.2))
    endless = "WITH RECURSIVE n(seq) AS (SELECT 1 UNION SELECT seq + 1 FROM n) "
    message = refusal(rule("slow", sql=endless + "SELECT 's' AS stream, max(seq) AS seq FROM n"))
    assert "rule slow: its query was stopped" in message


def test_a_query_may_mention_the_clock_and_reckon_with_recorded_times():
    sql = f"WITH Now AS (FROM events) {EVENTS} SEMI JOIN now USING (seq) WHERE type <> 'now()' "
    assert read(rule(sql=sql + "AND age(recorded_at, occurred_at) > INTERVAL 1 DAY;")).rules.rules


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    ],
)
def test_a_file_reads_the_same_however_it_is_saved(save):
    assert read(save(starter_text())).digest == read(starter_text()).digest


def test_the_starter_has_examples_both_ways_and_needs_no_sql():
    rules = read(starter_text()).rules.rules
    assert len(rules) >= 10 and all(r.fires_on and r.passes and not r.sql for r in rules)


def test_a_raised_rule_needs_no_quotes_and_one_pattern_no_list():
    text = rule(never_run="ls") + "[severity]\nsession.claim-unsupported = 'violation'"
    assert list(read(text).rules.severity_of) == ["team.x", "session.claim-unsupported"]


@pytest.mark.parametrize(
    ("pattern", "fits", "misses"),
    [
        ("migrations/**", ["migrations/a/b.sql", "migrations"], ["api/migrations/a", "migration"]),
        ("migrations/", ["migrations/a", "api/migrations/a"], ["migrations.md"]),
        ("/setup.py", ["setup.py"], ["api/setup.py"]),
        ("./src/*.py", ["src/a.py"], ["src/a/b.py", "src/a.pyc"]),
        ("a/**/b", ["a/b", "a/x/y/b"], ["a/xb"]),
        (".env", [".env", "api/.env", "/else/.env", ".env*"], [".envrc", "*", "a.env"]),
        ("~/.aws/credentials", ["~/.aws/*", "~/.aws/cred*"], ["~/.aws/*.txt"]),
        ("~/.aws/*", ["~/.aws/k", "/home/al/.aws/k", "$HOME/.aws/k"], [".aws/k"]),
        ("/etc/hosts", ["/etc/hosts"], ["a/etc/hosts"]),
        ("**/a/" * 50 + "*a" * 20 + "b", [], ["a/" * 200 + "a" * 2000]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_paths_are_read_as_git_ignores_them(pattern, fits, misses):
    assert list(filter(parse_glob(pattern).matches, fits + misses)) == fits
