"""Defines a team's rules, and parses a rules file. Whatever could fail in silence is refused."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, Final, Literal, TypeVar

import msgspec

from ledger.errors import InputError
from ledger.text import one_line, shorten
from loop_ledger.projections.model.problems import REMARK, SEVERITIES
from loop_ledger.projections.session.checks import KINDS, TeamChecks
from loop_ledger.projections.session.declared import DeclaredCheck
from loop_ledger.projections.session.shell import Pattern, parse_pattern
from loop_ledger.projections.team.globs import Glob, parse_glob
from loop_ledger.projections.upgrades import upgrade_protected_paths

PREFIX: Final = "team."
TABLES: Final = ("rule", "severity", "check", "checks", "ledgers")  # The last is the team's.

# With linear matching, these bound what a call can cost.
MAX_BYTES: Final = 256 << 10
_MOST_PATTERNS = 2_000
_LONGEST_PATTERN = 300
_LONGEST_RUN = 2_000

_ID = re.compile(r"[a-z0-9][a-z0-9_.-]{0,63}", re.I)
_Texts = str | list[str]
_Parsed = TypeVar("_Parsed")


class TeamRule(msgspec.Struct, frozen=True, kw_only=True):
    id: str  # With its prefix.
    severity: str
    message: str
    never_run: tuple[Pattern, ...] = ()
    never_change: tuple[Glob, ...] = ()
    never_read: tuple[Glob, ...] = ()
    before: tuple[Pattern, ...] = ()
    require: str | Pattern = ""  # A kind of check, or a command.
    sql: str | None = None
    except_commands: tuple[Pattern, ...] = ()
    except_paths: tuple[Glob, ...] = ()
    except_own: bool = False
    except_stashed: bool = False
    fires_on: tuple[str, ...] = ()
    passes: tuple[str, ...] = ()


class Rules(msgspec.Struct, frozen=True, eq=False):
    """All that a rules file says."""

    text: str = ""
    rules: tuple[TeamRule, ...] = ()
    severities: dict[str, str] = {}  # Of built-in rules. Only a raise has any effect.
    checks: TeamChecks = ()  # The table `[checks]`: further runners.
    declared: tuple[DeclaredCheck, ...] = ()  # Each `[[check]]`.

    def judges_like(self, other: "Rules") -> bool:
        """Tell whether two files raise the same problems, whatever their layout and comments."""
        return (
            set(self.rules) == set(other.rules)
            and self.severities == other.severities
            and set(self.checks) == set(other.checks)
        )

    def is_same_as(self, other: "Rules") -> bool:
        return self.judges_like(other) and set(self.declared) == set(other.declared)

    @property
    def severity_of(self) -> dict[str, str]:
        """The severity of each rule by its id: the team's own, then the built-in ones it raises."""
        raised = {id: to for id, to in self.severities.items() if to != REMARK}
        return {rule.id: rule.severity for rule in self.rules} | raised


class BadRulesError(InputError):
    code = "bad-rules"


class _RuleTable(msgspec.Struct):
    """A `[[rule]]` as it is written."""

    id: str
    severity: Literal["violation", "warning", "remark"]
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
    except_stashed: bool = False
    fires_on: _Texts = []
    passes: _Texts = []


class _CheckTable(msgspec.Struct):
    """A `[[check]]` as it is written."""

    name: str
    kind: str
    run: str
    dir: str = ""
    paths: _Texts | None = None


def fault_in(rule_id: str, cause: str) -> BadRulesError:
    return BadRulesError(f"rule {rule_id.removeprefix(PREFIX)}: {cause}")


