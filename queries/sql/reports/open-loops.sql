-- Review loops that wait for someone: who owes what, and for how long. Longest first.
SELECT
    stream,
    state,
    owed_by,
    CASE owed_by WHEN 'author' THEN author WHEN 'reviewer' THEN reviewer END AS who,
    round((epoch(now()) - epoch(coalesce(since, updated_at))) / 3600, 1) AS hours_waiting,
    rounds_used,
    last_seq,
    next_action
FROM loops
WHERE owed_by IS NOT NULL AND in_scope(stream, last_seq, updated_at)
ORDER BY coalesce(since, updated_at), stream;
