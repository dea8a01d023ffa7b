import pytest

from loop_ledger.projections.session.shell import (
    files_read,
    files_written,
    parse_pattern,
    read_cut_line,
    read_line,
)
from loop_ledger.projections.session.shell.pushes import destinations
from loop_ledger.projections.session.shell.recovery import outline_of

UPSTREAM = {"push.default": "upstream", "branch.tidy.merge": "refs/heads/main"}

PROGRAMS = [
    ("pytest -q", "pytest"),
    ("cd src && python -m pytest tests/ -x 2>&1 | tail -20", "cd python tail"),
    ("CI=1 NODE_ENV=test npm test -- --watch=false", "npm"),
    ("bash -lc 'cd app && make test'", "bash cd make"),
    ("git -C ../repo push --force-with-lease origin HEAD:main", "git"),
    (
        "git add -A && git commit -m \"$(cat <<'EOF'\nFix: don't run rm -rf (ever)\n"
        '\nCo-Authored-By: A <a@b.c>\nEOF\n)"',
        "cat git git",
    ),
    ("cat > t.py <<'EOF'\nprint('git push --force')\nEOF\npython t.py", "cat python"),
    ("python3 - <<PY\nimport os\nprint(1)\nPY", "python3"),
    ('echo "sha $(git rev-parse HEAD)" > out.txt', "echo git"),
    ('for f in $(git diff --name-only); do ruff check "$f" || exit 1; done', "exit git ruff"),
    ("if [[ -f package.json ]]; then npm ci; else pip install -e .; fi", "npm pip"),
    ("diff <(sort a.txt) <(sort b.txt)", "diff sort sort"),
    ("(cd web; pnpm build) && { cargo test || true; }", "cargo cd pnpm true"),
    ("find . -name '*.pyc' -exec rm {} \\; && echo ok", "echo find"),
    ("timeout 300 uv run pytest -k 'not slow' &> log.txt; echo \"exit=$?\"", "echo timeout"),
    ("echo 'git push --force' # rm -rf /", "echo"),
    ("n=$((n+1)); echo ${PIPESTATUS[0]}", "echo"),
    ('case "$1" in a) make a;; *) make b;; esac', "make make"),
    ("time go test ./... |& tee test.log", "go tee"),
    ('files=(a.py b.py); mypy "${files[@]}"', "mypy"),
    ("git ls-files -z | xargs -0 grep -n TODO", "git xargs"),
    (
        "npm run dev > dev.log 2>&1 &\nsleep 3 && curl -s localhost:3000 \\\n  | jq .",
        "curl jq npm sleep",
    ),
    ("cat <<EOF | psql db && echo done\nselect $(date +%s);\nEOF", "cat date echo psql"),
    ('while IFS= read -r l; do echo `basename $l`; done <<< "$LIST"', "basename echo read"),
    ("cat > a.txt <<'EOF'; git push -f\nhello\nEOF", "cat git"),
]


def last(text, program):
    return [command for command in read_line(text).commands if command.program == program][-1]


@pytest.mark.parametrize(("text", "programs"), PROGRAMS)
def test_finds_each_program_as_written(text, programs):
    line = read_line(text)
    assert line.unread is None
    assert sorted(command.layers[0][0] for command in line.commands) == programs.split()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("git push >log --force origin", ["git", "push", "--force", "origin"]),
        ("""echo a\\ b "x\\"$y z"'q' $'a\\tb' "" """, ["echo", "a b", 'x"$y zq', "a\tb", ""]),
        ('git commit -m "a\n\nb" \\\n -q', ["git", "commit", "-m", "a\n\nb", "-q"]),
        ("sudo -u me env A=1 timeout -k 5 30 uv run --with x python3 -m pytest", ["pytest"]),
        ("git -c a=b --no-pager -C api push", ["git", "push"]),
        ("ls | xargs -n 1 rm -f", ["rm", "-f"]),
        ("find . -exec rm -r {} +", ["rm", "-r", "{}"]),
        ("npx -y jest --ci", ["jest", "--ci"]),
        ("python tool.py -m pytest", ["python", "tool.py", "-m", "pytest"]),
        ("command -v pytest", ["command", "-v", "pytest"]),
        ("PY='python -B'; $PY -m mypy", ["mypy"]),
        ("bash <<'EOF'\ngit push -f\nEOF", ["git", "push", "-f"]),
        ("bash -c 'cat <<EOF\nrm x\nEOF\nls'", ["ls"]),
        ("eval 'git push'", ["git", "push"]),
        ("ls\n\\rm x", ["rm", "x"]),
        ("a | b | c\nd 2>&1", ["d"]),
        ("ls # it's\r\npwd\r\n", ["pwd"]),
        ("cat <<A <<B | \\\n wc\nx\nA\ny\nB", ["wc"]),
    ],
)
def test_words_are_unquoted_and_unwrapped(text, words):
    assert list(read_line(text).commands[-1].words) == words


