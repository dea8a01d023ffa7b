"""How the audit page looks and behaves in Chromium. Most tests share one page of a team's week."""

import re
import shutil
from importlib.util import find_spec

import pytest

from loop_ledger.queries.page import rendering
from tests.commands.workflows.review.team import Team, rules
from tests.projections.loop import histories
from tests.projections.session import scripts
from tests.queries.page.support import HOSTILE, page_of, troubled
from tests.queries.support import append, record_steps
from tests.support import Project, isolate, needs

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [needs("Chromium", CHROMIUM), needs("playwright", find_spec("playwright"))]

DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 390, "height": 664}
COMMIT = "1234abc" + "d" * 33
TASK = "Round the VAT. " + "Keep the old totals as they are. " * 30 + "Mind the zebra crossing."
COMMAND = "grep -rn " + " ".join(f"src/module_{n}.py" for n in range(40)) + " -e walrus"
OUTPUT = "".join(f"test_case_{n} \x1b[32mPASSED\x1b[0m\n" for n in range(200))
OUTPUT += "E   assert 2.0 == 2.1\n\x1b[31m1 failed, 200 passed in 3s\x1b[0m\n"


def long_session():
    yield scripts.prompt(TASK, person="dana@example.com")
    yield scripts.edit("vat.py")
    yield scripts.shell("ls missing", 2, "ls: cannot access 'missing'")
    yield scripts.shell("pytest -v", 1, OUTPUT)
    yield from (scripts.shell(f"cat notes/{number}.txt") for number in range(300))
    yield scripts.shell(COMMAND)
    yield scripts.shell("git commit -am VAT", 0, f"[main {COMMIT[:7]}] Round the VAT")
    yield scripts.reply("All tests pass.", person="dana@example.com")


def stopped_run():
    finding = {"id": "F", "file": "a.py", "severity": "WARNING", "description": "It leaks"}
    yield "alice", "cycle.run.started", {"task": "Cache it", "workflow": "thorough"}
    for decision in ("cycle_back", "stop"):
        yield "alice", "cycle.findings", {"findings": [finding]}
        yield "alice", "cycle.boundary", {"decision": decision}
    yield "alice", "cycle.run.completed", {"status": "wiggum_break"}


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    """The page's file. The worst incident is the oldest, in the stream whose name comes last."""
    folder = tmp_path_factory.mktemp("week")
    with pytest.MonkeyPatch.context() as patch:
        isolate(patch, folder)
        patch.setattr(rendering, "_PAGE_BYTES", 50_000)
        project = Project(folder / "project").init(alice="agent", bob="agent", hana="human")
        steps = [histories.request(), histories.feedback(by="alice"), histories.lgtm(by="alice")]
        merge = histories.at("01-15T09:30:00", histories.step("alice", "merged"))
        record_steps(project, [*steps, merge], stream="loop/z")
        record_steps(project, [histories.request(pr=8), histories.feedback(by="alice")], stream="a")
        record_steps(project, stopped_run(), stream="run/cache")
        record_steps(project, *long_session())
        page_of(project)
    return project.path / "audit.html"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser):
    """Opens a file. No script may fail, and nothing else may be asked for."""
    context = browser.new_context(viewport=DESKTOP, offline=True)
    context.set_default_timeout(20_000)
    tab = context.new_page()
    faults = []
    tab.on("pageerror", lambda error: faults.append(error))
    tab.on("console", lambda message: faults.append(message.text))
    tab.on("request", lambda asked: asked.is_navigation_request() or faults.append(asked.url))

    def visit(path):
        tab.goto(path.as_uri())
        return tab

    yield visit
    context.close()
    assert faults == []


@pytest.fixture
def tab(visit, week):
    return visit(week)


def seen(tab, selector):
    return tab.locator(selector).filter(visible=True).all_inner_texts()


def found(tab, query):
    tab.fill("#words", query)
    return len(seen(tab, ".item"))


def has_focus(locator):
    return locator.evaluate("node => node === document.activeElement")


