-- The 25 findings that have been open longest, and the 25 files that keep coming back.
WITH reported AS (
    FROM findings WHERE life <> 'resolved' AND in_scope(stream, seq, occurred_at)
),
longest_open AS (
    SELECT
        'longest open' AS list, file, severity, cycles_open AS cycles, 1 AS runs, stream, seq,
        description
    FROM reported
    WHERE is_open
    ORDER BY cycles_open DESC, list_position(['CRITICAL', 'WARNING', 'INFO'], severity), seq, finding_id
    LIMIT 25
),
coming_back AS (
    SELECT
        'keeps coming back' AS list,
        file,
        ['CRITICAL', 'WARNING', 'INFO'][min(list_position(['CRITICAL', 'WARNING', 'INFO'], severity))],
        count(DISTINCT seq) AS cycles,
        count(DISTINCT stream) AS runs,
        arg_max(stream, seq),
        max(seq),
        count(*) FILTER (life = 'new') || ' new, ' || count(*) FILTER (life = 'back-again') || ' back again'
    FROM reported
    GROUP BY file
    HAVING runs > 1 OR bool_or(life = 'back-again')
    ORDER BY runs DESC, cycles DESC, file
    LIMIT 25
)
FROM longest_open UNION ALL FROM coming_back;
