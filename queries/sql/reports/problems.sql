-- Every broken rule: violations first, waived ones last.
SELECT severity, rule, stream, problems.seq, waived, message
FROM problems
JOIN streams USING (stream)
-- A problem of a run as a whole has no seq of its own.
WHERE in_scope(stream, coalesce(problems.seq, last_seq), occurred_at)
ORDER BY waived, severity, problems.seq DESC, stream, rule, message;
