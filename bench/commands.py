"""Shell commands such as agents write. None comes twice, so no cache of parsed lines can help."""

import random

_READS = (
    "cat {path} | head -{number}",
    "grep -rn 'def {name}' {path} | head -40",
    "git diff {name} -- {path}",
    "sed -n 1,{number}p {path}",
    'cd /home/dev/shop && rg -n "{name}" src tests 2>/dev/null; ls {path}',
)
_CHECKS = (
    "python -m pytest -q {path} -k 'not {name}' 2>&1 | tail -40",
    "pytest -q --junitxml /tmp/{name}.xml",
    "ruff check . && mypy --cache-dir /tmp/{name}",
)


def reading_command(dice: random.Random, path: str) -> str:
    return _filled(dice, dice.choice(_READS), path)


def check_command(dice: random.Random) -> str:
    return _filled(dice, dice.choice(_CHECKS), f"tests/test_{dice.randrange(300)}.py")


def any_command(dice: random.Random) -> str:
    if dice.random() < 0.3:
        return check_command(dice)
    return reading_command(dice, f"src/module_{dice.randrange(300)}.py")


def _filled(dice: random.Random, shape: str, path: str) -> str:
    number = dice.randrange(10**9)
    return shape.format(path=path, number=number, name=f"total_{number}")
