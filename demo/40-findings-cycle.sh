scene "Reviewers report, and ledger act decides each cycle"
review() {  # review RUN ROLE VERDICT [ROW]...
  mkdir -p ".archeflow/artifacts/$1"
  printf '%s\n' '| Location | Severity | Category | Description | Fix |' '|---|---|---|---|---|' \
    "${@:4}" '' "### Verdict: $3" > ".archeflow/artifacts/$1/check-$2.md"
}
review search guardian REJECTED \
  '| api/search.py:12 | CRITICAL | security | The query is pasted into the SQL text | Bind it |' \
  '| api/limits.py | CRITICAL | reliability | This might be slow under load | Measure it |'
review search skeptic APPROVED \
  '| api/search.py:14 | WARNING | security | The search query is pasted into SQL text | Bind it |'
review search sage APPROVED '| tests/test_search.py:8 | WARNING | testing | No case is empty | Add one |'
run ledger act search
run cat .archeflow/artifacts/search/act-feedback.md
review search guardian APPROVED
run ledger act search

scene "In another run a model read the table itself, and merged with a CRITICAL open"
review invoices guardian REJECTED \
  "| api/invoices.py:40 | CRITICAL | security | Any user can fetch any invoice | Check the owner |"
cat > .archeflow/artifacts/invoices/findings-cycle-1.json <<'JSON'
[{"id": "api/invoices.py:security", "severity": "CRITICAL", "source": ["guardian"]}]
JSON
cat > .archeflow/events/invoices.jsonl <<'JSON'
{"ts":"2026-03-02T10:00:00Z","run_id":"invoices","seq":1,"type":"run.start","data":{"workflow":"fast"}}
{"ts":"2026-03-02T10:09:00Z","run_id":"invoices","seq":2,"type":"cycle.boundary","data":{"cycle":1,"decision":"merge"}}
{"ts":"2026-03-02T10:09:05Z","run_id":"invoices","seq":3,"type":"run.complete","data":{"status":"merged"}}
JSON
run ledger import .archeflow
expect 1 ledger replay --stream run/invoices
