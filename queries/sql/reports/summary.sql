-- The whole history on one screen.
WITH found AS (
    SELECT if(waived, 'waived', severity) AS kind
    FROM problems JOIN streams USING (stream)
    WHERE in_scope(stream, coalesce(problems.seq, last_seq), occurred_at)
),
lines AS (
    SELECT 1 AS place, 'events' AS topic, 'recorded' AS what, count(*) AS count
    FROM events WHERE in_scope(stream, seq, occurred_at)
    UNION ALL
    SELECT 2, 'streams', 'active', count(*)
    FROM streams WHERE in_scope(stream, last_seq, updated_at)
    UNION ALL
    SELECT 3, 'problems', name, count(kind)
    FROM (VALUES ('violation'), ('warning'), ('waived')) AS kinds (name)
    LEFT JOIN found ON kind = name GROUP BY ALL
    UNION ALL
    SELECT 4, 'review loops', state, count(*)
    FROM loops WHERE in_scope(stream, last_seq, updated_at) GROUP BY ALL
    UNION ALL
    SELECT 5, 'findings runs', coalesce(status, 'open'), count(*)
    FROM runs WHERE in_scope(stream, last_seq, updated_at) GROUP BY ALL
    UNION ALL
    SELECT 6, 'self-review gates', coalesce(outcome, 'not judged'), count(*)
    FROM gates WHERE in_scope(stream, last_seq, updated_at) GROUP BY ALL
    UNION ALL
    SELECT 7, 'skill calls', if(ok IS NULL, 'no result', if(ok, 'ok', 'failed')), count(*)
    FROM skill_calls WHERE in_scope(stream, seq, occurred_at) GROUP BY ALL
    UNION ALL
    SELECT 8, 'sessions', coalesce(host, 'unknown'), count(*)
    FROM sessions WHERE in_scope(stream, last_seq, updated_at) GROUP BY ALL
    UNION ALL
    SELECT 9, 'tool calls', outcome, count(*)
    FROM tool_calls WHERE in_scope(stream, seq, occurred_at) GROUP BY ALL
    UNION ALL
    SELECT 10, 'claims', finding, count(*)
    FROM claims WHERE NOT interim AND in_scope(stream, seq, occurred_at) GROUP BY ALL
)
SELECT topic, what, count
FROM lines
ORDER BY place, list_position(['violation', 'warning', 'waived'], what), count DESC, what;
