-- How many rounds reviews take, and how quickly they are answered, by author and reviewer.
WITH each_loop AS (
    SELECT
        stream,
        count(*) AS rounds,
        bool_or(verdict = 'approved') AS approved,
        bool_or(verdict = 'approved' AND round = 1) AS approved_at_once,
        bool_or(escalation IS NOT NULL) AS escalated,
        sum(blocking_count) AS blockers,
        avg(epoch(answered_at) - epoch(requested_at)) / 60 AS minutes
    FROM rounds
    WHERE in_scope(stream, seq, requested_at)
    GROUP BY stream
)
SELECT
    author,
    reviewer,
    count(*) AS loops,
    sum(rounds) AS rounds,
    round(avg(rounds), 2) AS mean_rounds,
    max(rounds) AS most_rounds,
    count(*) FILTER (approved AND state <> 'stale_lgtm') AS approved,
    count(*) FILTER (approved_at_once AND state <> 'stale_lgtm') AS in_round_1,
    count(*) FILTER (escalated) AS escalated,
    coalesce(sum(blockers), 0) AS blockers,
    round(median(minutes), 1) AS median_minutes
FROM each_loop
JOIN loops USING (stream)
GROUP BY author, reviewer
ORDER BY loops DESC, author, reviewer;
