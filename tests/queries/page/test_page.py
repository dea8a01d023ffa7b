"""The audit page: what it says, and how it behaves in a browser."""

import html
import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

from ledger.chain import Chain
from ledger.write.drafts import make_draft
from loop_ledger.commands.cli.page import write_page
from loop_ledger.queries.audit.history import read_history
from loop_ledger.queries.audit.integrity import Checks
from loop_ledger.queries.sql.arguments import Scope
from tests.projections.session import scripts
from tests.queries.support import (
    MARKUP,
    STEERING,
    append,
    record_mix,
    record_session,
    record_steps,
    redact,
    states_of,
    write_export,
)
from tests.support import needs

HOSTILE = MARKUP + STEERING
HEAD = "a" * 40


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.source, self.tags, self.text = source, [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += re.sub(r"\s+", " ", data)

    def values(self, name):
        return [attributes[name] for _, attributes in self.tags if name in attributes]

    def count(self, class_name):
        return sum(class_name in names.split() for names in self.values("class"))

    def assert_links_lead_somewhere(self):
        assert len(ids := self.values("id")) == len(set(ids))
        assert set(self.values("href")) <= {f"#{id}" for id in ids}


def page_of(project, code=0, scope=None, **checks):
    path = project.path / "audit.html"
    assert write_page(str(path), Checks(**checks), scope or Scope()) == code
    return Page(path.read_text())


def troubled(text, number=1):
    """A loop, a run and a gate that each break a rule, with `text` wherever text can go."""
    label = f"{number}{text}".encode("unicode_escape").decode()[:150]
    request = {
        "to": "bob",
        "pr": number,
        "branch": text,
        "diff_summary": text,
        "declared_head": HEAD,
    }
    finding = {"id": text, "file": text, "severity": "CRITICAL", "description": text}
    review = {"persona": "impl-security", "round": 1, "score": 0.5, "severity": "BLOCKING"}
    for stream, event_type, data in (
        (f"loop/{label}", "review.requested", request),
        (f"loop/{label}", "review.merged", {"head": text}),
        (f"run/{label}", "cycle.run.started", {"task": text, "workflow": text}),
        (f"run/{label}", "cycle.findings", {"findings": [finding]}),
        (f"run/{label}", "cycle.boundary", {"decision": "merge"}),
        (f"run/{label}", "cycle.run.completed", {"status": text}),
        (f"gate/IMPL-{label}", "gate.review", review | {"summary": text}),
    ):
        yield make_draft(event_type, stream=stream, actor="alice", data=data)


def test_the_page_gives_the_whole_audit(project):
    record_mix(project, 600)
    append(project, troubled("plain"))
    history = read_history(Checks())
    result = history.replay
    project.run("report", "--html", "audit.html", env={"TZ": "Asia/Tokyo"})
    page = Page((project.path / "audit.html").read_text())
    assert page_of(project).source == page.source
    assert not (project.folder / "cache").exists()
    top = Page(page.source.partition("<main>")[0]).text
    for fact in ("FAIL", history.verified.head, history.verified.trust.root_key, "is not pinned"):
        assert fact in top
    assert page.count("problem") == len(result.problems)
    for problem in result.problems:
        assert problem.message in page.text
        assert problem.seq is None or f"#entry-{problem.seq}" in page.values("href")
    page.assert_links_lead_somewhere()
    charted = sum(bool(run.cycles) for run in states_of(history, "runs"))
    assert page.count("chart") == page.count("grid") == charted > 0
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
    assert page.count("session") == page.count("problem") == 1
    for told in ("cart.py", "pytest -q", "exit 1", "1234abc", "tests contradicted", "34 tokens"):
        assert told in page.text
    problems = Page(page.source.partition('id="problems"')[2].partition("</section>")[0])
    assert f"#entry-{seqs[4]}" in problems.values("href") and "1 failed in 0.1s" in page.text
    page.assert_links_lead_somewhere()
    record_session(project, "plain", stream="session/t")
    plain = page_of(project, scope=Scope(stream="session/t"))
    assert {tag for tag, _ in page.tags} == {tag for tag, _ in plain.tags}
    assert "\x1b" not in page.source


def test_since_gives_a_period_and_owns_up_to_what_came_before(project):
    append(project, troubled("x"))
    record_steps(project, scripts.timed(scripts.shell("pytest", 1) + scripts.reply(), 1))
    first = record_session(project, stream="session/new")[0]
    page = page_of(project, scope=Scope(since=first))
    assert (page.count("session"), page.count("loop"), page.count("problem")) == (1, 0, 1)
    assert "Violations from before this period" in page.text and f"from entry {first}" in page.text
    project.run("report", "--html", "audit.html", "--since", "2026-01-16")
    page = Page((project.path / "audit.html").read_text())
    assert (page.count("session"), page.count("loop")) == (1, 1)
    assert "from before this period" not in page.text


def test_long_sessions_keep_the_page_small(project):
    steps = [step for _ in range(130) for step in scripts.shell("echo " + "<" * 200)]
    for number in range(20):
        record_steps(project, steps, stream=f"session/{number}")
    page = page_of(project)
    assert len(page.source) < 1_300_000 and 0 < page.count("session") < 20
    assert "left-out" in page.values("id") and "10 earlier steps" in page.text


def test_an_export_gets_its_evidence_even_from_a_pipe(project, tmp_path):
    seq = append(project, troubled("x"))[1].seq
    write_export(project, export := tmp_path / "export.jsonl")
    words = ("report", "--html", "-", "--export", "-")
    assert f'id="entry-{seq}"' in project.run(*words, stdin=export.read_bytes(), cwd=tmp_path).out


def test_redacted_data_is_not_shown_as_evidence(project):
    seq = project.emit("note", "s", "alice", {"password": "hunter2"}).seq
    redact(project, seq, erase=False)
    page = page_of(project)
    assert f"entry-{seq}" in page.values("id") and "hunter2" not in page.source


def test_recorded_text_stays_text_and_nothing_is_fetched(project):
    append(project, troubled("plain"))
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


def test_a_large_ledger_stays_under_5_mb_and_says_what_it_left_out(project):
    append(project, (draft for n in range(320) for draft in troubled('"<' * 400, n)))
    page = page_of(project)
    assert 2_000_000 < len(page.source.encode()) < 5_000_000
    omitted = re.search(r"this page omits (.*?)\.", page.text)[1]
    counts = {noun: int(n.replace(",", "")) for n, noun in re.findall(r"([\d,]+) (\w+)s", omitted)}
    problems = read_history(Checks()).replay.problems
    totals = {"problem": len(problems), "loop": 320, "run": 320, "gate": 320}
    assert {noun: number + page.count(noun) for noun, number in counts.items()} == totals
    assert all(problem.rule in page.text for problem in problems)
    page.assert_links_lead_somewhere()


CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


def in_chromium(tmp_path, path, *flags):
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    words = [CHROMIUM, "--headless", "--no-first-run", *(f"--disable-{name}" for name in quiet)]
    words += ["--no-sandbox"] * (os.geteuid() == 0) + [f"--user-data-dir={tmp_path / 'profile'}"]
    done = subprocess.run(
        [*words, *flags, path.as_uri()], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


# The page is framed at a phone's width, unchanged and under its own security policy.
PROBE = """<iframe width="360" height="700" srcdoc="%s"></iframe><script>
onload = () => {
  const view = frames[0], page = view.document, all = (s) => [...page.querySelectorAll(s)];
  const visible = (s) => all(s).filter((node) => node.offsetHeight).length;
  const set = (id, value, type) => {
    page.getElementById(id).value = value;
    page.getElementById(id).dispatchEvent(new Event(type));
    return [".problem", ".loop", ".run", ".gate", ".entry"].map(visible);
  };
  document.body.textContent = JSON.stringify({
    title: page.title,
    background: view.getComputedStyle(page.body).backgroundColor,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    charts: visible("div:has(> .chart)"),
    everything: set("words", "", "input"),
    by_text: set("words", "LOOP.merge-without 1plain", "input"),
    restored: set("words", "", "input"),
    still_open: set("kind", "open", "change"),
  });
};
</script>"""


@needs("Chromium", CHROMIUM)
@pytest.mark.parametrize(("scheme", "is_dark"), [(0, True), (1, False)])
def test_the_page_works_in_a_browser(project, tmp_path, scheme, is_dark):
    append(project, [*troubled("plain"), *troubled(HOSTILE + "w" * 300, 2)])
    page = page_of(project)
    (probe := tmp_path / "probe.html").write_text(PROBE % html.escape(page.source))
    dom = in_chromium(
        tmp_path, probe, f"--blink-settings=preferredColorScheme={scheme}", "--dump-dom"
    )
    seen = json.loads(re.search(r"<body>(.*)</body>", dom, re.S)[1])
    assert seen["title"].startswith("FAIL")
    assert (int(re.search(r"\d+", seen["background"])[0]) < 60) == is_dark
    assert (seen["overflow"], seen["charts"]) == (0, 2)
    assert (
        seen["everything"]
        == seen["restored"]
        == [page.count("problem"), 2, 2, 2, page.count("entry")]
    )
    assert seen["by_text"][:4] == [1, 1, 0, 0] and 0 < seen["by_text"][4] < page.count("entry")
    assert seen["still_open"][:4] == [0, 0, 0, 2]


@needs("Chromium", CHROMIUM)
def test_the_page_prints(project, tmp_path):
    append(project, troubled("plain"))
    page_of(project)
    in_chromium(tmp_path, project.path / "audit.html", f"--print-to-pdf={tmp_path / 'audit.pdf'}")
    assert 1 <= len(re.findall(rb"/Type /Page\b", (tmp_path / "audit.pdf").read_bytes())) <= 6
