scene "An agent's hooks record it, and a secret in its output never reaches the disk"
call='{"session_id":"demo","hook_event_name":"PostToolUse","tool_name":"Bash","tool_use_id":"t-1",
  "tool_input":{"command":"env"},"tool_response":{"stdout":"DB_PASSWORD=hunter2"}}'
run ledger hook claude-code <<<"$call"
run ledger hook claude-code <<<"$call"
run ledger run --skill greet --stream session/demo -- echo hello </dev/null
run ledger log --stream session/demo
expect 1 grep -rq hunter2 "$LEDGER_DIR"
