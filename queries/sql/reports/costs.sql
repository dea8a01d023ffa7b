-- What was spent, by agent or reviewer role and by model.
SELECT
    spender,
    model,
    count(*) AS events,
    count(DISTINCT stream) AS streams,
    round(sum(cost_usd), 4) AS cost_usd,
    round(100 * sum(costs.cost_usd) / nullif(sum(sum(costs.cost_usd)) OVER (), 0), 1) AS percent
FROM costs
WHERE in_scope(stream, seq, occurred_at)
GROUP BY spender, model
ORDER BY cost_usd DESC, spender, model;
