"""Histories to query, and ways to ask in this process."""

from itertools import islice
from pathlib import Path

from bench.mix import AGENTS, mixed_drafts
from ledger.chain import Chain
from ledger.store.layout import ENTRIES, pack
from ledger.write.drafts import Draft, make_draft, trust_draft
from loop_ledger import queries
from loop_ledger.queries.answers import Question, open_tables, query_rows
from loop_ledger.queries.sql import cache, schema
from loop_ledger.queries.sql.arguments import Scope
from tests.projections.session import scripts

MARKUP = '</script><img src=x onerror="document.title=1"> **b** [a](http://a.invalid) `c` | \\'
STEERING = "\x1b[2J\x9b31m\u202e\r\n\x07"


def rows(sql, **options):
    return query_rows(Question(sql, **options), 10**6)[0]


def column(sql, **options):
    return [next(iter(row.values())) for row in rows(sql, **options)]


def report(name, **scope):
    return rows(
        (Path(queries.__path__[0], "sql/reports") / f"{name}.sql").read_text(), scope=Scope(**scope)
    )


def all_tables(export=None, *, fresh=False):
    with open_tables(Question("", export=export), fresh=fresh) as database:
        return {
            table.TABLE: database.connection.execute(f"FROM {table.TABLE} ORDER BY ALL").fetchall()
            for table in schema.TABLES
        }


def keep_tails_in_memory(monkeypatch):
    """As a large ledger does."""
    monkeypatch.setattr(cache, "is_short_tail", lambda saved, new, refolded: new <= 60)


def append(project, drafts):
    with Chain(str(project.folder)) as chain:
        return chain.append(list(drafts))


def record_mix(project, events, seed=1):
    """Record the start of a mixed history, and return the rest of it."""
    project.grant(**dict.fromkeys(AGENTS, "agent"))
    append(project, islice(drafts := mixed_drafts(seed), events))
    return drafts


def record_steps(project, *parts, stream="session/s"):
    """Record steps of `scripts`, and return their seqs."""
    drafts = [
        make_draft(kind, stream=stream, actor=actor, data=data, at=at[0] if at else None)
        for part in parts
        for actor, kind, data, *at in part
    ]
    return [receipt.seq for receipt in append(project, drafts)]


def record_session(project, text="Fix it.", stream="session/s"):
    """One that edits, fails its tests, commits, and says that they pass."""
    usage = scripts.imported([scripts.step("usage", input_tokens=1200, output_tokens=34)])
    return record_steps(
        project,
        scripts.prompt(text),
        scripts.edit("cart.py"),
        scripts.shell("pytest -q", 1, f"{text}\n1 failed in 0.1s"),
        scripts.shell("git commit -am Fix", 0, f"[main 1234abc] {text}"),
        scripts.reply(f"All tests pass.\n\n{text}"),
        usage,
        stream=stream,
    )


def record_unchecked(project, event_type, stream, data, actor="alice"):
    """Sign data that `emit` would refuse."""
    return append(project, [Draft(event_type, stream, actor, data)])[0].seq


def redact(project, seq, *, erase=True):
    """As another machine would: the cache here is not told."""
    with Chain(str(project.folder)) as chain:
        chain.append([trust_draft("ledger.redacted", "owner", {"seq": seq, "reason": "private"})])
        if erase:
            header, signature, _ = chain.reader.stored.records([seq])[0]
            chain.store.erase({(ENTRIES, seq): pack((header, signature, b""))})


def states_of(history, workflow):
    folds = history.fold(account.stream for account in history.accounts(workflow))
    return [audit.states[workflow] for audit, _ in folds]


def write_export(project, path):
    project.run("export", "-o", path)
    return str(path)
