"""Reads and writes JSON as JavaScript does, for the self-review gate and its chains' hashes."""

import json
import math
import re
from decimal import Decimal
from typing import Any, NoReturn

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
# What `String.prototype.trim` removes. Python's own set differs.
WHITESPACE = (
    "\t\n\v\f\r \xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000\ufeff"
)


def parse(text: str) -> Any:
    """Like `JSON.parse`: every number is a double. Raises ValueError."""
    try:
        return json.loads(text, parse_int=float, parse_constant=_refuse)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def stringify(value: object, *, sort_keys: bool = False) -> str:
    """Like `JSON.stringify`. Sorted keys go by UTF-16 code unit."""
    if isinstance(value, str):
        escaped = json.dumps(value, ensure_ascii=False)
        return _LONE_SURROGATE.sub(lambda match: f"\\u{ord(match[0]):04x}", escaped)
    if isinstance(value, dict):
        keys = sorted(value, key=_code_units) if sort_keys else value
        members = [f"{stringify(key)}:{stringify(value[key], sort_keys=sort_keys)}" for key in keys]
        return "{" + ",".join(members) + "}"
    if isinstance(value, list):
        return "[" + ",".join([stringify(item, sort_keys=sort_keys) for item in value]) + "]"
    return number(value) if isinstance(value, float) else json.dumps(value)


def number(value: float) -> str:
    if not math.isfinite(value):
        return "null"
    if value == 0:
        return "0"
    if 1e-6 <= abs(value) < 1e21:
        return format(Decimal(repr(value)), "f").removesuffix(".0")
    digits, exponent = repr(value).split("e")
    return f"{digits}e{int(exponent):+d}"


def _code_units(key: str) -> bytes:
    return key.encode("utf-16-be", "surrogatepass")


def _refuse(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")
