"""The commonest queries skip Typer, which takes as long to load as a warm query to run."""

FORMS = ("table", "json", "csv", "markdown")


def run_plainly(words: list[str]) -> bool:
    """Run `sql QUERY` or `report NAME`, with at most a `--format`. False for anything else."""
    match words:
        case ["sql" | "report" as command, subject]:
            form = FORMS[0]
        case ["sql" | "report" as command, subject, "--format", form] if form in FORMS:
            pass
        case _:
            return False
    if subject.startswith("-"):
        return False
    from loop_ledger.commands.reporting import answers, catalog

    query = subject if command == "sql" else catalog.query_of(subject)
    answers.ask_and_show(answers.Question(query), form)
    return True
