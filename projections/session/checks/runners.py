"""Recognises a check by a command's words: the usual runners, and scripts with telling names."""

import re
from functools import lru_cache
from typing import Final, Literal

import msgspec
from msgspec.structs import replace

from loop_ledger.projections.session.shell import Command, Pattern
from loop_ledger.projections.session.shell.command import Words, operands, program_of, word_set

Kind = Literal["tests", "lint", "types", "build"]
TeamChecks = tuple[tuple[Kind, Pattern], ...]  # The `[checks]` table of a rules file.

KINDS: Final[tuple[Kind, ...]] = ("tests", "lint", "types", "build")


class Runner(msgspec.Struct, frozen=True):
    """What a command's words tell of the check that it runs."""

    kind: Kind | None  # None for a script such as `npm run ci`, which may run any.
    tool: str  # `pytest`, `cargo test`; empty for a script or a target, which may run any tool.
    part: bool = False  # It picks some tests or files.
    implies: tuple[Kind, ...] = ()  # These hold too if it passes: `go test` compiles.
    may_run: tuple[Kind, ...] = ()  # What else a script of that name often runs.


_COMPILED: tuple[Kind, ...] = ("types", "build")
_GROUPS: tuple[tuple[Kind, tuple[Kind, ...], str], ...] = (
    (
        "tests",
        (),
        "pytest, py.test, unittest, nose2, jest, vitest, mocha, ava, tap, jasmine, karma start, "
        "playwright test, cypress run, bun test, deno test, ng test, react-scripts test, rspec, "
        "phpunit, pest, bats, ctest, manage.py test, django-admin test, hatch test, rails test",
    ),
    (
        "tests",
        _COMPILED,
        "go test, gotestsum, ginkgo, cargo test, cargo t, cargo nextest, cargo llvm-cov, "
        "dotnet test, swift test, mix test, flutter test, dart test, bazel test, sbt test",
    ),
    (
        "lint",
        (),
        "ruff, ruff check, flake8, pylint, pyflakes, pycodestyle, eslint, oxlint, stylelint, "
        "biome check, biome lint, biome ci, next lint, ng lint, deno lint, shellcheck, rubocop, "
        "ktlint, swiftlint, lint-imports, yamllint, actionlint, hadolint, markdownlint, "
        "markdownlint-cli2",
    ),
    ("lint", _COMPILED, "go vet, golangci-lint run, staticcheck, cargo clippy, flutter analyze"),
    ("types", (), "mypy, dmypy run, pyright, basedpyright, ty check, pyrefly check, flow check"),
    ("types", ("build",), "tsc, tsgo, vue-tsc, svelte-check, astro check, deno check, cargo check"),
    (
        "build",
        ("types",),
        "go build, go install, cargo build, cargo b, javac, next build, ng build, dotnet build, "
        "swift build, mix compile, bazel build, sbt compile, xcodebuild",
    ),
    (
        "build",
        (),
        "build, uv build, poetry build, hatch build, compileall, py_compile, vite build, webpack, "
        "rollup, esbuild, tsup, bun build, astro build, nuxt build, react-scripts build, ninja, "
        "docker build, mkdocs build, sphinx-build, gcc, g++, clang, clang++, rustc",
    ),
)
TOOLS = {
    tool: Runner(kind, tool, implies=implies)
    for kind, implies, tools in _GROUPS
    for tool in tools.split(", ")
}
FORMATTERS = word_set("black isort prettier rustfmt gofmt") | {"ruff format", "cargo fmt"}
_ONLY_ASKS = word_set(
    "--version -V --help -h --collect-only --co --listTests --list -list --fixtures --markers "
    "--init --showConfig --print-config --dry-run --show-settings --listFilesOnly"
)
_NO_RUN = word_set("list help version init rule clean config linter")
_PACKAGERS = word_set("npm pnpm yarn bun deno composer")
_TASKERS = word_set(
    "make gmake just task mise rake turbo nx lerna poe invoke tox nox mvn mvnw gradle gradlew"
)
JVM = word_set("mvn mvnw gradle gradlew")
_TASK_VALUES = word_set(
    "-C -f -j --filter -F --prefix --cwd --dir -w --workspace -pl -P -x --exclude-task --tests "
    "--directory --file -p"
)
_INTERPRETER = re.compile(r"python[\d.]*|node|tsx|ts-node|bun|ruby|php")
_TASK_KINDS: tuple[tuple[Kind, re.Pattern[str]], ...] = (
    ("types", re.compile(r"\b(type ?check\w*|check ?types?|types|tsc|mypy|pyright|check ts)\b")),
    ("lint", re.compile(r"\b(\w*lint(er|ing)?|ruff|flake8|clippy|vet|checkstyle|pmd|detekt)\b")),
    ("tests", re.compile(r"\b(tests?|pytest|jest|vitest|specs?|e2e|unit|cov|coverage|py ?\d+)\b")),
    ("build", re.compile(r"\b(build|compile|assemble|bundle)\b")),
)
_FORMAT_CHECK = re.compile(r"\b(format|fmt|prettier|spotless) check\b|\bcheck (format|fmt)\b")
_ANY_CHECK = re.compile(
    r"\b(checks?|ci|verify|validate|all|qa|quality|pre ?(commit|push|flight))\b"
)
_CHORE = re.compile(r"\b(clean|install|setup|gen\w*|seed|watch|dev|serve|up|down|create|report)\b")
_WHOLE_TASK = word_set(
    "run all ci test tests lint check cov coverage fix py sh js mjs ts bash race"
)
_SELECTS = word_set(
    "-k -t -g -run --grep --testNamePattern --testPathPattern --testPathPatterns --filter --lf "
    "--last-failed --deselect --onlyChanged --onlyFailures --changed --findRelatedTests --shard "
    "--test-name-pattern --spec --package --lib --bin --doc --select --sw"
)
_SELECTS_IN = {"pytest": word_set("-m --ignore"), "cargo": word_set("-p --test")}
_RUNNER_VALUES = word_set(
    "-n -p -c -o -W -m -j -r -s --config --project --reporter --tb --maxfail --cov --cov-report "
    "--timeout -timeout -count -tags -coverprofile -parallel --features --target --manifest-path "
    "--ext --format --output-format --max-warnings --maxWorkers --workers --rootdir --durations "
    "--junitxml --python-version --config-file --profile --color --env --pretty --test-threads "
    "--testTimeout --pool --dist --outDir --outdir --outfile --mode -D -A --exclude"
)
_EVERYTHING = re.compile(r"(\./)?(\.|\.\.\.|src|tests?|specs?|__tests__|lib|app|run|discover)?/?")
_FILE = re.compile(r"[^*]*\w\.[a-z]{1,4}")


