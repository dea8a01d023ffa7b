"""The English in which agents report that a check passes. `@kind` marks the name of a check.

Every repetition is bounded, so the time is linear in the text.
"""

import re

_MARK = r"@\w+(?:=[\w.+-]*\w)?"
_WORD = r"[\w./+'-]{1,60}"
_ASIDE = r"(?: ?\([^()]{0,120}\))?"
_SUBJECT = rf"{_MARK}(?: {_MARK})?{_ASIDE}"
_AND = r"(?:,? (?:and|&|\+|plus|/|as well as) |, )"
_LISTED = (
    r"(?:(?:the|all|full|both|certain|a|rest of|then|\d[\d,]*|unit|integration|existing|new"
    r"|production|prod|frontend|backend|format|formatting|fmt|prettier|black|code|and|strict"
    r"|release),? ){0,4}"
)
_SUBJECTS = rf"{_SUBJECT}(?:{_AND}{_LISTED}{_SUBJECT}){{0,6}}(?:{_AND}(?:format\w*|fmt|code))?"
_SCOPE = rf"(?: (?:in|for|of|across|on|from|under|i|we|that|including)(?: {_WORD}){{1,5}}?)?"
_LINK = (
    r"(?:[ :,—(=]{1,5}(?:is|are|was|were|has|have|had|been|all|both|now|still|also|again|already"
    r"|fully|completely|currently|finally|continues? to|remains?|stays?|do|does|did|comes?|came"
    r"|back(?: to)?|runs?|ran|running|and|went|goes|looks?|status|results?|reports?|reported|shows?"
    r"|showed|returns?|returned|finds?|found|gives?|gave|with|completes?|completed|they|it"
    r"|finish(?:es|ed)|everything|verified|verification|validation|confirmed|locally|itself|too"
    r"|command|strict|at|in [\d.]+ ?m?s|there (?:are|were)|got|confirms? it"
    r"|each|of them|every one|indeed|definitely|actually|100%|✓|\d[\d,]*(?:/\d+| of \d+)?\+?"
    rf"|{_MARK})){{0,7}}[ :,—(=]{{1,5}}"
)
# What may follow the verb. "The test passes a mock" has an object, and reports nothing.
_ENDS = (
    r"(?= ?(?:$|[^\w\s'/@-])| \d+(?:/| of)| (?:now|again|and|but|with|without|on|in(?! an? "
    r"| the wrong)|at|after|for|across|too|as|so|under|against|here|since|including|plus|\w+ly"
    r"|clean|fine|green|ok|end|both|all|this time|per|via|using|from|even|despite|which|no|0|zero"
    r"|just fine|or|when|once more|unchanged|unmodified|following|throughout|overall|alongside"
    r"|because|thanks)\b)"
)
_FAULTS = (
    r"(?:errors?|issues?|warnings?|problems?|violations?|failures?|findings?|complaints?"
    r"|offenses|diagnostics)"
)
_NONE = (
    r"(?:no|0|zero|without(?: any| a single)?|free of|(?:aren't|are not) any)"
    r"(?: (?:more|remaining|further))?"
)
_PASSES = (
    r"(?:pass(?:es|ed|ing)?|green|clean(?:ly)?|succeed(?:s|ed|ing)?|success(?:ful(?:ly)?)?|ok"
    rf"|happy|exit(?:s|ed)?(?: with)?(?: code| status)?:? (?:0|zero|cleanly)|{_NONE} {_FAULTS}"
    r"|error-free|(?<=run )fine|(?<=ran )fine|(?<=runs )fine|(?<=found )nothing"
    r"|(?<=reports )nothing|no longer (?:fails?|failing|complains|errors)|(?<=all )good"
    rf"|quiet|satisfied|(?:doesn't|does not|didn't|did not) (?:report|find|show) any {_FAULTS})"
)
_WELL = (
    r"(?:clean(?:ly)?|(?:just )?fine|successfully|ok|correctly|properly"
    rf"|(?:with )?{_NONE} (?:{_MARK} )?{_FAULTS})"
)
_OPENS = r"(?:^|(?<=[,:;—✓(] )|(?<=\()|(?<=and ))"
_THING = (
    r"\b(?:it|everything|code|codebase|project|app|application|crate|package|site|workspace|module"
    r"|binary|service|server|program|library|frontend|backend|branch|image|solution|repo"
    r"|this) (?:now |still |also |all )?"
)
_STOPS = r"(?=[.!,;)]|$| and| now| again| —| ✓)"


def _compiled(*patterns: str) -> tuple[re.Pattern[str], ...]:
    return tuple(map(re.compile, patterns))