@lru_cache(maxsize=32)
def parse_rules(text: str) -> Rules:
    """Parse a rules file, without running its examples or its SQL. Raises BadRulesError."""
    if len(text) > MAX_BYTES:
        raise BadRulesError("it is over 256 KiB, too large for a rules file.")
    try:
        document = msgspec.toml.decode(text)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise BadRulesError(f"it is not valid TOML: {shorten(str(error), 200)}.") from None
    if unknown := _unknown_key(document, TABLES):
        raise BadRulesError(unknown)
    rules: dict[str, TeamRule] = {}
    checks = _parse_checks(document.get("checks", {}))
    declared = _parse_declared(_tables(document, "check"))
    patterns = len(checks) + sum(len(check.paths) for check in declared)
    for number, table in enumerate(_tables(document, "rule"), 1):
        rule = _parse_rule(number, table)
        if rules.setdefault(rule.id, rule) is not rule:
            raise fault_in(rule.id, "two rules have this id. Rename one.")
        patterns += sum(map(len, (rule.never_run, rule.never_change, rule.never_read, rule.before)))
        patterns += len(rule.except_commands) + len(rule.except_paths)
        if patterns > _MOST_PATTERNS:
            cause = f"with it the file has over {_MOST_PATTERNS:,} patterns. Use wildcards."
            raise fault_in(rule.id, cause)
    severities = _parse_severities(document.get("severity", {}))
    return Rules(text, tuple(rules.values()), severities, checks, declared)


