-- The newest 200 runs and loops, round by round: what is left, if it shrinks, and each week's trend.
WITH chosen AS (
    SELECT
        stream, cycle, critical, warning, info, resolved, new,
        convergence_score AS score,
        convergence_status AS status,
        decision,
        nullif(recorded_decision, decision) AS but_recorded,
        array_to_string(break_triggers, ', ') AS break,
        seq,
        occurred_at
    FROM cycles
    WHERE in_scope(stream, seq, occurred_at)
    UNION ALL
    SELECT
        stream, round, coalesce(critical, blocking_count), warning, info, resolved, new,
        convergence_score, convergence_status, verdict, NULL, coalesce(escalation, ''),
        verdict_seq, answered_at
    FROM rounds
    WHERE verdict_seq IS NOT NULL AND in_scope(stream, verdict_seq, answered_at)
),
dated AS (
    SELECT *, strftime(make_timestamp(epoch_us(occurred_at)), '%G-W%V') AS week FROM chosen
),
weeks AS (
    SELECT
        week,
        round(avg(score), 2) AS week_score,
        round(week_score - lag(week_score IGNORE NULLS) OVER (ORDER BY week), 2) AS week_change
    FROM dated
    GROUP BY week
),
newest AS (
    SELECT stream, max(seq) AS last_seq FROM chosen GROUP BY stream ORDER BY last_seq DESC LIMIT 200
)
SELECT * EXCLUDE (occurred_at, last_seq)
FROM dated
JOIN weeks USING (week)
JOIN newest USING (stream)
ORDER BY last_seq DESC, seq;
