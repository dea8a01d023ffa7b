-- Ten audit questions about findings. Pass one at a time to `ledger sql`.
-- Was this P0 ever fixed, and in which commit?
SELECT id, title, disposition, closed_commit FROM review_findings WHERE severity = 'P0';

-- Which commit did this run approve, and who approved it?
SELECT approved_commit, approved_by FROM runs WHERE run_id = 'login';

-- What exactly did the reviewer write?
SELECT body FROM review_findings JOIN loops USING (stream) WHERE pr = 7 AND id = 'F-001';

-- What is open now, in loops and cycles?
SELECT stream, id, title FROM (FROM review_findings UNION ALL FROM run_findings)
WHERE disposition = 'open';

-- Was anything merged with a blocking finding that was not fixed?
SELECT pr, id, disposition FROM review_findings JOIN loops USING (stream)
WHERE state = 'merged' AND blocking AND disposition <> 'fixed';

-- Which findings did an author dispute?
SELECT author, id, title FROM review_findings JOIN loops USING (stream)
WHERE disposition = 'disputed';

-- Which findings had to be reported more than once?
SELECT id, first_round, last_round FROM review_findings WHERE last_round > first_round;

-- Which nits were merged, and are still not done?
SELECT pr, nit_id, summary FROM nits JOIN loops USING (stream) WHERE state = 'merged' AND is_open;

-- Which CRITICALs were downgraded for lack of evidence?
SELECT DISTINCT run_id, description FROM findings
WHERE original_severity = 'CRITICAL' AND severity = 'INFO';

-- What share of each reviewer's findings gets fixed?
SELECT reviewer, round(avg((disposition = 'fixed')::INT), 2) AS fixed FROM review_findings
GROUP BY reviewer;