def _tables(document: dict[str, Any], key: str) -> list[dict[str, Any]]:
    tables = document.get(key, [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise BadRulesError(f"start each {key} with [[{key}]], in double brackets.")
    return tables


def did_you_mean(word: str, known: Iterable[str]) -> str | None:
    close = get_close_matches(word, list(known), n=1)
    return f"Did you mean `{close[0]}`?" if close else None


def _unknown_key(table: dict[str, Any], known: Collection[str]) -> str | None:
    for key in table:
        if key not in known:
            hint = did_you_mean(key, known) or f"The keys are {', '.join(known)}."
            return f"`{shorten(key)}` is not a known key. {hint}"
    return None


def _parse_rule(number: int, table: dict[str, Any]) -> TeamRule:
    name = table.get("id")
    name = shorten(name) if name and isinstance(name, str) else f"number {number}"
    try:
        if unknown := _unknown_key(table, _RuleTable.__struct_encode_fields__):
            raise ValueError(unknown)
        if table.get("severity") not in SEVERITIES:
            raise ValueError('give it severity = "violation", "warning" or "remark".')
        return _checked_rule(msgspec.convert(table, _RuleTable))
    except msgspec.ValidationError as error:
        raise fault_in(name, _in_plain_words(error)) from None
    except ValueError as error:
        raise fault_in(name, str(error)) from None


def _in_plain_words(error: msgspec.ValidationError) -> str:
    return str(error).replace("$.", "").replace("Object missing required field", "it needs") + "."


def _checked_rule(rule: _RuleTable) -> TeamRule:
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
    if (rule.except_own or rule.except_stashed) and not rule.never_run:
        raise ValueError(
            "`except_own` or `except_stashed` lets a command pass, so it needs `never_run`."
        )
    return TeamRule(
        id=PREFIX + rule.id.removeprefix(PREFIX),
        severity=rule.severity,
        message=one_line(rule.message),
        never_run=_parse_each(parse_pattern, rule.never_run),
        never_change=_parse_each(parse_glob, upgrade_protected_paths(_listed(rule.never_change))),
        never_read=_parse_each(parse_glob, rule.never_read),
        before=_parse_each(parse_pattern, rule.before),
        require=_parse_requirement(rule.require.strip()),
        sql=rule.sql.strip() or None,
        except_commands=_parse_each(parse_pattern, rule.except_by if on_paths else rule.exceptions),
        except_paths=_parse_each(parse_glob, rule.exceptions) if on_paths else (),
        except_own=rule.except_own,
        except_stashed=rule.except_stashed,
        fires_on=_listed(rule.fires_on),
        passes=_listed(rule.passes),
    )


def _parse_requirement(text: str) -> str | Pattern:
    if not text or text in KINDS:
        return text
    if get_close_matches(text.lower(), KINDS, cutoff=0.88):
        raise ValueError(f"`{text}` is not a kind of check. They are {', '.join(KINDS)}.")
    return _parse_each(parse_pattern, text)[0]


def _listed(texts: _Texts) -> tuple[str, ...]:
    return (texts,) if isinstance(texts, str) else tuple(texts)


def _parse_each(parse: Callable[[str], _Parsed], texts: _Texts) -> tuple[_Parsed, ...]:
    parsed = []
    for text in _listed(texts):
        try:
            if len(text) > _LONGEST_PATTERN:
                raise ValueError(f"it has over {_LONGEST_PATTERN} characters")
            parsed.append(parse(text))
        except ValueError as error:
            raise ValueError(f"`{shorten(text)}` is no pattern: {error}.") from None
    return tuple(parsed)


def _parse_declared(tables: list[dict[str, Any]]) -> tuple[DeclaredCheck, ...]:
    declared: dict[str, DeclaredCheck] = {}
    patterns = 0
    for number, table in enumerate(tables, 1):
        name = table.get("name")
        name = shorten(name) if name and isinstance(name, str) else f"number {number}"
        try:
            if unknown := _unknown_key(table, _CheckTable.__struct_fields__):
                raise ValueError(unknown)
            check = _checked_declaration(msgspec.convert(table, _CheckTable))
            if declared.setdefault(check.name, check) is not check:
                raise ValueError("two checks have this name. Rename one.")
            patterns += 1 + len(check.paths)
            if patterns > _MOST_PATTERNS:
                raise ValueError(f"with it there are over {_MOST_PATTERNS:,} paths. Use wildcards.")
        except msgspec.ValidationError as error:
            raise BadRulesError(f"check {name}: {_in_plain_words(error)}") from None
        except ValueError as error:
            raise BadRulesError(f"check {name}: {error}") from None
    return tuple(declared.values())


def _checked_declaration(check: _CheckTable) -> DeclaredCheck:
    if not _ID.fullmatch(check.name):
        raise ValueError("a name has up to 64 letters, digits and dashes, as in api-tests.")
    kind = next((kind for kind in KINDS if kind == check.kind), None)
    if kind is None:
        raise ValueError(f"`{shorten(check.kind)}` is not a kind. They are {', '.join(KINDS)}.")
    if check.name in KINDS and check.name != kind:
        raise ValueError(f"its name is that of another kind than its own, {kind}. Rename it.")
    run = check.run.strip()
    if not run or "\0" in run:
        raise ValueError('give it a command, as in run = "pytest --junitxml={report}".')
    if len(run) > _LONGEST_RUN:
        raise ValueError(f"`run` has over {_LONGEST_RUN:,} characters. Put it in a script.")
    folder = posixpath.normpath(check.dir)
    if folder.partition("/")[0] in ("", "..", "~") or not set(folder).isdisjoint("\\\0"):
        raise ValueError('`dir` is a folder from the top of the repository, as in "packages/api".')
    if check.paths == []:
        raise ValueError("`paths` is empty, so no change would call for it. Leave `paths` out.")
    paths = () if check.paths is None else tuple(sorted(_listed(check.paths)))
    patterns = _parse_each(parse_glob, list(paths))
    return DeclaredCheck(check.name, kind, run, "" if folder == "." else folder, paths, patterns)


def _parse_checks(table: object) -> TeamChecks:
    if isinstance(table, list):
        raise BadRulesError("start each check with [[check]], and not [[checks]].")
    try:
        written = msgspec.convert(table, dict[str, _Texts])
        if unknown := _unknown_key(written, KINDS):
            raise ValueError(unknown)
        found = {kind: _parse_each(parse_pattern, written.get(kind, [])) for kind in KINDS}
    except msgspec.ValidationError:
        raise BadRulesError('[checks]: give commands, as in tests = ["bin/prove"].') from None
    except ValueError as error:
        raise BadRulesError(f"[checks]: {error}") from None
    if sum(map(len, found.values())) > _MOST_PATTERNS:
        raise BadRulesError(f"[checks]: it has over {_MOST_PATTERNS:,} patterns. Use wildcards.")
    return tuple((kind, pattern) for kind in KINDS for pattern in found[kind])


def _parse_severities(table: object) -> dict[str, str]:
    if not isinstance(table, dict):
        raise BadRulesError("`severity` stands outside any rule. Put [[rule]] above it.")
    severities = {}
    for key, value in table.items():
        # Without quotes, TOML takes the dot in a rule's id for a table.
        inner = {f"{key}.{k}": v for k, v in value.items()} if type(value) is dict else {key: value}
        for rule_id, severity in inner.items():
            if severity not in SEVERITIES:
                choice = 'can only become "violation" or "warning"'
                raise BadRulesError(f"[severity]: {shorten(rule_id)} {choice}.")
            severities[rule_id] = severity
    return severities
