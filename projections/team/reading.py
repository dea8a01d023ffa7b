"""From the text of a rules file to its rules. Whatever could fail in silence is refused."""

import re
import tomllib
from collections.abc import Callable, Collection, Iterable
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, Final, Literal, TypeVar

import msgspec

from ledger.text import shorten
from loop_ledger.projections.model.problems import VIOLATION, WARNING
from loop_ledger.projections.session.checks import KINDS, TeamChecks
from loop_ledger.projections.session.shell import Pattern, parse_pattern
from loop_ledger.projections.team.globs import parse_glob
from loop_ledger.projections.team.rules import PREFIX, BadRulesError, Rules, TeamRule, fault_in

# With linear matching, these bound what a call can cost.
MAX_BYTES: Final = 256 << 10
_MOST_PATTERNS = 2_000
_LONGEST_PATTERN = 300

_ID = re.compile(r"[a-z0-9][a-z0-9_.-]{0,63}", re.I)
_Texts = str | list[str]
_Parsed = TypeVar("_Parsed")


class _Written(msgspec.Struct):
    id: str
    severity: Literal["violation", "warning"]
    message: str
    never_run: _Texts = []
    never_change: _Texts = []
    never_read: _Texts = []
    before: _Texts = []
    require: str = ""
    sql: str = ""
    exceptions: _Texts = msgspec.field(default=[], name="except")
    except_by: _Texts = []
    except_own: bool = False
    fires_on: _Texts = []
    passes: _Texts = []


