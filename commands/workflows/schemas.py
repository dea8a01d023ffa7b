"""Makes JSON Schemas: of a reviewer's verdict, and of each event type's data."""

import re
from difflib import get_close_matches
from typing import Any

import msgspec

from ledger.errors import InputError
from ledger.text import shorten
from ledger.vocabulary import all_payloads, likely_meant
from loop_ledger.commands.sources.reviews.structured import Verdict

VERDICT = "verdict"
# What OpenAI's strict mode takes. The rest is checked when the data is recorded.
_STRICT_KEYWORDS = ("type", "enum", "description", "items", "anyOf", "minimum", "maximum")
_CHOICE = re.compile(r"\^\(\?ai:([\w|]++)\)\\Z").fullmatch  # A pattern that lists words.


def schema_names() -> list[str]:
    return [VERDICT, *sorted(all_payloads())]


def schema_of(name: str) -> dict[str, Any]:
    """Return a schema for a model's structured output: every key is required, and no other allowed.

    It has no `$schema` and no references, since each host supports a different part of those.
    """
    shape: type | None = Verdict if name == VERDICT else all_payloads().get(name)
    if shape is None:
        near = next(iter(get_close_matches(name, schema_names())), None) or likely_meant(name)
        advice = f"Did you mean {near}?" if near else "`ledger schema` lists them."
        raise InputError(f"there is no schema named {shorten(name)!r}. {advice}")
    whole = msgspec.json.schema(shape)
    return _strict(whole, whole["$defs"])


def _is_free_form(field: dict[str, Any]) -> bool:
    """Say whether a field takes any value or any keys, which a strict schema cannot express."""
    options = field.get("anyOf", [field])
    return any(
        o.get("type") == "object" or not o.keys() & {"type", "$ref", "enum"} for o in options
    )


def _strict(node: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    if reference := node.get("$ref"):
        node = definitions[reference.rpartition("/")[2]] | node
    strict = {key: node[key] for key in _STRICT_KEYWORDS if key in node}
    if choice := _CHOICE(node.get("pattern", "")):
        strict["enum"] = choice[1].split("|")
    elif "pattern" in node:
        strict["pattern"] = node["pattern"].replace(r"\Z", "$")
    elif node.get("minLength"):
        strict["pattern"] = r"\S"
    if "enum" in strict and all(isinstance(value, str) for value in strict["enum"]):
        strict["type"] = "string"
    if "items" in strict:
        strict["items"] = _strict(strict["items"], definitions)
    if "anyOf" in strict:
        strict["anyOf"] = [_strict(option, definitions) for option in strict["anyOf"]]
    if strict.get("type") == "object":
        fields = {
            name: field
            for name, field in node.get("properties", {}).items()
            if name in node["required"] or not _is_free_form(field)
        }
        strict["properties"] = {name: _strict(fields[name], definitions) for name in fields}
        strict["required"] = list(fields)
        strict["additionalProperties"] = False
    return strict
