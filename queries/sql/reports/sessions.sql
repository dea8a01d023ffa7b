-- What each agent session did, and how many of its claims were not supported.
WITH failed AS (SELECT stream, count(*) AS n FROM tool_calls WHERE outcome = 'failed' GROUP BY ALL),
changed AS (SELECT stream, count(DISTINCT path) AS n FROM file_changes GROUP BY ALL),
committed AS (SELECT stream, count(*) AS n FROM commits GROUP BY ALL),
unsupported AS (
    SELECT stream, count(*) AS n FROM claims
    WHERE finding IN ('contradicted', 'stale', 'unchecked') AND NOT interim GROUP BY ALL
)
SELECT
    stream,
    started_at,
    host,
    person,
    branch,
    prompts,
    tool_calls AS calls,
    coalesce(failed.n, 0) AS failed,
    coalesce(changed.n, 0) AS files,
    coalesce(committed.n, 0) AS commits,
    coalesce(unsupported.n, 0) AS unsupported_claims
FROM sessions
LEFT JOIN failed USING (stream)
LEFT JOIN changed USING (stream)
LEFT JOIN committed USING (stream)
LEFT JOIN unsupported USING (stream)
WHERE in_scope(stream, last_seq, updated_at)
ORDER BY started_at DESC, stream
LIMIT 200;