@lru_cache(maxsize=32)
def parse_rules(text: str) -> Rules:
    """Raises BadRulesError. This runs no example and no SQL."""
    if len(text) > MAX_BYTES:
        raise BadRulesError("it is over 256 KiB, too large for a rules file.")
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadRulesError(f"it is not valid TOML: {shorten(str(error), 200)}.") from None
    if unknown := _unknown(document, ("rule", "severity", "checks")):
        raise BadRulesError(unknown)
    tables = document.get("rule", [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise BadRulesError("start each rule with [[rule]], in double brackets.")
    rules: dict[str, TeamRule] = {}
    checks = _checks(document.get("checks", {}))
    patterns = len(checks)
    for number, table in enumerate(tables, 1):
        rule = _rule(number, table)
        if rules.setdefault(rule.id, rule) is not rule:
            raise fault_in(rule.id, "two rules have this id. Rename one.")
        patterns += sum(map(len, (rule.never_run, rule.never_change, rule.never_read, rule.before)))
        patterns += len(rule.except_commands) + len(rule.except_paths)
        if patterns > _MOST_PATTERNS:
            cause = f"with it the file has over {_MOST_PATTERNS:,} patterns. Use wildcards."
            raise fault_in(rule.id, cause)
    return Rules(text, tuple(rules.values()), _severities(document.get("severity", {})), checks)


def did_you_mean(word: str, known: Iterable[str]) -> str | None:
    close = get_close_matches(word, list(known), n=1)
    return f"Did you mean `{close[0]}`?" if close else None


def _unknown(table: dict[str, Any], known: Collection[str]) -> str | None:
    for key in table:
        if key not in known:
            hint = did_you_mean(key, known) or f"The keys are {', '.join(known)}."
            return f"`{shorten(key)}` is not a known key. {hint}"
    return None


def _rule(number: int, table: dict[str, Any]) -> TeamRule:
    name = table.get("id")
    name = shorten(name) if name and isinstance(name, str) else f"number {number}"
    try:
        if unknown := _unknown(table, _Written.__struct_encode_fields__):
            raise ValueError(unknown)
        if table.get("severity") not in (VIOLATION, WARNING):
            raise ValueError('give it severity = "violation" or "warning".')
        return _compiled(msgspec.convert(table, _Written))
    except msgspec.ValidationError as error:
        cause = str(error).replace("$.", "").replace("Object missing required field", "it needs")
        raise fault_in(name, f"{cause}.") from None
    except ValueError as error:
        raise fault_in(name, str(error)) from None


def _compiled(rule: _Written) -> TeamRule:
    if not _ID.fullmatch(rule.id):
        raise ValueError("an id has up to 64 letters, digits and dashes, as in no-force-push.")
    if not rule.message.strip():
        raise ValueError("its message is empty. Say what to do instead.")
    if bool(rule.before) != bool(rule.require.strip()):
        raise ValueError("`before` and `require` go together. Give both.")
    on_paths = rule.never_change or rule.never_read
    if sum(map(bool, (rule.never_run, on_paths, rule.before, rule.sql.strip()))) != 1:
        raise ValueError(
            "give it exactly one of: never_run; never_change or never_read; before; sql."
        )
    if rule.sql and (rule.exceptions or rule.fires_on or rule.passes):
        raise ValueError("a query takes no `except` or examples. Try it with `ledger sql`.")
    if rule.except_by and not rule.never_read:
        raise ValueError("`except_by` names commands that may read, so it needs `never_read`.")
    if rule.except_own and not rule.never_run:
        raise ValueError("`except_own` lets an `rm` pass, so it needs `never_run`.")
    return TeamRule(
        id=PREFIX + rule.id.removeprefix(PREFIX),
        severity=rule.severity,
        message=" ".join(rule.message.split()),
        never_run=_each(parse_pattern, rule.never_run),
        never_change=_each(parse_glob, rule.never_change),
        never_read=_each(parse_glob, rule.never_read),
        before=_each(parse_pattern, rule.before),
        require=_requirement(rule.require.strip()),
        sql=rule.sql.strip() or None,
        except_commands=_each(parse_pattern, rule.except_by if on_paths else rule.exceptions),
        except_paths=_each(parse_glob, rule.exceptions) if on_paths else (),
        except_own=rule.except_own,
        fires_on=_listed(rule.fires_on),
        passes=_listed(rule.passes),
    )


def _requirement(text: str) -> str | Pattern:
    if not text or text in KINDS:
        return text
    if get_close_matches(text.lower(), KINDS, cutoff=0.88):
        raise ValueError(f"`{text}` is not a kind of check. They are {', '.join(KINDS)}.")
    return _each(parse_pattern, text)[0]


def _listed(texts: _Texts) -> tuple[str, ...]:
    return (texts,) if isinstance(texts, str) else tuple(texts)


def _each(parse: Callable[[str], _Parsed], texts: _Texts) -> tuple[_Parsed, ...]:
    parsed = []
    for text in _listed(texts):
        try:
            if len(text) > _LONGEST_PATTERN:
                raise ValueError(f"it has over {_LONGEST_PATTERN} characters")
            parsed.append(parse(text))
        except ValueError as error:
            raise ValueError(f"`{shorten(text)}` is no pattern: {error}.") from None
    return tuple(parsed)


def _checks(table: object) -> TeamChecks:
    try:
        written = msgspec.convert(table, dict[str, _Texts])
        if unknown := _unknown(written, KINDS):
            raise ValueError(unknown)
        found = {kind: _each(parse_pattern, written.get(kind, [])) for kind in KINDS}
    except msgspec.ValidationError:
        raise BadRulesError('[checks]: give commands, as in tests = ["bin/prove"].') from None
    except ValueError as error:
        raise BadRulesError(f"[checks]: {error}") from None
    if sum(map(len, found.values())) > _MOST_PATTERNS:
        raise BadRulesError(f"[checks]: it has over {_MOST_PATTERNS:,} patterns. Use wildcards.")
    return tuple((kind, pattern) for kind in KINDS for pattern in found[kind])


def _severities(table: object) -> dict[str, str]:
    if not isinstance(table, dict):
        raise BadRulesError("`severity` stands outside any rule. Put [[rule]] above it.")
    severities = {}
    for key, value in table.items():
        # Without quotes, TOML takes the dot in a rule's id for a table.
        inner = {f"{key}.{k}": v for k, v in value.items()} if type(value) is dict else {key: value}
        for rule_id, severity in inner.items():
            if severity not in (VIOLATION, WARNING):
                raise BadRulesError(f'[severity]: {shorten(rule_id)} can only become "violation".')
            severities[rule_id] = severity
    return severities
