-- The commands and tools that agents' calls fail on most, or are denied.
SELECT
    outcome,
    count(*) AS times,
    count(DISTINCT stream) AS sessions,
    max(result_seq) AS last_seq,
    arg_max(exit_code, result_seq) AS exit_code,
    tool,
    left(split_part(coalesce(command, paths[1]), chr(10), 1), 100) AS what
FROM tool_calls
WHERE outcome IN ('failed', 'denied') AND in_scope(stream, seq, occurred_at)
GROUP BY outcome, tool, what
ORDER BY times DESC, last_seq DESC
LIMIT 50;
