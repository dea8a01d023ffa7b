"""The filters of a report, as the SQL macro `in_scope(stream, seq, time)`."""

import msgspec

from ledger.errors import InputError
from loop_ledger.queries.sql.table import literal


class Scope(msgspec.Struct, frozen=True):
    """Each bound is a seq or a stored-form time, and is itself within the scope."""

    stream: str | None = None
    since: int | str | None = None
    until: int | str | None = None

    def __post_init__(self) -> None:
        match self.since, self.until:
            case int(first), int(last):
                is_reversed = first > last
            case str(earliest), str(latest):
                is_reversed = earliest > latest
            case _:
                is_reversed = False
        if is_reversed:
            raise InputError("--since is after --until, so nothing could match. Swap them.")

    def macro(self) -> str:
        tests = [] if self.stream is None else [f"its_stream = {literal(self.stream)}"]
        for bound, operator in ((self.since, ">="), (self.until, "<=")):
            if isinstance(bound, int):
                tests.append(f"its_seq {operator} {bound}")
            elif bound is not None:
                tests.append(f"its_time {operator} TIMESTAMPTZ {literal(bound)}")
        body = " AND ".join(tests) or "true"
        return f"CREATE MACRO in_scope(its_stream, its_seq, its_time) AS ({body})"

    def require_used_by(self, sql: str) -> None:
        if self != Scope() and "in_scope" not in sql.lower():
            raise InputError(
                "this report would ignore --stream, --since and --until. "
                "Leave them out, or add WHERE in_scope(stream, seq, occurred_at) to it."
            )
