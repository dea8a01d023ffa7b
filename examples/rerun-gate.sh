#!/bin/sh
# Pushes the ledger, and has GitHub ask the gate again about one pull request: rerun-gate.sh 7
#
# A push of the ledger starts no workflow. Without this, the check stays red after an approval, and
# stays green after one is withdrawn. It needs `gh`, with the right to run workflows.
set -eu
pr=${1:?usage: rerun-gate.sh PR}

ledger push

head=$(gh pr view "$pr" --json headRefOid --jq .headRefOid)
branch=$(gh pr view "$pr" --json headRefName --jq .headRefName)
run=$(gh run list --workflow ledger.yml --branch "$branch" --json databaseId,headSha \
  --jq "map(select(.headSha == \"$head\"))[:1][].databaseId")
if [ -z "$run" ]; then
  echo "The gate has not run on $head. Edit the pull request's description to start it." >&2
  exit 1
fi

# A run that is under way may have read the ledger before this push, and cannot be restarted yet.
gh run watch "$run" >/dev/null
gh run rerun "$run"
