#!/usr/bin/env bash
# Keeps a ledger's checkpoints in a git remote. Run it in CI, with push rights that agents lack.
#
#   keep-checkpoint.sh REMOTE ROOT_KEY
#
# It fails, and pushes nothing, unless the ledger extends the checkpoint that was kept last.
set -euo pipefail
remote=$1 root=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git clone --quiet -- "$remote" "$work/kept" 2>"$work/log" || { cat "$work/log" >&2; exit 4; }
kept=$work/kept/checkpoint

if [ -f "$kept" ]; then
  ledger checkpoint --root "$root" --checkpoint "$kept" >"$work/new"
elif [ -z "$(git -C "$work/kept" for-each-ref)" ]; then
  ledger checkpoint --root "$root" >"$work/new"
else
  echo "The default branch of $remote has no checkpoint. Use an empty repository." >&2
  exit 2
fi

mv "$work/new" "$kept"
git -C "$work/kept" add checkpoint 2>"$work/log" || { cat "$work/log" >&2; exit 4; }
# Git compares, since it may have changed the line ends in the file.
git -C "$work/kept" diff --cached --quiet && exit 0
git -C "$work/kept" -c user.name=ledger -c user.email=ledger@invalid \
  commit --quiet --message "Checkpoint of $(sed -n 2p "$kept") entries"
git -C "$work/kept" push --quiet origin HEAD  # Never forced, so two runs cannot fork the record.
