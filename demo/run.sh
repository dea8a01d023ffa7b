#!/usr/bin/env bash
# Drives the real commands in a scratch folder, with keys of its own. Each scene is a file here.
set -euo pipefail
scenes=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset "${!LEDGER_@}" "${!GIT_@}" RUN_ID OKR_ID INTENT_THREAD_UUID PHASE REPO_PATH OACP_HOME
export LEDGER_KEYS="$scratch/keys"
export GIT_CONFIG_GLOBAL="$scratch/gitconfig" GIT_CONFIG_SYSTEM=/dev/null
git config --global user.name Alice
git config --global user.email alice@example.com
mkdir "$scratch/project"

scene() { printf '\n=== %s\n' "$*"; }

# expect CODE COMMAND...: show a command, run it, and stop unless it exits with CODE.
expect() {
  local wanted=$1 code=0 word shown=
  shift
  for word; do
    [[ $word =~ ^[A-Za-z0-9_./:=-]+$ ]] && shown+=" $word" || shown+=" '$word'"
  done
  printf '\n$%s\n' "$shown"
  "$@" 2>&1 || code=$?
  [[ $code == "$wanted" ]] || { echo "demo: expected exit $wanted, got $code" >&2; exit 1; }
}

run() { expect 0 "$@"; }

for file in "$scenes"/[0-9]*.sh; do
  cd "$scratch/project"
  export LEDGER_DIR="$scratch/project/.ledger"
  source "$file"
done
