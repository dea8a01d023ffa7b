-- Every key: who holds it, whether it still counts, and how much it has signed.
WITH use AS (
    SELECT key, count(*) AS events, max(seq) AS last_seq, max(occurred_at) AS last_used
    FROM events
    WHERE in_scope(stream, seq, occurred_at)
    GROUP BY key
)
SELECT
    name,
    role,
    CASE
        WHEN suspect_since IS NOT NULL THEN 'suspect from ' || suspect_since
        WHEN revoked_seq IS NOT NULL THEN 'revoked'
        ELSE 'active'
    END AS status,
    coalesce(events, 0) AS events,
    last_used,
    last_seq,
    seq AS granted_seq,
    revoked_seq,
    key
FROM keys
LEFT JOIN use USING (key)
ORDER BY granted_seq;
