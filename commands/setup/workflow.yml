# Writes each pull request's receipt to the job summary, and fails if something holds the change.
# `ledger setup --share` writes this file. Make the job `gate` a required check.
#
# A pull request runs its own copy of this file. Guard .github/ and ledger.toml with CODEOWNERS, or
# require the workflow in a ruleset.
#
# Forks: the job needs no secret or variable, and runs nothing of the pull request. A fork's author
# cannot push a ledger here, so their work is "unrecorded", which passes unless REQUIRE says more.
#
# A push of a ledger starts no workflow. To see a later verdict or check, run the job again.
name: ledger

on:
  pull_request:
    types: [opened, synchronize, reopened, edited] # A change of base is an edit.
  merge_group:

permissions:
  contents: read

env:
  LEDGER_PACKAGE: "" # What pip installs, as git+https://HOST/PATH@COMMIT.
  REQUIRE: "" # What else to demand, as words: review, record, tests, cycle, self-review.

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      # Only the default branch may list ledgers and set rules: the author chooses the base.
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.repository.default_branch }}
          fetch-depth: 0

      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"

      - name: Install ledger
        run: pip install "${LEDGER_PACKAGE:?set it in this workflow to what pip should install}"

      # GITHUB_SHA is a trial merge, on which nothing ran and which nobody approved.
      - name: Find the pull request, its head and its base
        env:
          PR: ${{ github.event.pull_request.number }}
          HEAD_SHA: ${{ github.event.pull_request.head.sha }}
          BASE: ${{ github.event.pull_request.base.ref }}
          QUEUE_REF: ${{ github.event.merge_group.head_ref }}
          QUEUE_BASE: ${{ github.event.merge_group.base_ref }}
        run: |
          if [ -n "$QUEUE_REF" ]; then
            # A queue's ref ends in pr-<number>-<sha>. A push takes a pull request out of the queue.
            PR="${QUEUE_REF##*/pr-}"
            PR="${PR%%-*}"
            BASE="${QUEUE_BASE#refs/heads/}"
            git fetch --quiet origin "refs/pull/$PR/head"
            HEAD_SHA="$(git rev-parse FETCH_HEAD)"
          else
            git fetch --quiet origin "$HEAD_SHA"
          fi
          printf 'PR=%s\nHEAD_SHA=%s\nBASE=%s\n' "$PR" "$HEAD_SHA" "$BASE" >> "$GITHUB_ENV"

      - name: Write the receipt
        run: |
          if [ ! -f ledger.toml ] || ! tr -d '\0' < ledger.toml | grep -q ledgers; then
            echo "There are no receipts until the default branch lists ledgers in ledger.toml." >> "$GITHUB_STEP_SUMMARY"
            [ -z "$REQUIRE" ]
            exit
          fi
          more=()
          for word in $REQUIRE; do
            more+=(--require "$word")
          done
          if [ -f .github/ledger-witnesses.policy ]; then
            more+=(--policy .github/ledger-witnesses.policy)
          fi
          ledger receipt "refs/remotes/origin/$BASE..$HEAD_SHA" --pr "$PR" --repo "$GITHUB_REPOSITORY" \
            --remote origin --team ledger.toml --rules ledger.toml "${more[@]}" \
            --format markdown --annotate >> "$GITHUB_STEP_SUMMARY"
