"""What the audit page says. `test_browser.py` tests how it behaves."""

import re

import pytest

from ledger.chain import Chain
from loop_ledger.queries.audit.history import read_history
from loop_ledger.queries.audit.integrity import Checks
from loop_ledger.queries.page import rendering
from loop_ledger.queries.sql.arguments import Scope
from tests.commands.sharing.laptops import LOOP, Site
from tests.projections.loop import histories
from tests.projections.session import scripts
from tests.queries.page.support import HOSTILE, Page, page_of, troubled
from tests.queries.support import (
    MARKUP,
    append,
    record_mix,
    record_session,
    record_steps,
    redact,
    states_of,
    write_export,
)


def test_the_page_gives_the_whole_audit(project):
    record_mix(project, 600)
    append(project, troubled("plain"))
    history = read_history(Checks())
    result = history.replay
    project.run("report", "--html", "audit.html", env={"TZ": "Asia/Tokyo"})
    page = Page((project.path / "audit.html").read_text())
    assert page_of(project).source == page.source
    assert not (project.folder / "cache").exists()
    assert "FAIL" in Page(page.source.partition("<main>")[0]).text
    for fact in (history.verified.head, history.verified.trust.root_key, "is not pinned"):
        assert fact in page.section("record").text
    assert page.section("problems").count("problem") == len(result.problems)
    for problem in result.problems:
        assert problem.message in page.text
        assert problem.seq is None or f"#{problem.seq} " in page.section("problems").text
    page.assert_links_lead_somewhere()
    charted = sum(bool(run.cycles) for run in states_of(history, "runs"))
    assert page.count("decisions") == page.count("grid") == charted > 0
    assert page.count("timeline") == len(result.accounts["loops"]) > 0
    assert page.count("gate") == len(result.accounts["gates"]) > 0
    assert "left-out" not in page.values("id")


def test_a_clean_ledger_passes_and_a_pinned_root_is_checked(project):
    project.emit("team.note", "s", "alice")
    with Chain() as chain:
        root = chain.reader.trust().root_key
    text = page_of(project, root=root).text
    assert "PASS" in text and "No rule was broken" in text and "not pinned" not in text
    text = page_of(project, code=3, root="A" * 43).text
    assert "FAIL" in text and "wrong-root" in text and "No rule was broken" not in text


def test_a_broken_chain_gets_a_page_of_its_intact_part(project):
    append(project, troubled("before"))
    seq = append(project, troubled("after", 2))[0].seq
    project.edit_entry(seq, b"bob", b"eve")
    text = page_of(project, code=3).text
    assert f"The record is broken at entry {seq}" in text and "only the intact part" in text
    assert "run/1before" in text and "run/2after" not in text


def test_stream_and_until_narrow_the_page(project):
    first = append(project, troubled("x"))[0].seq
    page = page_of(project, scope=Scope(stream="run/1x"))
    assert (page.count("run"), page.count("loop")) == (1, 0) and "the stream run/1x" in page.text
    text = page_of(project, scope=Scope(until=first)).text
    assert "awaiting review" in text and f"up to entry {first}" in text


def test_a_session_is_told_with_the_evidence_of_its_problem(project):
    seqs = record_session(project, HOSTILE)
    page = page_of(project)
    assert page.count("session") == page.section("problems").count("problem") == 1
    for told in ("cart.py", "pytest -q", "exit 1", "1234abc", "tests contradicted", "34 tokens"):
        assert told in page.text
    problems = page.section("problems").text
    assert f"#{seqs[4]} claude-code called a tool" in problems and "1 failed in 0.1s" in problems
    page.assert_links_lead_somewhere()
    record_session(project, "plain", stream="session/t")
    plain = page_of(project, scope=Scope(stream="session/t"))
    assert {tag for tag, _ in page.tags} <= {tag for tag, _ in plain.tags}
    assert "\x1b" not in page.source


