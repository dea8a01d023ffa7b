# Gates each pull request on the team's ledgers. Copy it to .github/workflows/, pin the package in
# .github/ledger-requirements.txt, and make the job `gate` a required check. See docs/sharing.md.
#
# A pull request runs its own copy of this file. Guard .github/ with CODEOWNERS, or require the
# workflow in a ruleset.
#
# Forks: the job needs no secret or variable, and runs nothing of the pull request. A fork's author
# cannot push a ledger here, so the review must be recorded in a listed one.
#
# A push of a ledger starts no workflow. Push with rerun-gate.sh, which runs this one again.
name: ledger

on:
  pull_request:
    types: [opened, synchronize, reopened, edited] # A change of base is an edit.
  merge_group:

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      # Only the default branch may list ledgers and set rules: the author chooses the base.
      # The whole history shows whether the base has the commits that the review left out.
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.repository.default_branch }}
          fetch-depth: 0

      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"

      - name: Install ledger
        run: pip install --requirement .github/ledger-requirements.txt

      # GITHUB_SHA is a trial merge, which nobody approved.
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

      - name: Ask the ledgers
        run: |
          more=()
          if [ -f .github/ledger-rules.toml ]; then
            more+=(--rules .github/ledger-rules.toml)
          fi
          if [ -f .github/ledger-witnesses.policy ]; then
            more+=(--policy .github/ledger-witnesses.policy)
          fi
          ledger review check --remote origin --team .github/ledger-team.toml \
            --repo "$GITHUB_REPOSITORY" --pr "$PR" --head "$HEAD_SHA" --base "$BASE" "${more[@]}"
