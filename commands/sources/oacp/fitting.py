"""Fills a struct from a mapping that somebody else wrote, keeping whatever fits."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import msgspec

_Shape = TypeVar("_Shape", bound=msgspec.Struct)


def fit(
    shape: type[_Shape], given: object, names: Iterable[str], defaults: Mapping[str, object]
) -> tuple[_Shape, list[str]]:
    """Read `names` from `given`. Also returns those of `defaults` that were missing or mistyped."""
    mapping = given if isinstance(given, dict) else {}
    fields = {name: value for name in names if (value := mapping.get(name)) is not None}
    if (fitted := _converted(shape, {**defaults, **fields})) is None:
        fields = {k: v for k, v in fields.items() if _converted(shape, {**defaults, k: v})}
        fitted = msgspec.convert({**defaults, **fields}, shape)
    return fitted, [name for name in defaults if name not in fields]


def _converted(shape: type[_Shape], fields: dict[str, Any]) -> _Shape | None:
    try:
        return msgspec.convert(fields, shape)
    except msgspec.ValidationError:
        return None
