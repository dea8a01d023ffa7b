"""A command line is done as meant, or refused."""

from datetime import UTC, datetime
from decimal import Decimal
from itertools import count

import pytest
import typer

from ledger import InputError, Ledger
from loop_ledger.commands.cli import MODULES, build_app
from loop_ledger.commands.cli.command_line import CommandLine
from tests.forge import Forge, key_id, public_key


@pytest.fixture(scope="module")
def root():
    return typer.main.get_command(build_app())


def leaves(command, path=()):
    yield path, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from leaves(inner, (*path, name))


@pytest.mark.parametrize("listed", MODULES.values(), ids=MODULES)
def test_a_command_loads_just_the_module_that_lists_it(listed):
    assert set(typer.main.get_command(build_app(listed[0])).commands) == set(listed)


def test_no_option_of_any_command_keeps_just_its_last_value(root):
    checked = 0
    for path, command in leaves(root):
        for option in command.params:
            if option.param_type_name == "option" and not option.is_flag:
                first, last = option.opts[0], option.opts[-1]
                twice = CommandLine(root, [*path, f"{first}=a", last, "b"])
                assert bool(twice.repeated) is not option.multiple, (path, first)
                assert CommandLine(root, [*path, first, first]).repeated is None
                checked += 1
    assert checked > 100


@pytest.mark.parametrize(
    "call",
    [
        "run --skill s make --skill t --json",
        "run --skill s -- make --skill t --json",
        "redact 7 --reason --json",
        "verify --every-signature --every-signature",
    ],
)
def test_what_only_looks_like_an_option_is_left_alone(root, call):
    words = CommandLine(root, call.split())
    assert (words.repeated, words.wants_json, words.prepared) == (None, False, call.split())


@pytest.mark.parametrize(
    "call",
    [
        "emit x --stream s --stream t --as bob --data {}",
        "run --skill s --stream a --stream b -- true",
        "export -o a -ob",
    ],
)
def test_a_repeated_option_does_nothing(project, call):
    assert "twice" in project.run(*call.split(), code=2).err
    assert len(project.log()) == 6 and [path.name for path in project.path.iterdir()] == [".ledger"]


def label_where(spelling, start):
    labels = map(str, count())
    return next(n for n in labels if spelling(n).startswith(start) and "h" in spelling(n))


def test_a_key_may_start_with_a_hyphen(project):
    first, second = label_where(key_id, "-"), label_where(public_key, "-")
    project.run("key", "add", "far", "--role", "agent", "--public-key", public_key(first))
    project.run("key", "rotate", key_id(first), "--public-key", public_key(second))
    project.run("key", "revoke", key_id(first), "--reason", "r", "--since", 1)
    revoked = [key for key in project.run("key", "list", "--json").json if key["revoked_seq"]]
    assert [(key["key"], key["suspect_since"]) for key in revoked] == [(key_id(first), 1)]
    project.run("key", "revoke", "--reason", "r", "--" + "h" * 41, code=2)
    export = Forge().write(project.path / "x")
    result = project.run("verify", export, "--json", "--root", key_id(first), code=3)
    assert result.json["integrity"]["error"]["code"] == "wrong-root"


@pytest.mark.parametrize(
    ("call", "code"),
    [
        ("verify --json", "no-ledger"),
        ("key list --json", "no-ledger"),
        ("review status --json", "no-ledger"),
        ("replay --bogus --json", "bad-usage"),
        ("review check --json --pr x", "bad-usage"),
        ("verify --json --root a --root b", "bad-usage"),
    ],
)
def test_a_failure_is_json_if_json_was_asked_for(empty, call, code):
    result = empty.run(*call.split(), code=2)
    message = result.err.removeprefix("ledger: ").strip()
    assert result.json == {"ok": False, "error": {"code": code, "message": message}}


@pytest.mark.parametrize(
    "value",
    [b"x", [bytearray(b"x")], {1: "a"}, {"a": ({2.5: 1},)}, Decimal("NaN"), Decimal("-Inf")],
)
def test_python_values_are_not_turned_into_text_in_silence(project, value):
    with Ledger.open() as ledger:
        with pytest.raises(InputError):
            ledger.emit("x", stream="s", actor="bob", data={"value": value})
        with pytest.raises(InputError):
            ledger.emit_batch([{"type": "x", "stream": "s", "data": {"value": value}}], actor="bob")
        kept = {"price": Decimal("1.50"), "at": datetime.now(UTC), "pair": (1, None)}
        assert ledger.emit("x", stream="s", actor="bob", data=kept).seq == 7