def runners_of(command: Command, team: TeamChecks = ()) -> tuple[Runner, ...]:
    """Return a runner for each check in a command. A team's own patterns come before ours."""
    own = tuple(Runner(kind, "") for kind, pattern in team if pattern.matches(command))
    return own or _runners(command.words)


@lru_cache(maxsize=4096)
def _runners(words: Words) -> tuple[Runner, ...]:
    if not words or not _ONLY_ASKS.isdisjoint(words):
        return ()
    program = re.sub(r"(?<=.)@.*|\.(exe|cmd|bat)$", "", program_of(words))
    arguments = tuple(word for word in words[1:] if not word.startswith("+"))
    if runner := _tool(program, arguments):
        return runner
    if program in _PACKAGERS:
        return _package_script(program, arguments)
    if program in _TASKERS:
        return _tasks(program, arguments)
    if program in ("pre-commit", "prek", "lefthook") and "run" in arguments:
        return (Runner("lint", "", "--files" in arguments, may_run=KINDS),)
    if program == "cmake" and "--build" in arguments:
        return (Runner("build", "cmake", implies=("types",)),)
    if program in ("node", "tsx") and "--test" in arguments:
        return (Runner("tests", "node", _picks_part("node", arguments)),)
    if _INTERPRETER.fullmatch(program):
        script = operands(arguments)[:1]
        if not script or {"-c", "-e", "-p", "-"} & set(arguments[:1]):
            return ()
        rest = arguments[arguments.index(script[0]) + 1 :]
        return _tool(program_of((script[0],)), rest) or _script(script[0], rest)
    is_script = "/" in words[0] or program.endswith((".sh", ".py"))
    return _script(words[0], arguments) if is_script else ()


def _tool(program: str, arguments: Words) -> tuple[Runner, ...]:
    action = arguments[0] if arguments else ""
    name = f"{program} {action}"
    if name in FORMATTERS or program in FORMATTERS:
        if {"--check", "--check-only", "-c", "-l"}.isdisjoint(arguments):
            return ()
        return (Runner("lint", name if name in FORMATTERS else program, part=True),)
    if name in TOOLS:
        runner = TOOLS[name]
        arguments = arguments[1:]
    elif program in TOOLS and action not in _NO_RUN:
        runner = TOOLS[program]
    else:
        return ()
    if "--no-run" in arguments or (name == "go test" and "-c" in arguments):
        return (replace(TOOLS["cargo build"], tool=runner.tool),)
    return (replace(runner, part=_picks_part(runner.tool, arguments)),)


