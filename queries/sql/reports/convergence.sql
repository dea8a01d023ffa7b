-- The newest 200 findings runs, cycle by cycle: what is left, and whether it is shrinking.
WITH chosen AS (
    FROM cycles WHERE in_scope(stream, seq, occurred_at)
),
newest AS (
    SELECT stream, max(seq) AS last_seq FROM chosen GROUP BY stream ORDER BY last_seq DESC LIMIT 200
)
SELECT
    stream,
    cycle,
    critical,
    warning,
    info,
    resolved,
    new,
    convergence_score AS score,
    convergence_status AS status,
    decision,
    nullif(recorded_decision, decision) AS but_recorded,
    array_to_string(break_triggers, ', ') AS break,
    seq
FROM chosen
JOIN newest USING (stream)
ORDER BY last_seq DESC, cycle;