def test_since_gives_a_period_and_owns_up_to_what_came_before(project):
    append(project, troubled("x"))
    record_steps(project, scripts.timed(scripts.shell("pytest", 1) + scripts.reply(), 1))
    first = record_session(project, stream="session/new")[0]
    page = page_of(project, scope=Scope(since=first))
    assert (page.count("session"), page.count("loop")) == (1, 0)
    assert page.section("problems").count("problem") == 1
    assert "Violations from before this period" in page.text and f"from entry {first}" in page.text
    project.run("report", "--html", "audit.html", "--since", "2026-01-16")
    page = Page((project.path / "audit.html").read_text())
    assert (page.count("session"), page.count("loop")) == (1, 1)
    assert "from before this period" not in page.text


def test_long_sessions_share_the_room(project, monkeypatch):
    monkeypatch.setattr(rendering, "_PAGE_BYTES", 200_000)
    steps = [step for _ in range(130) for step in scripts.shell("echo " + "<" * 200)]
    for number in range(5):
        record_steps(project, steps, stream=f"session/{number}")
    page = page_of(project)
    assert len(page.source) < 230_000 and page.count("session") == page.count("gap") == 5
    assert page.count("long") + sum(map(int, re.findall(r"(\d+) left out", page.text))) == 5 * 130


def test_an_export_gets_its_evidence_even_from_a_pipe(project, tmp_path):
    seq = append(project, troubled("x"))[1].seq
    write_export(project, export := tmp_path / "export.jsonl")
    words = ("report", "--html", "-", "--export", "-")
    piped = export.read_bytes()
    assert f"#{seq} alice merged" in Page(project.run(*words, stdin=piped, cwd=tmp_path).out).text


def test_redacted_data_is_not_shown_as_evidence(project):
    seq = project.emit("note", "s", "alice", {"password": "hunter2"}).seq
    redact(project, seq, erase=False)
    page = page_of(project)
    assert "Its data was redacted" in page.text and "hunter2" not in page.source


def test_recorded_text_stays_text_and_nothing_is_fetched(project):
    append(project, troubled("two\nlines"))
    plain = page_of(project)
    append(project, troubled(HOSTILE, 2))
    page = page_of(project)
    assert MARKUP + "\\x1b[2J" in page.text and page.source.replace("\n", "").isprintable()

    def vocabulary(page):
        return {(tag, name) for tag, attributes in page.tags for name in (None, *attributes)}

    assert vocabulary(page) == vocabulary(plain)
    assert [tag for tag, _ in page.tags].count("script") == 1
    assert not page.values("src") and "url(" not in page.source
    page.assert_links_lead_somewhere()


@pytest.mark.slow
def test_a_large_ledger_stays_under_5_mb_and_says_what_it_left_out(project):
    append(project, (draft for n in range(320) for draft in troubled('"<' * 400, n)))
    page = page_of(project)
    assert 2_000_000 < len(page.source.encode()) < 5_000_000
    omitted = re.search(r"this page omits (.*?)\.", page.text)[1]
    counts = {
        noun: int(n.replace(",", "")) for n, noun in re.findall(r"([\d,]+) ([\w-]+)s", omitted)
    }
    problems = read_history(Checks()).replay.problems
    counts["gate"] = counts.pop("self-review")
    incidents = {(problem.stream, problem.seq) for problem in problems}
    totals = {"incident": len(incidents), "loop": 320, "run": 320, "gate": 320}
    assert {noun: number + page.count(noun) for noun, number in counts.items()} == totals
    assert all(problem.rule in page.text for problem in problems)
    page.assert_links_lead_somewhere()


def adopt(project, severity, **rules):
    start = f'[[rule]]\nseverity = "{severity}"\nmessage = "No"\n'
    tables = (f'{start}id = "{id}"\n{text}\n' for id, text in rules.items())
    (project.path / "rules.toml").write_text("".join(tables))
    project.run("rules", "adopt", "rules.toml", "--as", "hana")


