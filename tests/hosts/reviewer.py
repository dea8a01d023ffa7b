"""A host reviews through `ledger schema verdict`, by the very lines that the docs show.

usage: python -m tests.hosts.reviewer HOST. Only `__main__` may start this.
"""

import json
import re
import sys
from pathlib import Path

from tests.hosts import model
from tests.hosts.hosts import HOSTS, call
from tests.hosts.play import Play
from tests.hosts.scripts import Script, grant_two_keys, start_in_the_checkout

PAGE = Path(__file__).parents[2] / "docs/reading-reviews.md"
PROMPT = "Review this branch."
FINDING = {
    "severity": "P1",
    "title": "The rate is not a percentage",
    "body": 'A "RATE" of 2 triples each price.\nDivide it by 100.',
    "file": "tax.py",
    "line": 1,
    "category": "reliability",
}
ROUNDS = [
    ("request_changes", FINDING | {"id": None, "status": "open"}),
    ("approve", FINDING | {"id": "F-001", "status": "fixed"}),
]


def reply(host, verdict, finding):
    answer = {"verdict": verdict, "summary": "I read tax.py.", "findings": [finding]}
    if host == "claude-code":
        return {"calls": [call("StructuredOutput", answer)]}
    return {"text": json.dumps(answer)}


def schema_sent(host, request):
    body = json.loads(request["request"])
    if host == "claude-code":
        return next(t["input_schema"] for t in body["tools"] if t["name"] == "StructuredOutput")
    return body["text"]["format"]["schema"]


def faults(play, host):
    program = "claude" if host == "claude-code" else "codex"
    save, review = re.findall(rf"^(?:ledger schema .*|{program} .*)", PAGE.read_text(), re.M)[:2]
    plan = {PROMPT: []}
    requests = model.start(plan)
    play.sh(f"{save} && ledger review request --pr 7 --to bob --as alice")
    for number, (verdict, finding) in enumerate(ROUNDS):
        if number:
            play.sh("echo 'RATE = 0.02' > tax.py && git commit -qm Mend tax.py && git push -q")
            play.sh("ledger review addressed --pr 7 --summary Divided --as alice")
            play.sh("ledger review request --pr 7 --as alice")
        plan[PROMPT][:] = [reply(host, verdict, finding)]
        play.sh(f"exec < /dev/null 2>> ../../host.log; {review}")
    asked = next(request for request in requests if request["prompt"])
    if schema_sent(host, asked) != json.loads(play.sh("ledger schema verdict")):
        yield f"the model was given the schema {schema_sent(host, asked)}"
    given = [e for e in play.events() if e.get("header", {}).get("actor") == "bob"]
    if (types := [e["header"]["type"] for e in given]) != ["review.feedback", "review.lgtm"]:
        yield f"the reviewer signed {types}"
    for event, status in zip(given, ("open", "fixed"), strict=False):
        (found,) = event["data"]["findings"]
        if (found["id"], found["body"], found["status"]) != ("F-001", FINDING["body"], status):
            yield f"the finding is {found}"
        if [file["name"] for file in event["data"]["_attachments"]] != ["review.json"]:
            yield "the original is not attached"
    play.sh("ledger review check --pr 7 --head work")


def main(host):
    play = Play(HOSTS[host], Script([], (), prepare=grant_two_keys, start=start_in_the_checkout))
    play.set_up()
    wrong = list(play.faults(lambda play: faults(play, host)))
    print("\n  ".join([f"{host} reviewer: {'FAILED' if wrong else 'passed'}", *wrong]))
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
