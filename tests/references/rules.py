"""Writes docs/rules.md from the docstring that follows each rule's definition."""

import ast
from itertools import pairwise

from loop_ledger.projections.audit.rulebook import DEFINED_IN, RULES
from tests.references.markdown import source_of, table

HEAD = """\
# Rules

A violation makes `ledger replay` exit 1, a warning does so only with `--strict`, and a remark never
does. A human can [waive](replay.md#waiving-a-problem) a problem, and a team can
[add rules or raise a severity](team-rules.md).
"""
# Each section: its title, the first words of its rules' ids, and what they have in common.
SECTIONS = [
    ("Sessions", ["session"], "These compare what an agent said with the commands that it ran."),
    (
        "The merge gate",
        ["merge"],
        "`receipt` and `review check` ask these about the present. Replay asks them about the"
        " moment before each recorded merge.",
    ),
    (
        "Review loops",
        ["loop"],
        "Each message is judged against the loop as it stood just before. One that is ignored"
        " raises that one rule and changes nothing.",
    ),
    (
        "The findings cycle",
        ["cycle"],
        "Replay works out each cycle again from the events up to its `cycle.boundary`, and reports"
        " problems there. A recorded value that is absent or unknown is not compared.",
    ),
    (
        "The self-review gate",
        ["gate"],
        "A run's tier and cap are those of its first successful gate call. A review's gate is the"
        " latest successful call before it for the same persona and round. Only the first five"
        " rules apply to a run whose id does not start with `IMPL-`.",
    ),
    (
        "Keys, imports and adopted rules",
        ["trust", "import", "rules"],
        "Broken integrity is not a rule. It is exit code 3, with [its own codes](replay.md#json).",
    ),
]


def page():
    described = {rule: text for module in DEFINED_IN for rule, text in _descriptions(module)}
    assert described.keys() == RULES.keys(), f"No docstring: {RULES.keys() - described.keys()}"
    rows = {word: [] for _, words, _ in SECTIONS for word in words}
    for rule, text in described.items():
        rows[rule.partition(".")[0]].append((f"`{rule}`", RULES[rule].severity, text))
    parts = [HEAD]
    for title, words, introduction in SECTIONS:
        listed = [row for word in words for row in rows[word]]
        parts += [f"## {title}\n", f"{introduction}\n"]
        parts.append(table(["Rule", "Severity", "Raised when"], listed))
    return "\n".join(parts)


def _descriptions(module):
    _, tree = source_of(module.__name__)
    for definition, following in pairwise(tree.body):
        match getattr(definition, "value", None), following:
            case ast.Call(func=ast.Name("Rule"), args=[rule, *_]), ast.Expr(ast.Constant(text)):
                yield rule.value, " ".join(text.split())
