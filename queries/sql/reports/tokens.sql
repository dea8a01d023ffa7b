-- The tokens that sessions used, by the day that they began, by host and by person.
SELECT
    started_at::DATE AS day,
    host,
    person,
    count(*) AS sessions,
    count(*) FILTER (sessions.output_tokens IS NULL) AS not_counted,
    sum(input_tokens) AS input_tokens,
    sum(cache_read_tokens) AS cache_read_tokens,
    sum(cache_write_tokens) AS cache_write_tokens,
    sum(output_tokens) AS output_tokens
FROM sessions
WHERE in_scope(stream, seq, started_at)
GROUP BY day, host, person
ORDER BY day DESC, host, person;
