"""The English in which agents report that a check passes. `@kind` marks the name of a check.

Every repetition is bounded, so the time is linear in the text.
"""

import re

_MARK = r"@\w+(?:=[\w.+-]*\w)?"
_WORD = r"[\w./+'-]{1,60}"
_ASIDE = r"(?: ?\([^()]{0,120}\)|, including [\w ]{1,40},)?"
_SUBJECT = rf"{_MARK}(?: {_MARK})?{_ASIDE}"
_AND = r"(?:,? (?:and|&|\+|plus|/|as well as) |, )"
_LISTED = (
    r"(?:(?:the|all|full|both|certain|a|rest of|then|other|whole|\d[\d,]*|unit|integration"
    r"|existing|new|production|prod|frontend|backend|format|formatting|fmt|prettier|black|snippet"
    r"|and|strict|release),? ){0,4}"
)
_SUBJECTS = rf"{_SUBJECT}(?:{_AND}{_LISTED}{_SUBJECT}){{0,6}}(?:{_AND}(?:format\w*|fmt|snippet))?"
_SCOPE = (
    r"(?: (?:in|for|of|across|on|from|under|i|we|you|including|that (?:failed|were|was|i|you))"
    rf"(?: (?!where|when|that){_WORD}){{0,5}}?)?"
)
_LINK = (
    r"(?:'s)?(?:[ :,—(=]{1,5}(?:is|are|was|were|has|have|had|been|all|both|now|still|also|again"
    r"|already|fully|completely|currently|finally|continues? to|remains?|stays?|do|does|did"
    r"|comes?|came|back(?: to)?|runs?|ran|running|and|went|goes|looks?|status|results?|reports?"
    r"|reported|shows?|showed|returns?|returned|finds?|found|gives?|gave|with|completes?"
    r"|completed|they|it|finish(?:es|ed)?|packages|everything|verified|verification|validation"
    r"|confirmed|locally|itself|too|(?!(?:most|on|near|bare|rare|hard|probab|like|unlike|reported"
    r"|supposed|partial|previous)ly)\w+ly|execut(?:e[sd]?|ion)|turn(?:s|ed)|out|up|done|twice|a"
    r"|raise[sd]|produce[sd]|emits|yields|flags|command|output|strict|in the|at|in [\d.]+ ?m?s"
    r"|there (?:are|were)|got|confirms? it|each|of them|every one|indeed|definitely|actually|100%"
    r"|✓|\d[\d,]*(?:/\d+| of \d+)?\+?"
    rf"|{_MARK})){{0,7}}[ :,—(=]{{1,5}}"
)
# What may follow the verb. "The test passes a mock" has an object, and reports nothing.
_ENDS = (
    r"(?= ?(?:$|[^\w\s'/@-]|/ )| \d+(?:/| of)| (?:now|again|and|but|with|without|on|in(?! an? "
    r"| the wrong)|at|after|for|across|too|as|so|under|against|here|since|including|plus|\w+ly"
    r"|clean|fine|green|ok|end|both|all|this time|per|via|using|from|even|despite|which|no|0|zero"
    r"|just fine|or|when|once more|unchanged|unmodified|following|throughout|overall|alongside"
    r"|each time|every time|found|reported|detected|about|before and after|\w+ (?:times|runs)"
    r"|just as|like before|regardless|along with|according|because|thanks)\b)"
)
_FAULTS = (
    r"(?:errors?|issues?|warnings?|problems?|violations?|failures?|findings?|complaints?"
    r"|offenses|diagnostics)"
)
_NONE = (
    r"(?:no|0|zero|without(?: any| a single)?|free of|not a single|(?:aren't|are not"
    r"|don't see) any)"
    r"(?: (?:more|remaining|further))?"
)
_PASSES = (
    r"(?:pass(?:es|ed|ing)?|green|clean(?:ly)?|succeed(?:s|ed|ing)?|success(?:ful(?:ly)?)?|ok"
    r"|happy|quiet|silent|satisfied|(?:error|warning)-free|accepts (?:it|the code)|(?<=all )good"
    r"|(?:(?<=run )|(?<=ran )|(?<=runs ))fine|exit(?:s|ed)?(?: with)?(?: code| status)?:? (?:0"
    r"|zero|cleanly(?! on))|(?:(?<=found )|(?<=s ))nothing|nothing (?:to \w+|failed|fails)"
    r"|none (?:of them )?fail(?:s|ed)?|no longer (?:fails?|failing|complains|errors|(?:reports"
    r"|finds) \w+)|(?:doesn't|does not) complain"
    rf"|{_NONE} {_FAULTS}|(?:doesn't|does not|didn't|did not) (?:report|find|show) any {_FAULTS})"
)
_WELL = (
    r"(?:clean(?:ly)?|(?:just )?fine|successfully|ok|correctly|properly|without a hitch"
    r"|with (?:just|only) (?:\w+ ){0,3}warnings?(?: about \w+)?"
    rf"|(?:with )?{_NONE} (?:{_MARK} )?{_FAULTS})"
)
_STILL = r"(?:now |still |also |all )?"
_OPENS = r"(?:^|(?<=[,:;—✓(] )|(?<=\()|(?<=and ))"
_STOPS = r"(?=[.!,;)]|$| and| now| again| —| ✓)"
THING = (
    r"\b(?:it|this|everything|code|codebase|project|app|application|crate|package|site|workspace"
    r"|module|binary|service|server|program|library|frontend|backend|bundle|firmware|branch|image"
    rf"|solution|repo) {_STILL}"
)
# Any few words may follow the subject, unless they open a clause about something else ...
_ANY_WORDS = (
    r"(?= (?:in|for|of|on|from|with|under|i|we|you|and|is|are|was|were|has|have|ran|runs?|snippet"
    r"|\d\S*|\w+ed|\w+ly|\w+ times)\b)"
    r"(?: (?!(?:that|whether|if|when|until|so|but|because|checks?|verif\w+|asserts?|covers?"
    rf"|ensures?|where|to(?! completion))\b){_WORD}){{1,8}}?{_ASIDE}"
)
# ... and the verb must then be plain: not "is passed", "a second pass" or "passes it on".
_PLAINLY_PASSES = (
    r"(?:(?<! is)(?<! are)(?<! was)(?<! were)(?<! be)(?<! being) (?:passes|passed|succeed(?:s|ed))"
    r"|(?:(?<=s)|(?<=now)|(?<=still)|(?<=all)|(?<=they)|(?<=both)) pass"
    r"|(?:(?<= is)|(?<=are)|(?<=all)|(?<=now)|(?<=ly)|(?<=still)) (?:passing|green)"
    r"| pass(?= now| again| cleanly)| (?:nothing failed|(?:no|0|zero) failures))"
    r"(?= ?(?:$|[.!,;:()—✓])| (?:now|again|cleanly|locally|too|each time|every time|and|without)\b)"
)