def test_a_common_rule_leaves_room_for_a_rare_one(project, monkeypatch):
    record_steps(project, [histories.request(), histories.feedback(by="alice")], stream="loop/rare")
    for number in range(5):
        merge = [histories.request(pr=number + 10), histories.step("hana", "merged")]
        record_steps(project, merge, stream=f"loop/{number}")
    monkeypatch.setattr(rendering, "_MOST_INCIDENTS", 2)
    listed = Page(page_of(project).section("problems").source.partition("</ol>")[0]).text
    assert "Showing 2 of 6" in listed and "loop/4" in listed
    assert listed.index("loop.merge-without-approval") < listed.index("loop.wrong-actor")


def test_remarks_and_waived_problems_stand_apart(project):
    adopt(project, "remark", ls='never_run = ["ls"]')
    record_steps(project, scripts.shell("ls"))
    redact(project, project.emit("note", "s", "alice").seq)
    project.run("waive", "trust.redacted", "--reason", "It was private", "--as", "hana")
    page = page_of(project)
    counts = [page.section(name).count("incident") for name in ("problems", "remarks", "waived")]
    assert counts == [0, 1, 1] and "PASS" in page.text and "1 remark, 1 waived" in page.text
    assert "team.ls" in page.section("remarks").text
    assert "waived by hana" in page.section("waived").text and "It was private" in page.text
    page.assert_links_lead_somewhere()


def test_the_request_and_the_result_of_one_call_are_one_incident(project):
    adopt(project, "violation", a='never_run = ["sh"]', b='never_change = ["key.pem"]')
    record_steps(project, scripts.shell("sh x", git=scripts.git("key.pem")), scripts.shell("sh y"))
    page = page_of(project)
    assert (page.count("problem"), page.count("incident")) == (3, 2)


def test_the_trend_counts_every_finding_by_week_though_its_card_is_left_out(project, monkeypatch):
    for number, day in enumerate(["01-05", "01-11", "01-20"]):
        steps = [histories.request(pr=number + 1), histories.with_packet()]
        if number == 0:
            steps += [histories.addressed(), histories.request(2, histories.B, pr=1)]
            steps += [histories.lgtm(histories.B)]
        dated = [histories.at(f"{day}T09:00:00", step) for step in steps]
        record_steps(project, dated, stream=f"loop/{number}")
    assert "1: 1 critical. 2: none. " in page_of(project).values("aria-label")
    monkeypatch.setattr(rendering, "_MOST_CARDS", 1)
    weeks = "2026-01-05: 1 open, 1 fixed. 2026-01-12: none. 2026-01-19: 1 open. "
    assert weeks in page_of(project).values("aria-label")


@pytest.mark.slow
def test_a_teams_incidents_share_one_list_and_withheld_data_stays_behind(tmp_path, monkeypatch):
    site = Site(tmp_path, monkeypatch)
    dana = site.laptop("dana")
    ravi = site.laptop("ravi")
    for laptop in (dana, ravi):
        laptop.request()
        record_session(laptop, "A private prompt")
    ravi.emit("review.merged", LOOP, "hana")
    for laptop in (dana, ravi):
        laptop.run("push")
    page = Page(site.read("report", "--html", "-").out)
    listed = page.section("problems").text
    assert listed.index("hana merged") < listed.index("(the ledger of ravi)")
    assert listed.index("(the ledger of ravi)") < listed.index("(the ledger of dana)")
    assert "Its data is withheld" in listed and "private" not in page.text
    assert (page.count("loop"), page.count("session")) == (2, 2)
    assert "dana PASS" in page.section("record").text and "ravi FAIL" in page.text
    page.assert_links_lead_somewhere()
    site.laptop("absent")
    text = Page(site.read("report", "--html", "-", code=3).out).text
    assert "The record is broken" in text and "The ledger of absent:" in text


def test_a_failure_behind_a_pipe_shows_its_output_and_a_lone_word_is_no_title(project):
    run = scripts.shell("pytest | tail", 0, "3 failed, 1 passed in 2s")
    record_steps(project, scripts.prompt("/clear"), scripts.prompt("Fix it."), run, scripts.reply())
    page = page_of(project)
    assert "3 failed, 1 passed in 2s" in page.section("problems").text.partition("Evidence")[0]
    assert "<h3>Fix it.</h3>" in page.source
