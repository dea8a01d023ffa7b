-- Each skill's calls, failures and duration.
SELECT
    skill,
    count(*) AS calls,
    count(*) FILTER (NOT ok) AS failures,
    round(100 * failures / calls, 1) AS failed_percent,
    round(quantile_cont(duration_ms, 0.5), 1) AS p50_ms,
    round(quantile_cont(duration_ms, 0.95), 1) AS p95_ms,
    max(seq) FILTER (NOT ok) AS last_failure_seq
FROM skill_calls
WHERE in_scope(stream, seq, occurred_at)
GROUP BY skill
ORDER BY calls DESC, skill;
