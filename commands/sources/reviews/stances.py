"""What the words of a verdict say. Only a verdict that is wholly a plain approval approves."""

import re

from loop_ledger.commands.sources.reviews.scale import DASH, pattern

APPROVED = "APPROVED"
REJECTED = "REJECTED"
QUALIFIED = "is not a plain approval"

_YES = (
    r"approved?|approving|approval|lgtm|looks good(?: to me)?|ship(?: it|-ready)|patch is correct"
    r"|(?:ready|safe|good|ok|okay) (?:to|for) (?:merge|ship|go|release)|merge[- ]ready"
    r"|(?<=recommend )merg(?:e|ing)|(?:can|may) be merged|mergeable|code review passed"
)
# These approve only after a label such as `Verdict`.
_PASS = (
    r"pass(?:ed)?|ship|go|accept(?:ed)?|merge|ready|yes|true|clean|ok|production[- ]ready"
    r"|no changes? (?:required|needed|requested)"
)
_NO = (
    r"reject(?:ed)?|request(?:ing|ed|s)? changes?|changes? (?:are )?(?:requested|required|needed)"
    r"|(?:needs?|requires?) (?:\w++ )?(?:changes?|work|revisions?|fix(?:es)?|rework)"
    r"|(?:revisions?|fixes) (?:required|needed)|(?:do not|don't) (?:merge|ship|approve)|no[- ]go"
    r"|not (?:yet )?(?:approved?|ready|mergeable|safe to merge|lgtm)|patch is incorrect|denied|nack"
    r"|not acceptable|unacceptable|needs improvement"
)
_SUBJECT = r"i |(?:the |this )?(?:pr|plan|changes?|code|implementation) (?:is |are )?"
_APPROVES = rf"(?:{_SUBJECT})?(?:recommend |final )?(?:{_YES})\b"

# A plain approval is made of these phrases, and nothing else.
_WITH_NITS = (
    r"with (?:(?:[0-9]++|a|one|two|few|some|minor|small|optional|non-blocking) )*+"
    r"(?:suggestion|nit|nitpick|comment|note|warning)s?"
)
_APPROVAL = (
    rf"(?:{_APPROVES}|(?:{_PASS})\b)(?: (?:it|(?:this|the) (?:pr|pull request|changes?|patch)))?"
    r"(?: (?:as[- ]is|and merge|(?:to|for) (?:merge|integration)))?"
)
_ALL_CLEAR = (
    r"(?:no|0) (?:(?:blocking|critical) )?(?:issues|findings|blockers|critical|high)(?: found)?"
    r"|no changes (?:required|needed) before merge|nothing to add"
)
_CHEER = r"\u2705\u2713\u2714\ufe0f\U0001f389\U0001f44d\U0001f680\U0001f7e2"
_GAP = rf"(?:[\s.,;!()\[\]{_CHEER}]|{DASH})++"
_PLAIN = (
    rf"(?:(?:{_ALL_CLEAR}){_GAP}){{0,2}}{_APPROVAL}"
    rf"(?:{_GAP}(?:{_APPROVAL}|{_WITH_NITS}|{_ALL_CLEAR})){{0,4}}"
)
_IS_PLAIN = pattern(rf"{_PLAIN}(?:[\s.!)\]|{_CHEER}]|[\"'],?)*+").fullmatch

_BREAK = rf"[\s{_CHEER}]*+(?:[.,;:!(|]|{DASH})\s*+"
_THEN_A_REASON = pattern(rf"{_PLAIN}{_BREAK}(?P<reason>\w.*)").fullmatch
_LAST_CLAUSE = pattern(rf"(?P<reason>.*)(?:[.,;]| {DASH}| and(?= i )) (?P<last>\w.*)").fullmatch
# A reason is a statement of its own. Text that goes on with the verdict's sentence, or that itself
# speaks of merging, is a part of the verdict.
_IS_NO_REASON = pattern(
    r"^(?:after|although|apart|as (?:long|soon)|aside|assuming|bar|barring|before|besides|but"
    r"|conditional\w*+|contingent|except\w*+|excluding|following|for|however|if|in|minus|modulo|no$"
    r"|not|on|once|only|or|other than|pending|provid\w++|save|so long|subject|then|though|unless"
    r"|until|upon|when|with|without|yet)\b"
    r"|\b(?:merg\w++|approv\w++|reject\w*+|must|ha(?:s|ve) to|needs? to|(?-i:FAIL\w*+))\b"
    rf"|\b(?:{_NO})\b|^(?:fix|address|resolve)\b|\bbut for\b|\?"
).search