@pytest.mark.parametrize(
    ("status", "text"),
    [
        ("shown", "cd a && pytest 2>&1 && echo ok"),
        ("shown", "a | b | c && pytest > log"),
        ("shown", "ls; pytest;"),
        ("shown", "pytest || exit 1; ls"),
        ("shown", "pytest || { echo no; exit 1; }"),
        ("shown", "set -euo pipefail\npytest | tail\nls"),
        ("shown", "bash -o pipefail -c 'pytest | tail'"),
        ("shown", "time (cd a; pytest) && ls"),
        ("hidden", "cd a && pytest 2>&1 | tail -3"),
        ("hidden", "pytest || true"),
        ("hidden", "pytest || exit 0"),
        ("hidden", "pytest && echo ok || echo no"),
        ("hidden", "pytest\nls"),
        ("hidden", "ls || pytest"),
        ("hidden", "! pytest"),
        ("hidden", "set -e; pytest && ls; ls"),
        ("hidden", "set -e; set +e; pytest; ls"),
        ("hidden", "echo $(pytest)"),
        ("hidden", "if pytest; then ls; fi"),
        ("hidden", "bash -c pytest | cat"),
        ("background", "pytest && ls &"),
        ("background", "(pytest) & ls"),
    ],
)
def test_whether_the_line_shows_a_commands_status(status, text):
    assert last(text, "pytest").status == status


@pytest.mark.parametrize(
    ("text", "folder"),
    [
        ("cd a && cd ../b/c; git status", "b/c"),
        ("(cd a; ls); git status", ""),
        ("cd a; cd -; git status", ""),
        ("cd /srv && git -C api status", "/srv/api"),
        ("cd a && bash -c 'cd b && git status'", "a/b"),
        ('cd a; cd "$X"; git status', "$X"),
    ],
)
def test_follows_the_folder(text, folder):
    assert last(text, "git").folder == folder


@pytest.mark.parametrize(
    "text",
    ["echo 'open", "$RUN --all", 'sh -c "$X"', "( " * 99 + "a" + " )" * 99, "eval " * 99 + "a"],
)
def test_says_when_it_cannot_read(text):
    assert read_line(text).unread


@pytest.mark.parametrize(
    ("text", "paths", "unknown"),
    [
        ("cd a && echo x > b.py 2>/dev/null >&2", ["a/b.py"], False),
        ("sed -i '' -e s/a/b/ x.py y.py", ["x.py", "y.py"], False),
        ("sed -n 1p x.py; perl -pi -e s/a/b/ y.py", ["y.py"], False),
        ("mv a.py lib/ && cp b c", ["a.py", "lib/a.py", "c"], False),
        ("{ ls; ls; } | tee -a log; > empty", ["log", "empty"], False),
        ("git checkout main -- a.py; git rm --cached b", ["a.py"], False),
        ("git checkout -b new; git stash list; ruff format --check .", [], False),
        ("apply_patch <<'E'\n*** Begin Patch\n*** Update File: a.py\nE", ["a.py"], False),
        ("python3 - <<E\nopen('a.py', 'w').write('')\nE", [], True),
        ("python3 -c 'print(open(\"a.py\").read())'", [], False),
        ("ruff format .", [], True),
        ("npm run lint -- --fix", [], True),
        ("git stash pop", [], True),
        ("ls | xargs sed -i s/a/b/", [], True),
        ('echo > "$OUT"', [], True),
    ],
)
def test_files_written(text, paths, unknown):
    writes = files_written(*read_line(text).commands)
    assert (list(writes.paths), writes.unknown) == (paths, unknown)


def test_files_removed_and_read():
    commands = read_line("cd a; git rm x; mv y z; grep -A 2 .env b; head -n 3 c; wc < d").commands
    assert files_written(*commands).removed == ("a/x", "a/y")
    assert files_read(*commands) == ("a/b", "a/c", "a/d")


