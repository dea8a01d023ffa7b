-- Each tool's calls, how they ended, and how long they took.
WITH timed AS (
    SELECT *, if(result_seq <> seq, epoch_us(ended_at) - epoch_us(occurred_at), NULL) / 1000 AS ms
    FROM tool_calls
    WHERE in_scope(stream, seq, occurred_at)
)
SELECT
    tool,
    kind,
    count(*) AS calls,
    count(DISTINCT stream) AS sessions,
    count(*) FILTER (outcome = 'failed') AS failed,
    count(*) FILTER (outcome = 'denied') AS denied,
    count(*) FILTER (outcome = 'unknown') AS unknown,
    round(100 * failed / calls, 1) AS failed_percent,
    round(quantile_cont(ms, 0.5)) AS p50_ms,
    round(quantile_cont(ms, 0.95)) AS p95_ms
FROM timed
GROUP BY tool, kind
ORDER BY calls DESC, tool, kind;
