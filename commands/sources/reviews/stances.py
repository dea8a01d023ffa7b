"""What the words of a verdict say: yes, no, or yes with a condition."""

import re

from loop_ledger.commands.sources.reviews.scale import DASH, pattern

APPROVED, REJECTED = "APPROVED", "REJECTED"
HEDGED = "is hedged"

_YES = (
    r"approved?|approving|approval|lgtm|looks good(?: to me)?|ship(?: it|-ready)|patch is correct"
    r"|(?:ready|safe|good|ok|okay) (?:to|for) (?:merge|ship|go|release)|merge[- ]ready"
    r"|(?<=recommend )merg(?:e|ing)|(?:can|may) be merged|mergeable|code review passed"
)
_NO = (
    r"reject(?:ed)?|request(?:ing|ed|s)? changes?|changes? (?:are )?(?:requested|required|needed)"
    r"|(?:needs?|requires?) (?:\w++ )?(?:changes?|work|revisions?|fix(?:es)?|rework)"
    r"|(?:revisions?|fixes) (?:required|needed)|(?:do not|don't) (?:merge|ship|approve)|no[- ]go"
    r"|not (?:yet )?(?:approved?|ready|mergeable|safe to merge|lgtm)|patch is incorrect|denied|nack"
    r"|not acceptable|unacceptable|needs improvement"
)
_SUBJECT = r"i |(?:the |this )?(?:pr|plan|changes?|code|implementation) (?:is |are )?(?:\w++ and )?"
approves = pattern(rf"(?:{_SUBJECT})?(?:recommend |final )?(?:{_YES})\b").match
_PASSES = pattern(
    r"(?:pass(?:ed)?|ship|go|accept(?:ed)?|merge|ready|yes|true|clean|ok|production[- ]ready"
    r"|no changes? (?:required|needed|requested))\b"
).match
_REJECTS = pattern(rf"(?:{_SUBJECT})?(?:{_NO})\b").match
_FAILS = pattern(
    r"(?:fail(?:ed)?|block(?:ed)?|revise|rework|hold|pending|false"
    r"|(?:major|critical) issues|no(?=$|[.,!]| \W))\b"
).match
# The verdict's word must end its phrase: `APPROVED parts:` and `Reject negative sizes` are none.
_STANDS_ALONE = pattern(
    r"\s*+(?:$|[^\w\s'-]|--?\s|(?:with|for \w++|to (?:merge|deploy)|and merge|as[- ]is|it(?=\W*+$)"
    r"|(?:this|the) (?:pr|change|patch)|before|until)\b)"
).match
_OBJECT = pattern(r"^ (?:it|(?:this|the) (?:pr|pull request|changes?|patch|branch)|this)\b").sub
_CONDITION = (
    r"if|once|when|pending|provided|providing|assuming|subject to|contingent|conditional\w*+|unless"
    r"|on (?:the )?condition|as long as|only (?:if|after|once|when|for)|except|"
    r"for (?:now|discussion|(?:\w++[ -])?review|rework|revision|fixes|\w++ only)|in principle"
    r"|modulo|not for|withheld|blocked|denied|with [\w ]{1,40} (?:addressed|fixed|resolved|applied)"
)
_HEDGE_AT_ONCE = pattern(
    rf"(?:\W*+(?:for|to|and) \w++)?\W*+(?:(?:but|however)\W++)?(?:{_CONDITION})\b|\?"
    r"|(?: (?:for|to) \w++)?[ ,(]++(?:after|but|however|upon|following)\b"
    r"|(?: (?:for|to|and) \w++)?\W*+with (?!no\b|0\b)(?:(?!non-)[\w-]++ ){0,2}?(?<!optional )"
    r"(?<!suggested )(?<!non-blocking )"
    r"(?:blockers?|blocking|conditions?|changes?|fix(?:es)?|revisions?|reservations?|modifications?|corrections?)\b"
).match
sets_condition = pattern(
    r"\b(?:provided that|subject to|conditional\w*+|on (?:the )?condition|as long as|only (?:if"
    r"|after|once)"
    r"|must (?:first )?(?:be )?(?:fix|address|resolv)\w*+|(?:before|prior to) merg\w++"
    r"|fix [^.;]{1,60} first)\b"
).search
_DEMAND = pattern(
    r"(?:\b(?:must|needs? to|ha(?:s|ve) to|required?)|(?:^|\bplease )(?:fix|address|resolve))\b"
    r"[^.;]{1,80}\b(?:before|prior to) (?:(?:this|it|we|you) (?:is |can |can be )?)?merg"
    r"|\b(?:once|after) [^.;]{1,80} (?:is|are) (?:fixed|addressed|resolved), [^.;]{0,40}\bmerge"
).search
# After a yes: a no for another part, or something that is still owed.
_TAKEN_BACK = pattern(
    rf"^\W++no\W*+$|\b(?:(?!reject|denied)(?:{_NO})|(?-i:FAIL(?:ED)?|REJECT))\b(?!\W*+(?:none|0))"
    r"|\b(?:but|however)\b[^.;]{0,80}\b(?:must|ha(?:s|ve) to|needs? to)\b"
).search
_ONCE_FIXED = pattern(
    r"\b(?:once|if|after|assuming|provided|when) [^.;]{1,80}? (?:is|are|gets?) "
    r"(?:fixed|addressed|resolved|added)|\bafter (?:fixing|addressing|resolving)\b"
).search
# ArcheFlow gives a reason after a dash. `The plan holds once the key is fixed` is about the plan.
_REASON = pattern(rf"\s*+{DASH} the (?!.*\b(?:merg|ship|approv|ready))").match
_DENIED = pattern(
    r"\b(?:no|not|nothing|none|without|optional\w*+|non-blocking|nits?)\b[^.;]*+$"
).search
_CLAUSE_END = pattern(rf"(?:[.,;]| {DASH}| and(?= i )) (?=\w)").split
_QUALIFIES = pattern(
    rf"\b(?:{_CONDITION}|after|then|otherwise|with|not|fix\w*+|address\w*+|resolv\w++|should|must"
    r"|but|reject\w*+)\b"
).search
_HEDGE_BEFORE = pattern(
    r"(?:conditional|tentative|provisional|partial|probabl|likel|almost|nearly|mostly|would)\w*+ "
).match
forbids = pattern(
    r"\b(?:(?:do not|don't|must not|should not|cannot|can't) (?:be )?(?:merged?|approved?)"
    r"(?: (?:this|it|yet|until|before|as|in its|without)\b|\W*+$|[.!])"
    r"|not (?:ready|safe) (?:to|for) merg"
    r"|(?:withdraw|retract|revok|rescind)\w*+ (?:my |the |that )?(?:\w++ )?approval"
    r"|approval (?:is |was )?(?:withdrawn|retracted|revoked)|(?:i am|i'm|i) request(?:ing)? changes"
    r"|(?:i am|i'm) blocking|(?:pr|change|patch) is (?:not acceptable|unacceptable)"
    r"|verdict (?:is now|is|to) reject)"
).search