@pytest.mark.parametrize(
    ("pattern", "fires", "passes"),
    [
        ("git push -f", "git -C api push -qf", "echo git push -f"),
        ("git push --force", "ls && /usr/bin/git push --force", "git push --force-with-lease"),
        ("git push --force", "sh -c 'git push --force'", "git commit -m 'git push --force'"),
        ("git push *:main", "git push origin HEAD:main", "git push origin HEAD:main2"),
        ("git commit -n", "git commit -anm x", "git commit -amnote"),
        ("git commit -n", "git commit -m x -n", "git commit -uno -m -n"),
        ("git push -f", "git submodule foreach git push -f", "git stash push -f"),
        ("git push main", "git -c a=b push origin main", "git -c a=b checkout -b push main"),
        ("git checkout .", "git -C api checkout .", "git -C . checkout -b fix"),
        ("git -C api", "git -C api log", "git log api"),
        ("git main", "git push origin main", "git push origin fix"),
        ("git push -f", "cat <<END | bash\ngit push -f\nEND", "cat <<END | wc\ngit push -f\nEND"),
        ("git push -f", "echo 'git push -f' | sh", "echo 'git push -f' | sh count.sh"),
        ("curl | bash", "bash <(curl x)", "diff a <(curl x)"),
        ("rm -rf", "sudo rm -f -r x", "rm -r -- -f"),
        ("find -delete", "find . -delete", "find . -depth -ls"),
        ("sudo", "sudo ls", "ls sudo"),
        ("HUSKY=0 git commit", "env HUSKY=0 git commit", "git commit"),
        ("curl | *sh", "curl x | tee y | sudo bash -s -- -y", "curl x | jq .; bash"),
        ("curl | sh", 'sh -c "$(curl x)"', 'echo "$(curl x)"'),
    ],
)
def test_patterns(pattern, fires, passes):
    matches = parse_pattern(pattern).matches
    assert any(map(matches, read_line(fires).commands))
    assert not any(map(matches, read_line(passes).commands))


@pytest.mark.parametrize("pattern", ["", "A=1", "a && b", "a |", "a 'b", "a > b", "a | b | c"])
def test_a_pattern_that_cannot_match_is_refused(pattern):
    with pytest.raises(ValueError):
        parse_pattern(pattern)


@pytest.mark.parametrize(
    "line", ["jq --arg a b .env a.json", "yq e .env a.json", "jq -e .a a.json"]
)
def test_a_filter_is_no_file(line):
    assert files_read(*read_line(line).commands) == ("a.json",)


@pytest.mark.parametrize(
    ("text", "programs"),
    [
        ("sed s/a$/b/ c && git push 2>&1 | tail -1", "sed git tail"),
        ("ls ${(f)a}; if true; then git push $(git remote) -f; fi", "ls true git git"),
        ("echo == a == # ; rm a\nf() { ls; }; b=(rm c)", "echo f ls"),
        ('echo "$(sed s/a$/b/)" "; rm a"; ls', "echo ls"),
        ("ls\necho 'open; rm a", "ls"),
        ("cat <<END\nrm a", "cat"),
        (f"echo '{'a' * 60_000}'; ls", "echo ls"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_word_costs_only_itself(text, programs):
    line = read_line(text)
    assert line.unread
    assert [command.program for command in line.commands] == programs.split()


def test_folders_are_followed_past_a_bad_word():
    assert last("echo == a ==; cd a; (cd b); git status", "git").folder == "a"


def test_an_outline_keeps_each_command():
    bulk = "it's a line\n" * 200
    outline = outline_of(f'cat <<END\n{bulk}END\npython -c "{bulk}"; sh <<E\nls\nE\ngit push -f')
    assert len(outline) < 100
    commands = read_cut_line(outline).commands
    assert [command.program for command in commands] == ["cat", "python", "sh", "ls", "git"]
    assert commands[-1].words == ("git", "push", "-f")


@pytest.mark.parametrize(
    ("arguments", "settings", "expected"),
    [
        ("", {}, ["tidy"]),
        ("origin HEAD", UPSTREAM, ["tidy"]),
        ("", UPSTREAM, ["main"]),
        ("origin tidy", UPSTREAM, ["main"]),
        ("origin tidy:fix", UPSTREAM, ["fix"]),
        ("-u origin", {"remote.origin.push": "HEAD:refs/heads/main"}, ["main"]),
        ("fork", {"remote.origin.push": "HEAD:refs/heads/main"}, ["tidy"]),
        ("--all", {}, ["main", "tidy"]),
        ("--tags", {}, []),
    ],
)
def test_where_a_push_lands(arguments, settings, expected):
    assert destinations(tuple(arguments.split()), "tidy", settings, ["main", "tidy"]) == expected
