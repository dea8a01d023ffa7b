"""The generated references are current, the links hold, and the examples work."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests import references
from tests.support import LEDGER, ROOT

PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
EXAMPLES = {
    path.name: blocks
    for path, text in PAGES.items()
    if (blocks := re.findall(r"^```sh\n(.*?)^```", text, re.S | re.M))
}


def with_ledger_on_path():
    return os.environ | {"PATH": f"{Path(LEDGER).parent}{os.pathsep}{os.environ['PATH']}"}


@pytest.mark.parametrize("name", references.GENERATORS)
def test_the_generated_page_is_current(name):
    assert PAGES[ROOT / "docs" / name] == references.page(name), "Run `make docs`."


def test_every_link_leads_somewhere():
    broken = []
    for path, text in PAGES.items():
        for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
            target = (path.parent / file).resolve() if file else path
            headings = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.M)
            anchors = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
            if not target.exists() or anchor not in ("", *anchors):
                broken.append(f"{path.name}: {file}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    readme = PAGES[ROOT / "README.md"]
    assert [page.name for page in list(PAGES)[1:] if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[] if page == "README.md" else pytest.mark.slow)
        for page in EXAMPLES
    ],
)
def test_the_examples_run(page):
    script = "".join(EXAMPLES[page])
    done = subprocess.run(
        ["bash", "-e", "-c", script],
        env=with_ledger_on_path(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr


@pytest.mark.slow
def test_the_demo_runs_on_each_store_and_leaves_nothing_behind(database, monkeypatch):
    monkeypatch.setenv("DEMO_DB", database or "")
    done = subprocess.run(
        ["bash", ROOT / "demo/run.sh"], env=with_ledger_on_path(), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr
    for shown in ("gate.review-without-gate", "cycle.merge-with-critical", "Chain BROKEN"):
        assert shown in done.stdout
    [receipt] = re.findall(r"\$ ledger receipt\n.*?, head ", PAGES[ROOT / "README.md"], re.S)
    assert receipt in done.stdout
    assert os.listdir(Path.home()) == os.listdir() == []


@pytest.mark.slow
def test_the_recipe_keeps_checkpoints_and_refuses_a_cut_ledger(project):
    subprocess.run(["git", "init", "--quiet", "--bare", "remote"], check=True)
    subprocess.run(["git", "config", "--global", "core.autocrlf", "true"], check=True)
    root = project.replay()["integrity"]["root_key"]

    def keep(root=root):
        script = ROOT / "examples/keep-checkpoint.sh"
        return subprocess.run([script, "remote", root], env=with_ledger_on_path()).returncode

    def kept_sizes():
        log = subprocess.check_output(["git", "-C", "remote", "log", "--format=%s"], text=True)
        return re.findall(r"\d+", log)

    assert (keep("A" * 43), keep(), keep()) == (3, 0, 0)
    project.run("backup", "earlier")
    project.emit("team.note", "s", "alice")
    assert (keep(), kept_sizes()) == (0, ["7", "6"])
    project.folder.rename("later")
    Path("earlier").rename(project.folder)
    project.run("verify", "--accept-restore")  # As on a new runner, which remembers nothing.
    assert (keep(), kept_sizes()) == (3, ["7", "6"])