def demands_first(text: str) -> bool:
    """As in `However, the leak must be fixed before merging`."""
    match = _DEMAND(text)
    return match is not None and not (_DENIED(text[: match.start()]) or _DENIED(match[0]))


def stance_of(value: str, *, is_firm: bool, is_verdict: bool) -> str | None:
    value = re.sub(r"(?i)-with-", " with ", value)
    if no := _REJECTS(value) or (_FAILS(value) if is_firm else None):
        if re.fullmatch(r"(?i): (?:none|no|0)\W*+", value[no.end() :]):
            return None
        return REJECTED if is_firm or _STANDS_ALONE(value, no.end()) else None
    if hedge := _HEDGE_BEFORE(value):
        rest = value[hedge.end() :]
        return HEDGED if approves(rest) or (is_firm and _PASSES(rest)) else None
    if not (yes := approves(value) or (_PASSES(value) if is_firm else None)):
        return None
    rest = value[yes.end() :]
    later = sets_condition(rest) or (None if _REASON(rest) else _ONCE_FIXED(rest))
    is_choice = re.match(rf"(?i)\W*+(?:or )?(?:{_NO}|fail)\b", rest) or re.search(
        r"\bREJECTED\b", rest
    )
    if _HEDGE_AT_ONCE(_OBJECT("", rest)) or is_choice or forbids(rest):
        return HEDGED
    if any(said and not _DENIED(rest[: said.start()]) for said in (later, _TAKEN_BACK(rest))):
        return HEDGED
    is_shouted = is_verdict and yes[0].isupper() and not re.match(r" [A-Z]{2}", rest)
    return APPROVED if _STANDS_ALONE(rest) or is_shouted else None


def closing_stance(value: str) -> str | None:
    """Of a verdict that gives its reason first, as in `No blockers, ready to merge`."""
    *reasons, last = _CLAUSE_END(value)
    reason = " ".join(reasons)
    if not (reasons and (approves(last) or _REJECTS(last))):
        return None
    stance = stance_of(last, is_firm=False, is_verdict=False)
    is_qualified = _QUALIFIES(reason) or sets_condition(reason) or _TAKEN_BACK(reason)
    return HEDGED if stance == APPROVED and is_qualified else stance
