from loop_ledger.commands.workflows.cycle.feedback import MOST_CHARACTERS, feedback_for
from tests.projections.cycle.runs import boundary, found, run_of, start, verdict


def feedback(*cycles):
    steps = [event for each in cycles for event in (verdict("REJECTED", *each), boundary())]
    return feedback_for(run_of(start(), *steps).cycles[-1])


def many(count, severity, name="f", description="Errors are swallowed", **fields):
    return [found(f"{name}{n}.py:1", severity, description, **fields) for n in range(count)]


def test_the_layout():
    now = found("b.py", description="a | b\nc", category="testing")
    assert feedback(many(1, "INFO"), [now]).text == (
        "## Cycle 2 -> Cycle 3\n\n"
        "## Creator-Routed Issues\n"
        "| # | Source | Severity | Category | Location | Issue | Cycles open |\n"
        "|---|--------|----------|----------|----------|-------|-------------|\n\n"
        "## Maker-Routed Issues\n"
        "| # | Source | Severity | Category | Location | Issue | Cycles open |\n"
        "|---|--------|----------|----------|----------|-------|-------------|\n"
        "| 1 | guardian | WARNING | testing | b.py | a \\| b c | 1 |\n\n"
        "## Resolved This Cycle\n"
        "| # | Source | Issue | How resolved |\n"
        "|---|--------|-------|--------------|\n"
        "| 1 | guardian | Errors are swallowed | not reported in cycle 2 |\n"
    )


def test_trimming_begins_one_character_over_the_budget():
    room = MOST_CHARACTERS - len(feedback(many(1, "INFO", description="")).text)
    fits, over = (feedback(many(1, "INFO", description="x" * n)) for n in (room, room + 1))
    assert (fits.trim_steps, fits.next_phase) == (0, "plan")
    assert (over.trim_steps, over.next_phase) == (1, "do")


def test_warnings_fold_by_category():
    trimmed = feedback(many(1, "WARNING"), many(30, "WARNING") + many(1, "WARNING", category="x"))
    assert trimmed.trim_steps == 2
    assert "| 1 | guardian | WARNING | security | f0.py, f1.py, f10.py, " in trimmed.text
    assert "| 30 warnings | 2 |\n| 2 | guardian | WARNING | x | f0.py:1 |" in trimmed.text


def test_resolved_rows_go_next():
    trimmed = feedback(many(40, "WARNING"), many(1, "CRITICAL", "g", "x" * 100))
    assert trimmed.trim_steps == 3
    assert "not reported" not in trimmed.text and "x" * 100 in trimmed.text


def test_a_critical_is_cut_but_never_dropped():
    trimmed = feedback(many(40, "CRITICAL", description="x" * 81))
    assert (trimmed.trim_steps, trimmed.text.count(f"| {'x' * 77}... |")) == (4, 40)
