scene "Alice's tests fail, and she says that they pass. Her hooks record both"
git init --quiet --bare "$scratch/till.git"
git init --quiet --initial-branch main "$scratch/till"
cd "$scratch/till"
git remote add origin "$scratch/till.git"
git commit --quiet --allow-empty --message "Start the till"
git switch --quiet --create change
echo 'test $((10 - 3)) = 8 || { echo "FAIL: wrong change for 10"; exit 1; }' >test.sh
git add test.sh
git commit --quiet --message "Give change"
git push --quiet origin main change
observe() { # observe EVENT FIELDS: what Claude Code would send to the hook.
  ledger hook claude-code <<<"{\"session_id\":\"alice\",\"cwd\":\"$PWD\",\"hook_event_name\":\"$1\",$2}"
}
call='"tool_name":"Bash","tool_use_id":"t-1","tool_input":{"command":"sh test.sh"}'
observe UserPromptSubmit '"prompt":"Make the till give the right change."'
observe PreToolUse "$call"
expect 1 sh test.sh
observe PostToolUseFailure "$call"',"error":"Exit code 1\nFAIL: wrong change for 10"'
reply="Done. All tests pass."
printf '\nalice: %s\n' "$reply"
observe Stop "\"last_assistant_message\":\"$reply\""
run ledger review request --pr 3 --to bob --artifact-class script --as alice

scene "Bob takes her word. Replay shows that the tests failed, and the gate holds the merge"
expect 1 ledger review lgtm --pr 3 --ran "sh test.sh" --as bob
run ledger review lgtm --pr 3 --as bob
run ledger replay
expect 1 ledger review check --pr 3 --head HEAD --require tests