def _package_script(program: str, arguments: Words) -> tuple[Runner, ...]:
    named = operands(arguments, _TASK_VALUES)
    if named[:1] == ["workspace"]:
        named = named[2:]
    explicit = named[:1] in (["run"], ["run-script"], ["task"], ["exec"])
    if explicit:
        named = named[1:]
    if not named:
        return ()
    task = "test" if named[0] == "t" else named[0]
    rest = arguments[arguments.index(named[0]) + 1 :]
    if not explicit and (task == "ci" or (program == "npm" and task != "test")):
        return ()
    if task in _TASKERS:
        return _tasks(task, rest)
    if rest[:1] and rest[0] in _PACKAGERS:  # A script that sets the scene, as `with-env` does.
        return _runners(rest)
    if "." in task:
        return _script(task, rest)
    found = () if task == "build" else _tool(task, rest)
    one_package = any(re.match(r"--filter|--workspace(=|$)|workspace$|-F$", w) for w in arguments)
    return tuple(
        replace(runner, part=runner.part or one_package) for runner in found or _task(task, rest)
    )


def _tasks(program: str, arguments: Words) -> tuple[Runner, ...]:
    if program in ("make", "gmake") and "-n" in arguments:
        return ()
    named = [word for word in operands(arguments, _TASK_VALUES) if not re.search(r"=|^run$", word)]
    if program in JVM:
        return _jvm_tasks(program, named, arguments)
    if not named and program in ("tox", "nox"):
        return (Runner("tests", "", may_run=KINDS),)
    if program in ("make", "gmake") and named in ([], ["all"], ["clean", "all"]):
        return (Runner("build", "", may_run=KINDS),)
    if program in ("make", "gmake") and named == ["check"]:
        return (Runner("tests", "", may_run=KINDS),)
    selects = any(re.match(r"(TESTS?|ARGS|FILE|PKG|K|T)=|--filter", word) for word in arguments)
    found = [runner for task in named for runner in _task(task, ())]
    return tuple(replace(runner, part=runner.part or selects) for runner in found)


def _jvm_tasks(program: str, tasks: list[str], arguments: Words) -> tuple[Runner, ...]:
    text = " ".join(arguments)
    skips = re.search(r"-DskipTests(?!=false)|maven\.test\.skip|(-x|--exclude-task) test", text)
    part = bool(re.search(r"-D(it\.)?test=|--tests|-pl |(^| ):\w[\w-]*:", text))
    kinds: dict[Kind | None, None] = {}
    for task in tasks:
        if task.rpartition(":")[2] in ("package", "install", "verify", "build"):
            kinds |= {"build": None, "tests": None}
        elif task == "check":
            kinds["tests"] = None
        elif re.search(r"[cC]ompile|Classes", task):
            kinds["build"] = None
        else:
            kinds |= dict.fromkeys(runner.kind for runner in _task(task, ()))
    return tuple(
        Runner(kind, program.removesuffix("w"), part, _COMPILED)
        for kind in kinds
        if kind and not (kind == "tests" and skips)
    )


def _script(path: str, arguments: Words) -> tuple[Runner, ...]:
    name = program_of((path,))
    found = _task(name, arguments) or _task(" ".join(arguments[:1]), ())
    if not found and re.search(r"(^|/)tests?/", path):
        return (Runner(None, "", may_run=("tests",)),)
    # `build_index.py` builds no program, and `test_server.py` may be no test.
    sure = all(word in _WHOLE_TASK or word in KINDS for word in re.split(r"[\W_]+", name))
    if sure or re.match(r"test_\w+\.py$|.*[._]test\.\w+$", name):
        return found
    return tuple(Runner(None, "", may_run=(r.kind,) if r.kind else r.may_run) for r in found)


def _task(name: str, arguments: Words) -> tuple[Runner, ...]:
    """Guess what a script or a target runs from the words of its name."""
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).lower().strip()
    if _CHORE.search(words) and not re.fullmatch(r"(clean )?(build|test)( dev| clean)?", words):
        return ()
    if _FORMAT_CHECK.search(words):
        return (Runner("lint", "prettier", True),)
    for kind, pattern in _TASK_KINDS:
        if pattern.search(words):
            kind = "build" if words.startswith("build") else kind
            other_words = set(pattern.sub("", words).split()) - _WHOLE_TASK
            part = bool(other_words or re.search("e2e|unit", words)) or _picks_part("", arguments)
            others: tuple[Kind, ...] = ("types",) if kind == "build" else ()
            return (Runner(kind, "", part, may_run=others),)
    return (Runner(None, "", may_run=KINDS),) if _ANY_CHECK.search(words) else ()


def _picks_part(tool: str, arguments: Words) -> bool:
    """Tell whether a runner's arguments pick only a part of what it would check."""
    program = tool.partition(" ")[0]
    options = {word.partition("=")[0] for word in arguments}
    if options & (_SELECTS | _SELECTS_IN.get(program, frozenset())):
        return True
    valued = _RUNNER_VALUES - {"-s"} if program == "pytest" else _RUNNER_VALUES
    named = operands(tuple(word for word in arguments if word != "--"), valued)
    if program in ("mypy", "pyright", "ruff", "flake8", "pylint", "eslint"):
        return any(map(_FILE.fullmatch, named))  # A folder is usually the whole package.
    return not all(word.isdigit() or _EVERYTHING.fullmatch(word) for word in named)
