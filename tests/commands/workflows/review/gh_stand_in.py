"""Plays `gh pr`: it notes its arguments, and keeps one pull request in the file GH_STATE."""

import json
import os
import sys

with open(os.environ["GH_STATE"]) as file:
    state = json.load(file)
words, pr = sys.argv[1:], state["pr"]
state["calls"].append(words)
refusal = state["refuse"].get(words[1])
if refusal is None:
    if words[1] == "view":
        print(json.dumps({name: pr[name] for name in words[-1].split(",")}))
    elif words[1] in ("comment", "review"):
        pr[words[1] + "s"].append({"body": words[-1]})
    elif not state.get("queue"):
        pr.update(state="MERGED", mergeCommit={"oid": "f" * 40})
with open(os.environ["GH_STATE"], "w") as file:
    json.dump(state, file)
sys.exit(refusal)
