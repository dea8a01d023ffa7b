"""Plays `gh pr`: it notes its arguments, and keeps one pull request in the file GH_STATE."""

import json
import os
import sys

with open(os.environ["GH_STATE"]) as file:
    state = json.load(file)
words, pr = sys.argv[1:], state["pr"]
me = {"login": "me"}
state["calls"].append(words)
state["host"] = os.environ.get("GH_HOST")
refusal = state["refuse"].get(words[1])
if refusal is None:
    if words[:2] == ["api", "user"]:
        print(state.get("login", "me"))
    elif words[1] == "view":
        if os.environ.get("CLICOLOR_FORCE") or os.environ.get("GH_FORCE_TTY"):
            print("\x1b[1;38m", end="")
        print(json.dumps({name: pr[name] for name in words[-1].split(",")}))
    elif words[1] == "comment":
        pr["comments"].append({"author": me, "body": words[-1], "viewerDidAuthor": True})
    elif words[1] == "review":
        pr["reviews"].append({"author": me, "body": words[-1]})
    elif "--disable-auto" in words and state.get("queue") == "entered":
        print("! Pull request #7 is already queued to merge", file=sys.stderr)
    elif "--disable-auto" in words or state.get("queue"):
        state["armed"] = "--disable-auto" not in words
    else:
        pr.update(state="MERGED", mergeCommit={"oid": "f" * 40})
with open(os.environ["GH_STATE"], "w") as file:
    json.dump(state, file)
sys.exit(refusal)
