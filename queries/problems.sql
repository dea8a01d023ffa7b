-- Every broken rule: violations first, waived ones last.
SELECT severity, rule, stream, seq, waived, message
FROM problems
WHERE in_scope(stream, seq, occurred_at)
ORDER BY waived, severity, seq DESC, stream, rule, message;
