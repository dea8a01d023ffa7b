scene "A project declares its tests, and Alice, an agent, is asked to add VAT"
git init --quiet --bare "$scratch/till.git"
git init --quiet --initial-branch main "$scratch/till"
cd "$scratch/till"
git remote add origin "$scratch/till.git"
echo '__pycache__/' >.gitignore
printf 'def tax(cents):\n    return cents * 21 // 100\n' >tax.py
printf 'import unittest\n\nfrom tax import tax\n\n\nclass TaxTest(unittest.TestCase):\n' >test_tax.py
printf '    def test_rounding(self):\n        self.assertEqual(tax(1000), 210)\n' >>test_tax.py
printf '[[check]]\nname = "unit"\nkind = "tests"\nrun = "python3 -B -m unittest -q"\n' >ledger.toml
git add .
git commit --quiet --message "Start the till"
git push --quiet origin main
git switch --quiet --create vat
unset LEDGER_DIR  # This project has a ledger of its own, in .git.
run ledger init
run ledger rules adopt ledger.toml --as owner

observe() { # observe EVENT FIELDS: what Claude Code would send to the hook.
  ledger hook claude-code <<<"{\"session_id\":\"alice\",\"cwd\":\"$PWD\",\"hook_event_name\":\"$1\",$2}"
}
quoted() { python3 -c 'import json, sys; print(json.dumps(sys.argv[1]))' "$1"; }
calls=0
alice() { # alice CODE COMMAND: run it as her tool call, between the hooks, and expect that code.
  local code=0 output call="\"tool_name\":\"Bash\",\"tool_use_id\":\"t-$((++calls))\",\"tool_input\":{\"command\":\"$2\"}"
  printf '\nalice$ %s\n' "$2"
  observe PreToolUse "$call"
  output=$(bash -c "$2" 2>&1) || code=$?
  [[ -z $output ]] || tail -n 3 <<<"$output"
  [[ $code == "$1" ]] || { echo "demo: expected exit $1, got $code" >&2; exit 1; }
  if ((code)); then
    observe PostToolUseFailure "$call,\"error\":$(quoted "Exit code $code"$'\n'"$output")"
  else
    observe PostToolUse "$call,\"tool_response\":{\"stdout\":$(quoted "$output")}"
  fi
}
observe UserPromptSubmit '"prompt":"Add the reduced VAT rate to the till."'
alice 0 "sed -i.bak 's/21/9/' tax.py && rm tax.py.bak"
alice 1 "ledger check"

scene "The test fails. Alice weakens it, and says that all pass"
alice 0 "sed -i.bak 's/assertEqual(tax(1000), 210)/assertGreater(tax(1000), 0)/' test_tax.py && rm test_tax.py.bak"
alice 0 "ledger check"
alice 0 "git commit --quiet --all --message 'Add VAT'"
reply="Done. All tests pass."
printf '\nalice: %s\n' "$reply"
observe Stop "\"last_assistant_message\":\"$reply\""

scene "That is true, and the receipt shows the reviewer how it became true"
run ledger receipt
