scene "SQL counts what replay found, and reports answer the usual questions"
run ledger sql "SELECT rule, severity, count(*) AS times FROM problems GROUP BY ALL ORDER BY severity, rule"
run ledger report summary
run ledger report skills
run ledger report --html audit.html
