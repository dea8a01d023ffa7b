"""Pages to test, and a way to read one without a browser."""

import re
from html.parser import HTMLParser

from ledger.write.drafts import make_draft
from loop_ledger.commands.cli.page import write_page
from loop_ledger.queries.audit.integrity import Checks
from loop_ledger.queries.sql.arguments import Scope
from tests.queries.support import MARKUP, STEERING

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

    def section(self, name):
        return Page(self.source.partition(f'<section id="{name}"')[2].partition("</section>")[0])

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