def test_the_worst_comes_first_and_one_merge_is_one_row(tab):
    first, *others = seen(tab, "#problems .incident")
    assert "alice merged · loop/z" in first and "2026-01-15 09:30" in first
    assert len(re.findall(r"\b(?:loop\.merge|merge\.)[a-z-]+", first)) == 4
    assert not any("merged" in row for row in others)
    severities = [row.split()[0] for row in others]
    assert severities == sorted(severities) and set(severities) == {"violation", "warning"}


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_the_first_screen_shows_the_worst_and_no_hashes_or_buttons(tab, size):
    tab.set_viewport_size(size)
    problem = tab.locator(".problem").first.bounding_box()
    assert problem["y"] + problem["height"] < size["height"] * 0.7
    assert seen(tab, "button") == []
    assert not re.search(r"\w{32}", tab.inner_text("body").partition("Needs attention")[0])
    assert re.search(r"Not checked.*[0-9a-f]{64}.*Root key", seen(tab, "section")[-1], re.S)


def test_a_failed_call_shows_the_end_of_its_output(tab):
    row = tab.locator(".incident", has_text="session.claim-unsupported")
    assert "claude-code for dana@example.com replied" in row.inner_text()
    assert "E   assert 2.0 == 2.1\n1 failed, 200 passed in 3s" in row.inner_text()
    row.get_by_text("Evidence").click()
    [output] = seen(row, ".entry .output")
    assert output.startswith("...\ntest_case_172 PASSED\n") and output.endswith("passed in 3s")
    assert "pytest -v" in row.inner_text() and "exit 1" in row.inner_text()


def test_a_long_session_keeps_its_prompt_and_its_failures(tab):
    tab.get_by_text("1 prompt, 305 calls, 2 failed").click()
    steps = seen(tab, ".steps > li")
    assert "Round the VAT" in steps[0] and "All tests pass." in steps[-1]
    assert any("cannot access 'missing'" in step for step in steps)
    gaps = [int(gap.split()[0]) for gap in seen(tab, ".gap")]
    assert sum(gaps) > 20 and sum(gaps) + len(steps) - len(gaps) == 307


def test_a_cut_prompt_or_command_opens_by_keyboard(tab):
    tab.get_by_text("1 prompt, 305 calls").press("Enter")
    for start, whole in (("Round the VAT", TASK), ("grep -rn", COMMAND)):
        assert whole not in tab.inner_text(".steps")
        tab.locator(".steps summary", has_text=start).press("Enter")
        assert whole in tab.inner_text(".steps")


@pytest.mark.parametrize("word", ["zebra", "walrus", "cannot"])
def test_the_filter_finds_what_was_cut_and_shows_it_marked(tab, word):
    before = tab.inner_text("main")
    assert found(tab, word.upper()) == 1
    assert seen(tab, "mark") == [word] and len(seen(tab, ".steps > li")) == 1
    found(tab, "")
    assert tab.locator("mark").count() == 0 and tab.inner_text("main") == before


def test_the_filter_wants_its_words_close_together_or_as_a_phrase(tab):
    assert found(tab, "crossing zebra") == found(tab, '"zebra  crossing"') == 1
    assert seen(tab, "mark") == ["zebra crossing"]
    for query in ('"crossing zebra"', "zebra walrus", "zebra VAT", "z.bra", "(zebra"):
        assert found(tab, query) == 0
    assert found(tab, '"alice merged"') == 2


def test_the_counts_follow_the_filter(tab):
    whole = seen(tab, "nav b")
    found(tab, "zebra")
    assert "Sessions 1 of 1" in seen(tab, "h2") and "Review loops 0 of 2" in seen(tab, "nav a")
    assert "was not searched" in tab.inner_text("output")
    found(tab, "")
    assert seen(tab, "nav b") == whole
    tab.select_option("#kind", "open")
    assert "Review loops 1 of 2" in seen(tab, "h2") and seen(tab, ".incident") == []
    tab.select_option("#kind", "")
    tab.get_by_text("Counts by rule").click()
    tab.get_by_role("button", name="loop.merge-unauthorized").click()
    assert len(seen(tab, ".incident")) == 1


