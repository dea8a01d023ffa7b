"""Writes docs/events.md from the structs of the vocabulary."""

import inspect

import msgspec.inspect as types

from ledger.vocabulary import all_payloads, check, common, cycle, gate, review, session
from ledger.vocabulary.base import ANYONE, ImportedFrom, Payload
from tests.references.markdown import comment_on, description, table

HEAD = """\
# Event types

Commands, importers and plain [`ledger emit`](recording.md) all write these types. `emit` checks the
fields that are listed, and keeps any others. A field in bold is required. Any role may write a type
unless it says otherwise. The four types that manage keys are part of [the format](format.md#trust).

You can record types of your own, such as `team.deployed`. Give them a first word that is not used
here.

The sender of an event is its signer, except in [an import](#importedfrom). A workflow's stream
belongs to the first agent that writes there, and to those that it names.
"""
SECTIONS = {
    common: "General events",
    session: "Agent conversations",
    check: "Declared checks",
    review: "Review loops",
    cycle: "The findings cycle",
    gate: "The self-review gate",
}
PLAIN_TYPES = {
    types.StrType: "string",
    types.IntType: "integer",
    types.FloatType: "number",
    types.BoolType: "boolean",
    types.DictType: "object",
    types.AnyType: "any",
}


def page():
    by_module = {module.__name__: [] for module in SECTIONS}
    for payload in all_payloads().values():
        by_module[payload.__module__].append(payload)
    linked = [ImportedFrom]  # It grows as structs are linked to.
    parts = [HEAD]
    for module, title in SECTIONS.items():
        parts += [f"## {title}\n", description(module)]
        parts += [_section(payload, linked) for payload in by_module[module.__name__]]
    parts.append("## Shared fields and nested objects\n")
    parts += [_section(struct, linked) for struct in linked]
    return "\n".join(parts)


def _section(struct, linked):
    parts = [f"### {_name(struct)}\n", description(struct)]
    if hasattr(struct, "TYPE") and struct.ROLES != ANYONE:
        parts.append(f"Roles: {', '.join(sorted(struct.ROLES))}.\n")
    bases = [
        _link(base, linked)
        for base in struct.__mro__[1:]
        if base is not Payload and inspect.get_annotations(base) and issubclass(base, Payload)
    ]
    if bases:
        parts.append(f"It also has the fields of {', '.join(bases)}.\n")
    rows = [
        (
            f"**`{field.encode_name}`**" if field.required else f"`{field.encode_name}`",
            _spelled(field.type, linked),
            comment_on(struct, field.name),
        )
        for field in types.type_info(struct).fields
        if field.name in inspect.get_annotations(struct)
    ]
    if rows:
        parts.append(table(["Field", "Type", "Meaning"], rows))
    return "\n".join(parts)


def _name(struct):
    return f"`{struct.TYPE}`" if hasattr(struct, "TYPE") else struct.__name__.lstrip("_")


def _link(struct, linked):
    if struct not in linked and not hasattr(struct, "TYPE"):
        linked.append(struct)
    anchor = _name(struct).strip("`").replace(".", "").lower()
    return f"[{_name(struct)}](#{anchor})"


def _spelled(kind, linked):
    match kind:
        case types.UnionType():
            options = (each for each in kind.types if not isinstance(each, types.NoneType))
            return " or ".join(_spelled(option, linked) for option in options)
        case types.ListType():
            return f"list of {_spelled(kind.item_type, linked)}"
        case types.LiteralType():
            return " or ".join(f"`{value}`" for value in kind.values)
        case types.StructType():
            return _link(kind.cls, linked)
    return PLAIN_TYPES[type(kind)]
