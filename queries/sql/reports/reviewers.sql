-- Which reviewers are worth their cost, judged on each one's newest ten completed runs.
WITH newest AS (
    SELECT *, row_number() OVER (PARTITION BY reviewer ORDER BY occurred_at DESC, seq DESC) AS age
    FROM reviewer_scores
    WHERE in_scope(stream, seq, occurred_at)
    QUALIFY age <= 10
),
totals AS (
    SELECT
        reviewer,
        count(*) AS runs,
        sum(findings_total) AS findings,
        sum(findings_useful) AS useful,
        sum(fixes_applied) AS fixed,
        round(sum(cost_usd), 4) AS cost_usd,
        round(avg(signal_to_noise), 2) AS signal_to_noise,
        round(avg(fix_rate), 2) AS fix_rate,
        round(avg(cost_efficiency), 1) AS cost_efficiency,
        round(avg(accuracy), 2) AS accuracy,
        round(avg(cycle_impact::INTEGER), 2) AS cycle_impact,
        floor(sum(composite_score ORDER BY age DESC) / runs * 100 + 0.5) / 100 AS composite_score,
        round(avg(composite_score) FILTER (age <= 5) - avg(composite_score) FILTER (age > 5), 9) AS change
    FROM newest
    GROUP BY reviewer
)
SELECT
    reviewer,
    CASE
        WHEN composite_score >= 0.7 THEN 'keep'
        WHEN composite_score >= 0.4 THEN 'optimize'
        ELSE 'consider_removing'
    END AS recommendation,
    CASE
        WHEN runs < 10 THEN 'n/a'
        WHEN change > 0.05 THEN 'improving'
        WHEN change < -0.05 THEN 'declining'
        ELSE 'stable'
    END AS trend,
    composite_score,
    * EXCLUDE (reviewer, composite_score, change)
FROM totals
ORDER BY composite_score DESC, reviewer;
