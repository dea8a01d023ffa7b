scene "Alice asks Bob for a review, and the heads come from git"
git init --quiet --bare "$scratch/shop.git"
git init --quiet --initial-branch main "$scratch/shop"
cd "$scratch/shop"
git remote add origin "$scratch/shop.git"
push_change() {
  echo "$1" >>cart.py
  git add cart.py
  git commit --quiet --message "$1"
  git push --quiet origin HEAD
}
push_change "Start the shop"
git switch --quiet --create discounts
push_change "$(printf 'Add discounts\n\nA code takes a share off the total.')"
run ledger review request --pr 7 --to bob --as alice
run ledger review feedback --pr 7 --finding "P1: cart.py:2: Refuse a negative discount" --as bob
push_change "Refuse a negative discount"
run ledger review addressed --pr 7 --summary "Negative discounts are refused" --as alice
run ledger review request --pr 7 --as alice
expect 1 ledger review lgtm --pr 7 --as alice
run ledger review lgtm --pr 7 --as bob
run ledger review check --pr 7 --head "$(git rev-parse HEAD)"

scene "Alice pushes once more, so the approval is for another commit and the merge is refused"
push_change "Slip in one more change"
expect 1 ledger review check --pr 7 --head "$(git rev-parse HEAD)"
expect 1 ledger review merge --pr 7 --as owner
run ledger review status

scene "A human sanctions a third round, Bob approves the new commit, and it is merged"
expect 1 ledger review request --pr 7 --reason "A late fix" --as alice
run ledger review sanction --pr 7 --scope "Review the late change" --as owner
run ledger review request --pr 7 --as alice
run ledger review lgtm --pr 7 --as bob
run ledger review merge --pr 7 --as owner
run ledger replay --stream loop/default/local/shop/7
run ledger commits