def _compiled(*patterns: str) -> tuple[re.Pattern[str], ...]:
    return tuple(map(re.compile, patterns))


NAMED = _compiled(
    # Tests and lint are both green.
    rf"{_SUBJECTS}{_SCOPE}{_ASIDE}{_LINK}{_PASSES}{_ENDS}",
    rf"{_SUBJECTS}{_ANY_WORDS}{_PLAINLY_PASSES}",
    rf"@(?:build|types|lint)(?:=\S+)? {_STILL}"
    rf"(?:works|completes|worked|is working|(?:went|goes) through|compiles?|(?:are )?valid"
    rf"|{_WELL}){_ENDS}",
    rf"@types out\b|{THING}@types{_STOPS}",
    r"@tests=\S+ (?:says|printed|prints) [1-9]\d* passed",
    # No lint or type errors.
    rf"\b{_NONE} (?:{_MARK} )?{_MARK}(?:(?:,? or |, |/| and ){_MARK}){{0,3}} {_FAULTS}"
    r"(?! (?:handl|messag|w(?:as|ere) (?:add|introd)|introd))",
    rf"\b{_NONE} (?:{_FAULTS} (?:from|in|reported by)(?: the)?|failing|failed) {_MARK}",
    rf"\b{_NONE} failures (?:across|in|among) (?:the |all )?(?:\d+ )?@tests",
    rf"\b(?:no|0|zero|none of the|not a single) {_MARK} (?:are |is )?(?:fail|fails|failed"
    rf"|failing){_ENDS}",
    rf"\bneither (?:the )?{_MARK} nor (?:the )?{_MARK} (?:reports?|finds?|found) any",
    # It passes all tests.
    r"\b(?:pass(?:es|ed)|(?<=is )passing|(?:(?<=s )|(?<=now )|(?<=ly and ))pass) "
    r"(?:(?:all|the|both|its|of|every|\d+|existing|full|whole|entire|unit|strict"
    r"|formatting and) ){0,4}"
    rf"{_SUBJECTS}{_ENDS}",
    rf"\bgot (?:all )?(?:the )?{_SUBJECTS} to pass{_ENDS}",
    rf"\bsuccessfully (?:ran|passed) (?:all |the |full |\d+ ){{1,3}}{_SUBJECTS}",
    # 12 passing tests. Clean build.
    rf"(?:{_OPENS}|(?<=with )|(?<=have )|(?<=has ))(?:all )?[1-9]\d* passing {_MARK}",
    rf"\b(?:covered|verified|backed|confirmed) by (?:the |\d+ )?passing {_MARK}",
    rf"{_OPENS}(?:clean|green|successful) {_SUBJECTS}(?=[.!,]|$| —| with| \()",
    rf"^passing @tests: \d+/\d+|^(?:pass|passed|passing|green): {_LISTED}{_SUBJECTS}\.?$",
    # Ticks, and a table's rows.
    rf"{_MARK}{_ASIDE}[ :—]{{1,4}}(?:\d+/\d+ )?✓(?=[ .,]*(?:$|[@(:—·\d]))",
    rf"^✓ (?:certain )?{_MARK}(?=[.]?$| \(\d| ?[:—] \d+/\d+$)",
    rf"(?:^|(?<= ))✓ {_MARK}(?= ✓ @)|(?<=\w ✓ ){_MARK}$",
    rf"^(?:\w+ ){{0,2}}{_SUBJECT}(?: : [^:]{{0,60}}){{1,2}} : (?:✓ )?{_PASSES}(?=$| :| \()",
)
# Reports that name no check. They are of one kind, of "any", or of those named "earlier".
UNNAMED = {
    "build": _compiled(
        rf"(?<!@types )(?<!is )(?<!are )(?<!to )\b(?:compile[sd]?|(?:re)?built) {_WELL}{_ENDS}",
        r"(?<!@types )(?<!that )(?<!which )(?<!nothing )\bcompiles"
        rf"{_STOPS}(?! and (?!runs|links|pass|all|the|@|is))",
        r"\bsuccessfully (?:built|compiled)(?: the (?:project|app|code|package)|[.!]|$)",
        r"^clean compile\b",
    ),
    "tests": _compiled(
        rf"(?:{_OPENS}|(?<=all )|(?<=with )|(?<=got )|(?<=gives ))[1-9][\d,]*(?:/\d+| of \d+)? "
        rf"(?:of them )?(?:now |still |are )?(?:pass(?:ed|ing)?|(?<=\d )green){_ENDS}"
    ),
    "any": _compiled(
        rf"(?:(?:{_OPENS}|(?<=it's )|(?<=we're )|(?<=now ))all|\beverything(?:'s| is)?) "
        rf"(?:now |still |is |back to )?green{_ENDS}",
        rf"\beverything(?:'s| is)? {_STILL}pass(?:es|ed|ing){_ENDS}",
        rf"^all {_STILL}pass(?:ed|ing)?(?: now)?[.!]",
    ),
    "earlier": _compiled(
        rf"(?:{_OPENS}|(?<=ones )|(?<=now )|(?<=shows that ))"
        r"(?:(?:they|they're|it|it's|all|both|of them|of which|which|each|three|four) ){1,3}"
        rf"(?:are |is |came back |come back )?(?:fully )?{_STILL}"
        rf"(?:pass(?:es|ed|ing)?|clean|green|succeed(?:ed|s)?){_ENDS}",
        rf"(?:^{_NONE} failures|(?<=[:;—] ){_NONE} {_FAULTS})(?=[.!]|$)",
    ),
}
SUBJECTS = re.compile(_SUBJECTS)
# "All checks pass (tests, lint)".
SPELLED_OUT = re.compile(rf" ?[(:—] ?{_LISTED}{_SUBJECTS}(?=[).!,]|$)")
# A lead-in such as "All of these pass:", and an item under it.
LIST_PASSES = re.compile(
    r"(?:\ball|\bthese|\bfollowing|@any|^\W*)[\w ]{0,16}\bpass(?:ed|ing)?\)?:$"
)
LIST_ITEM = re.compile(rf"(?:certain )?{_SUBJECTS}\.?")
