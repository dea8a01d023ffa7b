-- Each findings run, cycle by cycle: what is left, and whether it is shrinking.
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
FROM cycles
WHERE in_scope(stream, seq, occurred_at)
ORDER BY min(seq) OVER (PARTITION BY stream) DESC, cycle;