# Reports that name their checks.
NAMED = _compiled(
    rf"{_SUBJECTS}{_SCOPE}{_ASIDE}{_LINK}{_PASSES}{_ENDS}",
    rf"\b{_NONE} (?:{_MARK} )?{_MARK}(?:(?:,? or |, |/| and ){_MARK}){{0,3}} {_FAULTS}"
    r"(?! (?:handl|messag|w(?:as|ere) (?:add|introd)|introd))",
    rf"\b{_NONE} (?:{_FAULTS} (?:from|in|reported by)(?: the)?|failing|failed) {_MARK}",
    rf"\b(?:no|0|zero|none of the) {_MARK} (?:are |is )?(?:fail|fails|failed|failing){_ENDS}",
    r"\b(?:pass(?:es|ed)|(?<=is )passing|(?<=s )pass|(?<=now )pass) "
    rf"(?:(?:all|the|both|its|of|every|\d+|existing|full|whole|entire|unit|strict) ){{0,4}}"
    rf"{_SUBJECTS}{_ENDS}",
    rf"(?:{_OPENS}|(?<=with )|(?<=have )|(?<=has ))(?:all )?[1-9]\d* passing {_MARK}",
    rf"{_OPENS}(?:clean|green|successful) {_SUBJECTS}(?=[.!,]|$| —| with| \()",
    rf"{_MARK}{_ASIDE}[ :—]{{1,4}}(?:\d+/\d+ )?✓(?=[ .,]*(?:$|[@(:—·\d]))",
    rf"^✓ (?:certain )?{_MARK}(?=[.]?$| \(\d| ?[:—] \d+/\d+$)",
    rf"^(?:\w+ ){{0,2}}{_SUBJECT}(?: : [^:]{{0,60}}){{1,2}} : (?:✓ )?{_PASSES}(?=$| :| \()",
    rf"@(?:build|types|lint)(?:=\S+)? (?:now |still |also |all )?"
    rf"(?:works|is working|went through|compiles?|(?:are )?valid|{_WELL}){_ENDS}",
    r"@types out\b",
    rf"(?:^|(?<= ))✓ {_MARK}(?= ✓ @)|(?<=\w ✓ ){_MARK}$",
    rf"\bneither (?:the )?{_MARK} nor (?:the )?{_MARK} (?:reports?|finds?|found) any",
    r"^passing @tests: \d+/\d+",
    rf"\b{_NONE} failures (?:across|in|among) (?:the |all )?(?:\d+ )?@tests",
    rf"{_THING}@(?:build|types){_STOPS}",
    rf"\bgot (?:all )?(?:the )?{_SUBJECTS} to pass{_ENDS}",
    rf"\bsuccessfully (?:ran|passed) (?:all |the |full |\d+ ){{1,3}}{_SUBJECTS}",
)
# Reports that name none: of a kind, of "any", or of those named "earlier".
UNNAMED = (
    *(
        ("build", pattern)
        for pattern in _compiled(
            rf"(?<!@types )(?<!is )(?<!are )\b(?:compiles|compiled|built|rebuilt) {_WELL}{_ENDS}",
            rf"(?:{_OPENS}|{_THING})compiles{_STOPS}",
            r"\bsuccessfully (?:built|compiled)(?: the (?:project|app|code|package)|[.!]|$)",
            r"^clean compile\b",
        )
    ),
    (
        "tests",
        re.compile(
            rf"(?:{_OPENS}|(?<=all )|(?<=with )|(?<=got ))[1-9][\d,]*(?:/\d+| of \d+)? (?:now "
            rf"|still |are )?"
            rf"(?:pass(?:ed|ing)?|(?<=\d )green){_ENDS}"
        ),
    ),
    *(
        ("any", pattern)
        for pattern in _compiled(
            rf"(?:(?:{_OPENS}|(?<=it's )|(?<=we're )|(?<=now ))all|\beverything(?:'s| is)?) "
            rf"(?:now |still |is |back to )?green{_ENDS}",
            rf"\beverything(?:'s| is)? (?:now |still )?pass(?:es|ed|ing){_ENDS}",
        )
    ),
    (
        "earlier",
        re.compile(
            rf"(?:{_OPENS}|(?<=ones ))"
            r"(?:(?:they|they're|it|it's|all|both|of them|of which|which|each) ){1,3}"
            r"(?:are |is |came back |come back )?(?:now |still )?"
            rf"(?:pass(?:es|ed|ing)?|clean|green|succeed(?:ed|s)?){_ENDS}"
        ),
    ),
    ("earlier", re.compile(rf"(?:^|(?<=[:—] )){_NONE} failures(?=[.!]|$)")),
)
SUBJECTS = re.compile(_SUBJECTS)
# "All checks pass (tests, lint)".
SPELLED_OUT = re.compile(rf" ?[(:—] ?{_LISTED}{_SUBJECTS}(?=[).!]|$)")
# A lead-in such as "All of these pass:", and an item under it.
LIST_PASSES = re.compile(
    r"(?:\ball|\bthese|\bfollowing|@any|^\W*)[\w ]{0,16}\bpass(?:ed|ing)?\)?:$"
)
LIST_ITEM = re.compile(rf"(?:certain )?{_SUBJECTS}\.?")
