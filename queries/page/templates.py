"""Sets up the templates, so that recorded text can only ever be shown as text."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib import resources
from typing import Any, Final

import jinja2
import msgspec
from markupsafe import Markup, escape

from ledger.text import counted, one_line, printable, sentence, shorten
from ledger.vocabulary.gate import PERSONAS
from loop_ledger.projections.cycle.summary import verdict_word
from loop_ledger.projections.loop.findings import lives
from loop_ledger.projections.loop.guidance import next_of
from loop_ledger.projections.self_review.policy import PASS_MARK
from loop_ledger.projections.session import story
from loop_ledger.queries.page import charts
from loop_ledger.queries.page.entries import ACTIONS
from loop_ledger.queries.page.incidents import standing_of
from loop_ledger.queries.receipt import wording

_LONGEST_NAME: Final = 400  # Of any value that is printed as it is.
_LONGEST_TEXT: Final = 10_000  # Of one that can be opened. Hooks keep less than this.


def macros(name: str) -> Any:
    return _environment().get_template(f"{name}.html.j2").module


def render(**values: object) -> str:
    """Fills the whole page. Its security policy allows only its own style and script."""
    for kind, name in (("style", "page.css"), ("script", "page.js")):
        text = _read(name)
        values[kind] = Markup(text)
        values[f"{kind}_hash"] = "sha256-" + b64encode(sha256(text.encode()).digest()).decode()
    return _environment().get_template("page.html.j2").render(values)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_read),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        charts=charts,
        story=story,
        wording=wording,
        counted=counted,
        loop_lives=lives,
        next_of=next_of,
        verdict_word=verdict_word,
        ACTIONS=ACTIONS,
        PASS_MARK=PASS_MARK,
        PERSONAS=PERSONAS,
    )
    environment.filters.update(
        as_text=_as_text,
        grouped="{:,}".format,
        lines=_lines,
        moment=lambda time: f"{time[:10]} {time[11:16]}",
        one_line=one_line,
        sentence=sentence,
        shorten=shorten,
        standing=standing_of,
        words=lambda name: name.replace("_", " "),
    )
    environment.tests.update(spaced=lambda text: " " in text)
    return environment


def _shown(value: object) -> str:
    """Every value that a template prints passes through here, and is then escaped."""
    if isinstance(value, Markup):
        return value
    if isinstance(value, float):
        return f"{value:.5g}"
    return "" if value is None else printable(shorten(str(value), _LONGEST_NAME))


def _lines(text: str) -> Markup:
    """Escapes a long text, and keeps its lines."""
    kept = text[:_LONGEST_TEXT].replace("\r\n", "\n").expandtabs(4)
    lines = [printable(line) for line in kept.split("\n")]
    if len(text) > _LONGEST_TEXT:
        lines.append(f"... and {len(text) - _LONGEST_TEXT:,} more characters: see `ledger show`")
    return escape("\n".join(lines))


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    encoded = msgspec.json.encode(value)
    return msgspec.json.format(encoded, indent=2 if len(encoded) > _LONGEST_NAME else 0).decode()


def _read(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")
