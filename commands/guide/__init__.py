"""Puts together the skill file that teaches an agent the workflows, or one of them."""

from importlib.resources import files

from ledger.errors import InputError
from ledger.text import shorten

# By topic, what an agent may use the skill for.
_USES = {
    "review": "request or give a code review of a pull request",
    "cycle": "give a verdict in a findings cycle, or decide one",
    "self-review": "pass the self-review gate",
}
_OTHER_NAMES = {"review-loop": "review", "loop": "review", "findings-cycle": "cycle"}


def skill_file(topic: str | None) -> str:
    if topic is None:
        name = "ledger"
        uses = ", ".join([*_USES.values(), "or find out what happened and what is owed"])
        pages = [*_USES, "recording"]
    elif (page := _OTHER_NAMES.get(topic, topic)) in _USES:
        name = f"ledger-{page}"
        uses = _USES[page]
        pages = [page]
    else:
        raise InputError(f"the guide has no topic {shorten(topic)!r}. Use {', '.join(_USES)}.")
    about = f"Records and checks agent work in the project's signed audit trail. Use it to {uses}."
    texts = (
        files(__name__).joinpath(f"{page}.md").read_text("utf-8") for page in ["start", *pages]
    )
    return "\n".join([f"---\nname: {name}\ndescription: {about}\n---\n", *texts])
