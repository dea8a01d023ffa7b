-- Findings of runs and loops: the 25 open longest, the 25 files that keep coming back, and 26 weeks.
WITH reported AS (
    SELECT stream, seq, finding_id AS id, file, severity, life, is_open, cycles_open, description
    FROM findings
    WHERE life <> 'resolved' AND in_scope(stream, seq, occurred_at)
    UNION ALL
    SELECT
        stream, f.seq, id, file, severity, 'new', disposition = 'open',
        greatest(1, rounds_used - first_round + 1), title
    FROM review_findings f
    JOIN loops USING (stream)
    WHERE in_scope(stream, f.seq, occurred_at)
),
ranked AS (
    SELECT *, list_position(['P0', 'CRITICAL', 'P1', 'WARNING', 'P2', 'INFO', 'P3'], severity) AS rank
    FROM reported
),
longest_open AS (
    SELECT
        'longest open' AS list, file, severity, cycles_open AS cycles, 1 AS runs, stream, seq,
        description
    FROM ranked
    WHERE is_open
    ORDER BY cycles_open DESC, rank, seq, id
    LIMIT 25
),
coming_back AS (
    SELECT
        'keeps coming back' AS list,
        file,
        arg_min(severity, rank),
        count(DISTINCT seq) AS cycles,
        count(DISTINCT stream) AS runs,
        arg_max(stream, seq),
        max(seq),
        count(*) FILTER (life = 'new') || ' new, ' || count(*) FILTER (life = 'back-again') || ' back again'
    FROM ranked
    WHERE file IS NOT NULL
    GROUP BY file
    HAVING runs > 1 OR bool_or(life = 'back-again')
    ORDER BY runs DESC, cycles DESC, file
    LIMIT 25
),
by_week AS (
    SELECT
        'week ' || strftime(make_timestamp(epoch_us(occurred_at)), '%G-W%V') AS list,
        NULL,
        NULL,
        count(DISTINCT seq),
        count(DISTINCT stream),
        arg_max(stream, seq),
        max(seq),
        format(
            '{} raised, {} blocking: {} fixed, {} open, {} nit, {} disputed, {} withdrawn',
            count(*),
            count(*) FILTER (blocking),
            count(*) FILTER (disposition = 'fixed'),
            count(*) FILTER (disposition = 'open'),
            count(*) FILTER (disposition = 'nit'),
            count(*) FILTER (disposition = 'disputed'),
            count(*) FILTER (disposition = 'withdrawn')
        )
    FROM (FROM review_findings UNION ALL FROM run_findings)
    WHERE in_scope(stream, seq, occurred_at)
    GROUP BY list
    ORDER BY list DESC
    LIMIT 26
)
FROM longest_open UNION ALL FROM coming_back UNION ALL FROM by_week;