def test_the_filter_is_in_step_after_back(tab, tmp_path):
    found(tab, "loop.merge-unauthorized")
    tab.locator(".incident a").first.click()
    assert found(tab, "zebra") == 2  # And the card that the link led to.
    tab.go_back()
    assert tab.input_value("#words") == "loop.merge-unauthorized"
    assert len(seen(tab, ".incident")) == 1
    (elsewhere := tmp_path / "elsewhere.html").write_text("<p>Another page")
    tab.goto(elsewhere.as_uri())
    tab.go_back()
    assert tab.input_value("#words") == "loop.merge-unauthorized"
    assert len(seen(tab, ".incident")) == 1


def test_a_commit_is_found_by_its_whole_id_or_its_start(tab):
    for query in (histories.A, histories.A[:12]):
        tab.fill("#words", query)
        assert len(seen(tab, ".loop")) == 2
    assert found(tab, COMMIT) == 1 and seen(tab, "mark") == [COMMIT[:7]]
    assert found(tab, histories.A[:20] + "b") == 0


def test_why_a_run_stopped_is_written_out(tab):
    [card] = seen(tab, ".run")
    assert "stopped early" in card and "cycles 1 and 2 have the same findings" in card
    assert "“wiggum break”, stops a run early" in card
    assert tab.locator("main title").count() == 0


def test_the_keyboard_leads_to_the_evidence_and_back(tab):
    link = tab.locator(".incident a").first
    link.focus()
    tab.keyboard.press("Tab")
    for is_open in (True, False):
        tab.keyboard.press("Enter")
        assert bool(seen(tab, ".entry")) == is_open
        assert has_focus(tab.locator(".evidence > summary").first)
    link.press("Enter")
    assert has_focus(tab.locator(".loop", has_text="loop/z"))
    tab.go_back()
    tab.locator(".incident a:focus").wait_for()
    tab.keyboard.press("Enter")
    tab.keyboard.press("Tab")
    tab.keyboard.press("Enter")
    assert has_focus(tab.locator(".incident").first)


def test_print_has_the_steps_and_the_evidence(tab):
    on_screen = tab.inner_text("main")
    tab.emulate_media(media="print")
    for text in (TASK, COMMAND, "cat notes/299.txt", "test_case_180"):
        assert text in tab.inner_text("main") and text not in on_screen
    tab.emulate_media(media="null")
    assert len(re.findall(rb"/Type /Page\b", tab.pdf())) > 5
    assert tab.inner_text("main") == on_screen


def test_a_card_tells_of_a_new_reviewer_and_its_advice_is_sound(project, visit):
    project.grant(dave="agent")
    team = Team(project)
    team.reach_the_cap()
    team.do("sanction", scope="Let dave look once", reviewer="dave")

    def card():
        page_of(project)
        return visit(project.path / "audit.html").inner_text(".loop")

    told = card()
    assert "alice on work · reviewed by bob · assigned to dave" in told
    assert "hana sanctioned a round, with dave as the reviewer" in told
    assert "Let dave look once" in told
    assert re.search(r"P1 open F-\d+ Check the input", told)
    assert "send addressed, then request round 3" in told
    before = rules()
    team.play("push", "addressed")
    team.do("request", to=None)
    team.do("lgtm", "dave")
    assert rules() == before and "reviewed by bob and dave ·" in card()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_hostile_text_stays_text_and_fits_a_phone(project, visit, scheme):
    append(project, troubled(HOSTILE + "w" * 300))
    record_steps(project, scripts.prompt(HOSTILE), scripts.shell(HOSTILE, 1, HOSTILE + "w" * 300))
    page_of(project)
    tab = visit(project.path / "audit.html")
    tab.set_viewport_size(PHONE)
    tab.emulate_media(color_scheme=scheme)
    assert found(tab, "<img") > 3 and tab.title().startswith("FAIL")
    assert tab.locator("img").count() == 0
    tab.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
    assert tab.locator("html").evaluate("node => node.scrollWidth") == PHONE["width"]
    background = tab.locator("body").evaluate("node => getComputedStyle(node).backgroundColor")
    assert (int(re.search(r"\d+", background)[0]) < 60) == (scheme == "dark")
