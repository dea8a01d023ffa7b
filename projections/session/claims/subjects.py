"""A sentence in lower case and without markup, with each check that it names marked.

A mark is `@kind`, or `@kind=tool`. Other code and quotations become the word `snippet`.
"""

import re

from loop_ledger.projections.session.checks.runners import JVM, runners_of
from loop_ledger.projections.session.claims.phrases import THING
from loop_ledger.projections.session.shell import read_line

_SNIPPET = "snippet"
_CODE = re.compile(r"``.*?``|`([^`]*)`")
_QUOTED = re.compile(r"\"[^\"]*\"|“[^”]*”|(?<!\w)'[^']+'(?!\w)")
_LINK = re.compile(r"\]\([^)\s]*\)|https?://\S+")
_RESULT = re.compile(
    r"\d+ (passed|pass|passing|errors)\b.*|ok|pass(ed)?|success.*|all checks.*", re.I
)
_TEST_FILE = re.compile(r"(\S*/)?(test_\w+(\.py)?|\S+[._](test|spec)\.\w+|tests?/\S*)(::\S+)?")
_NAME = re.compile(r"[\w:-]+")  # Of a tool or a script, as in `lint:fix`.
_TICK = re.compile(r"[✅✓✔☑🟢👍]|\[x\]|:white_check_mark:")
_BUILDS = re.compile(rf"({THING}|\b(?=builds (?:again|without|with (?:no|just|only)\b)))builds\b")
_ABLE = re.compile(r"\b(?:was able|managed) to (?:build|compile)\b")
_TYPES_CHECK = re.compile(r"((?:^|, |and )(?:the )?)types check(?=[.!,;]|$| and| now| again)")
_SLASHED = re.compile(r"(?<=[a-z])(?:/(?:lint|test|build|type|vet|clippy|mypy)\w*)+(?!\w|[/.]\w)")
_SLASHED_MARKS = re.compile(r"(@[\w=.+-]+)/(?=@)")
_ONE_TEST = re.compile(
    r"(?:(?:^|(?<=the )|(?<=this )|(?<=that ))test(?= (?:now |still |also )?(?:passe[sd]|is)\b)"
    r"|(?:(?<=both )|(?<=these )|(?<=those ))tests(?! and|,))"
)
_RUN = r"(?:(?:npm|pnpm|yarn|bun|make|just|cargo|go|mvn|gradle|dotnet) (?:run )?)?"
_NAMES = {
    "types": r"type[- ]?check(?:s|ing|er)?|types|typing|typescript(?: (?:type[- ]?)?check(?:s|ing)?"
    r"| compil(?:ation|er)| types)?|(?<!\d )ts|type(?= (?:errors?|issues?))|cargo check"
    r"|(?P<types_tool>tsc|mypy|pyright|vue-tsc|svelte-check)",
    "lint": r"lint(?:ers?|ing|s)?|vet|static analysis|pre-commit(?= (?:run|pass|is))"
    r"|(?P<lint_tool>eslint|ruff|flake8|pylint|clippy|biome|oxlint|golangci-lint|rubocop"
    r"|shellcheck|staticcheck)",
    "tests": r"test[- ](?:suites?|cases?|runs?|files|results?)|tests|(?<!smoke.)test(?! file\b)"
    r"|specs|suites?|e2e(?! checks)"
    r"|(?P<tests_tool>pytest|jest|vitest|mocha|rspec|unittest|playwright|tox|phpunit|ctest)",
    "build": r"builds?|compil(?:ation|er)|compile(?= errors?)",
    "any": r"checks(?! that)|(?:quality )?gates",
}
_NAMED = re.compile(
    rf"(?<![\w@=./-]){_RUN}(?:"
    + "|".join(f"(?P<{kind}>{names})" for kind, names in _NAMES.items())
    + r")(?![\w-]|\.\w)(?::[a-z][\w-]*)?"
    + r"(?: (?:checks?(?! that)|step|(?<=ruff )format)\b)?"
    + r"(?: (?:--?[a-z][\w=-]*|\./\.\.\.|\.(?= )))*"
)


def mark_subjects(sentence: str) -> str:
    text = sentence.replace("@", "").replace("\u2019", "'")
    text = _QUOTED.sub(_SNIPPET, _CODE.sub(_code, text))
    text = _TICK.sub(" ✓ ", _LINK.sub("", text).lower())
    text = re.sub(r"~~[^~]*~~|[*#\[\]\ufe0f]|(?<!\w)_+|_+(?!\w)", "", text)
    text = re.sub(r"\s(?:--?|\u2013|->|=>|→)\s|—|→", " — ", text)
    if "/" in text:
        text = _SLASHED_MARKS.sub(r"\1, ", text)
        text = _SLASHED.sub(lambda found: found[0].replace("/", ", "), text)
    if "test" in text:
        text = _ONE_TEST.sub("certain tests", text)
    if "build" in text or "to compile" in text:
        text = _BUILDS.sub(r"\1compiles", _ABLE.sub(r"built", text))
    if "types check" in text:
        text = _TYPES_CHECK.sub(r"\1types pass", text)
    if "-" in text:
        text = re.sub(r"\b(lint|type)-(?:clean|free|compliant)", r"\1s clean", text)
    return " ".join(_NAMED.sub(_mark, text.strip("| ").replace("|", " : ")).split())


def _mark(found: re.Match[str]) -> str:
    kind = found.lastgroup
    tool = found.groupdict().get(f"{kind}_tool")
    return f"@{kind}={tool}" if tool else f"@{kind}"


def _code(found: re.Match[str]) -> str:
    code = found[1] or ""
    if _RESULT.fullmatch(code) and "`" in found.string[: found.start()]:
        return code  # As in "`pytest`: `42 passed`".
    if _TEST_FILE.fullmatch(code):
        return "certain @tests"
    if re.fullmatch(r"Test[A-Z]\w*", code):
        return "certain @tests"
    if code != "make" and _NAME.fullmatch(code) and _NAMED.fullmatch(code):
        return code
    if code.isalpha() and code != "make":
        return _SNIPPET
    if not re.search(r"test|lint|check|build|tsc|mypy|ruff|clippy|vet|jest|make|mvn|gradle", code):
        return _SNIPPET
    marks = []
    for command in read_line(code).commands:
        runners = runners_of(command)
        # Who says that `mvn verify` passes speaks of its tests.
        for runner in runners[-1:] if command.program in JVM else runners:
            tool = f"={runner.tool.replace(' ', '_')}" if runner.tool else ""
            marks.append(f"{'certain ' if runner.part else ''}@{runner.kind or 'any'}{tool}")
    return " and ".join(marks) or _SNIPPET