approves = pattern(_APPROVES).match
_PASSES = pattern(rf"(?:{_PASS})\b").match
_REJECTS = pattern(rf"(?:{_SUBJECT})?(?:\w++ and )?(?:{_NO})\b").match
_FAILS = pattern(
    r"(?:fail(?:ed)?|block(?:ed)?|revise|rework|hold|pending|false"
    r"|(?:major|critical) issues|no(?=$|[.,!]| \W))\b"
).match
# The verdict's word must end its phrase: `Reject negative sizes` and `Merge sort` are none.
_STANDS_ALONE = pattern(
    r"\s*+(?:$|[^\w\s'-]|--?\s|(?:with|for \w++|to (?:merge|deploy)|and merge|as[- ]is|it(?=\W*+$)"
    r"|(?:this|the) (?:pr|change|patch)|before|until)\b)"
).match
_DEMAND = pattern(
    r"(?:\b(?:must|needs? to|ha(?:s|ve) to|required?)|(?:^|\bplease )(?:fix|address|resolve))\b"
    r"[^.;]{1,80}\b(?:before|prior to) (?:(?:this|it|we|you) (?:is |can |can be )?)?merg"
    r"|\b(?:once|after) [^.;]{1,80} (?:is|are) (?:fixed|addressed|resolved), [^.;]{0,40}\bmerge"
).search
_DENIED = pattern(
    r"\b(?:no|not|nothing|none|without|optional\w*+|non-blocking|nits?)\b[^.;]*+$"
).search
forbids = pattern(
    r"\b(?:(?:do not|don't|must not|should not|cannot|can't) (?:be )?(?:merged?|approved?)"
    r"(?: (?:this|it|yet|until|before|as|in its|without)\b|\W*+$|[.!])"
    r"|not (?:ready|safe) (?:to|for) merg"
    r"|(?:withdraw|retract|revok|rescind)\w*+ (?:my |the |that )?(?:\w++ )?approval"
    r"|approval (?:is |was )?(?:withdrawn|retracted|revoked)|(?:i am|i'm|i) request(?:ing)? changes"
    r"|(?:i am|i'm) blocking|(?:pr|change|patch) is (?:not acceptable|unacceptable)"
    r"|verdict (?:is now|is|to) reject)"
).search


def is_plain_approval(value: str) -> bool:
    """Say whether the whole of a verdict is on the short list of approvals."""
    return len(value) <= 200 and bool(_IS_PLAIN(_spaced(value)))


def demands_first(text: str) -> bool:
    """Say whether a text demands something before the merge."""
    match = _DEMAND(text)
    return match is not None and not (_DENIED(text[: match.start()]) or _DENIED(match[0]))


def stance_of(value: str, *, is_firm: bool, is_verdict: bool) -> str | None:
    """Classify words that may be a verdict. None means that they are about something else.

    APPROVED covers an approval that gives its reason. That contradicts no other approval, but
    only one that `is_plain_approval` decides a review.
    """
    value = _spaced(value)
    if no := _REJECTS(value) or (_FAILS(value) if is_firm else None):
        if re.fullmatch(r"(?i): (?:none|no|0)\W*+", value[no.end() :]):
            return None
        return REJECTED if is_firm or _STANDS_ALONE(value, no.end()) else None
    yes = approves(value)
    passes = _PASSES(value) if is_firm else None
    if not (yes or passes):
        return None
    if is_plain_approval(value):
        return APPROVED
    explained = _THEN_A_REASON(value[:200])
    if explained and not _IS_NO_REASON(value[explained.start("reason") :]):
        return APPROVED
    if yes or is_verdict or (passes and _STANDS_ALONE(value, passes.end())):
        return QUALIFIED
    return None


def closing_stance(value: str) -> str | None:
    """Classify a verdict that gives its reason first, as in `No blockers, ready to merge`."""
    clauses = _LAST_CLAUSE(value)
    if not clauses or not (approves(clauses["last"]) or _REJECTS(clauses["last"])):
        return None
    stance = stance_of(clauses["last"], is_firm=False, is_verdict=False)
    if stance == APPROVED and _IS_NO_REASON(clauses["reason"]) and not is_plain_approval(value):
        return QUALIFIED
    return stance


def _spaced(value: str) -> str:
    return re.sub(r"(?i)-with-", " with ", value)
