gate() { # gate PERSONA RUN TIER: ask the gate, and show only its decision.
  printf '\n$ ledger skill self-review-impl-%s   # run %s, tier %s, round 1\n' "$@"
  printf '{"okrId":"OKR-1","runId":"%s","tier":"%s","round":1}' "$2" "$3" |
    ledger skill "self-review-impl-$1" | grep -o '"shouldProceed":[a-z]*'
}
review() { # review AGENT PERSONA RUN
  run ledger emit gate.review --stream "gate/$3" --as "$1" \
    --data "{\"persona\":\"impl-$2\",\"round\":1,\"score\":0.9,\"severity\":\"MINOR\"}"
}
mkdir -p .cheshire/prompts/implementation
echo "Check the design." | tee .cheshire/prompts/implementation/{architect,security}-review.md >/dev/null

scene "alice asks the gate before each review. bob skips it for the security review"
for persona in architect security; do
  gate $persona IMPL-login supervised
  review alice $persona IMPL-login
done
gate architect IMPL-export supervised
review bob architect IMPL-export
review bob security IMPL-export

scene "Replay verifies the chain, and names the rule that bob broke"
expect 1 ledger replay
