"""Whether a runner's arguments pick a part of what it would check."""

import re

from loop_ledger.projections.session.shell.command import Words, names, operands

_SELECTS = names(
    "-k -t -g -run --grep --testNamePattern --testPathPattern --testPathPatterns --filter --lf "
    "--last-failed --deselect --onlyChanged --onlyFailures --changed --findRelatedTests --shard "
    "--test-name-pattern --spec --package --lib --bin --doc --select --sw"
)
_SELECTS_IN = {"pytest": names("-m --ignore"), "cargo": names("-p --test")}
_VALUED = names(
    "-n -p -c -o -W -m -j -r -s --config --project --reporter --tb --maxfail --cov --cov-report "
    "--timeout -timeout -count -tags -coverprofile -parallel --features --target --manifest-path "
    "--ext --format --output-format --max-warnings --maxWorkers --workers --rootdir --durations "
    "--junitxml --python-version --config-file --profile --color --env --pretty --test-threads "
    "--testTimeout --pool --dist --outDir --outdir --outfile --mode -D -A --exclude"
)
_EVERYTHING = re.compile(r"(\./)?(\.|\.\.\.|src|tests?|specs?|__tests__|lib|app|run|discover)?/?")
_FILE = re.compile(r"[^*]*\w\.[a-z]{1,4}")


def picks_part(tool: str, arguments: Words) -> bool:
    program = tool.partition(" ")[0]
    options = {word.partition("=")[0] for word in arguments}
    if options & (_SELECTS | _SELECTS_IN.get(program, frozenset())):
        return True
    valued = _VALUED - {"-s"} if program == "pytest" else _VALUED
    named = operands(tuple(word for word in arguments if word != "--"), valued)
    if program in ("mypy", "pyright", "ruff", "flake8", "pylint", "eslint"):
        return any(map(_FILE.fullmatch, named))  # A folder is usually the whole package.
    return not all(word.isdigit() or _EVERYTHING.fullmatch(word) for word in named)
