-- The newest 200 self-review gates: the outcome, and both personas' marks in the last round.
SELECT
    gates.stream,
    tier,
    outcome,
    rounds,
    cap,
    max(score) FILTER (persona = 'impl-architect') AS architect,
    max(score) FILTER (persona = 'impl-security') AS security,
    string_agg(persona, ', ' ORDER BY persona) FILTER (NOT passes) AS failing,
    gates.seq
FROM gates
LEFT JOIN self_reviews ON self_reviews.stream = gates.stream AND round = rounds
WHERE in_scope(gates.stream, last_seq, updated_at)
GROUP BY ALL
ORDER BY gates.seq DESC
LIMIT 200;
