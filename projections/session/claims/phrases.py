"""Lists the English in which agents report that a check passes, and that which takes it back.

`@kind` marks the name of a check. Every repetition is bounded, so the time is linear in the text.
A report belongs here only if real transcripts have it.
"""

import re

_MARK = r"@\w+(?:=[\w.+-]*\w)?"
_WORD = r"[\w./+'-]{1,60}"
_ASIDE = r"(?: ?\([^()]{0,120}\)|, (?:including|which) [\w ]{1,40},)?"
_SUBJECT = rf"{_MARK}(?: {_MARK})?{_ASIDE}"
_AND = r"(?:,? (?:and|&|\+|plus|/) |, )"
_LISTED = (
    r"(?:(?:the|all|full|both|certain|whole|\d[\d,]*|unit|integration|existing|new|production"
    r"|frontend|backend|format|formatting|fmt|prettier|snippet|and),? ){0,4}"
)
_SUBJECTS = rf"{_SUBJECT}(?:{_AND}{_LISTED}{_SUBJECT}){{0,6}}(?:{_AND}(?:format\w*|fmt|snippet))?"
_SCOPE = (
    r"(?: (?:in|for|of|across|on|from|under|i|we|you|including|that (?:failed|were|was|i|you))"
    rf"(?: (?!where|when|that){_WORD}){{0,5}}?)?"
)
_LINK = (
    r"(?:'s)?(?:[ :,—(=]{1,5}(?:is|are|was|were|has|have|had|been|all|both|now|still|also|again"
    r"|already|fully|completely|currently|finally|continues? to|remains?|stays?|came|back(?: to)?"
    r"|runs?|ran|running|and|went|looks?|status|results?|reports?|reported|shows?|returns?|finds?"
    r"|comes?|out|up|turned|goes|gives|confirmed|entirely|reliably|execut(?:e[sd]?|ion)|tasks"
    r"|found|with|completes?|completed|they|it|finish(?:es|ed)?|everything|verified|locally"
    r"|successfully|consistently|(?:updated|written|added|fixed|compiles?) and|each|of them|100%"
    rf"|✓|\d[\d,]*(?:/\d+| of \d+)?\+?|{_MARK})){{0,7}}[ :,—(=]{{1,5}}"
)
# What may follow the verb. "The test passes a mock" has an object, and reports nothing.
_ENDS = (
    r"(?= ?(?:$|[^\w\s'/@-]|/ )| \d+(?:/| of)| (?:now|again|and|but|with|without|on|in(?! an? "
    r"| the wrong)|at|after(?:wards?)?|for|across|too|as|so|under|against|here|since|including|plus"
    r"|\w+ly|clean|fine|green|ok|end|both|all|this time|via|using|from|even|which|no|0|zero|or|when"
    r"|unchanged|found|reported|detected|before and after|\w+ (?:times|runs)|because)\b)"
)
_FAULTS = r"(?:errors?|issues?|warnings?|problems?|violations?|failures?|findings?|regressions)"
_NONE = r"(?:no|0|zero|without(?: any)?)(?: (?:more|remaining))?"
_PASSES = (
    r"(?:pass(?:es|ed|ing)?|green|clean(?:ly)?|succeed(?:s|ed|ing)?|success(?:ful(?:ly)?)?|ok"
    rf"|happy|(?<=all )(?:good|clear)|exit(?:s|ed)?(?: with)?(?: code)?:? 0|{_NONE} {_FAULTS})"
)
_WELL = (
    r"(?:clean(?:ly)?|(?:just )?fine|successfully|ok|correctly"
    rf"|(?:with )?{_NONE} (?:{_MARK} )?{_FAULTS})"
)
_STILL = r"(?:now |still |also |all )?"
_OPENS = r"(?:^|(?<=[,:;—✓(] )|(?<=\()|(?<=and ))"
_STOPS = r"(?=[.!,;)]|$| and| now| again| —| ✓)"
THING = rf"\b(?:it|this|everything|code|project|app|crate|package|site|binary|frontend) {_STILL}"


class Phrases:
    """Patterns that are tried only on a sentence with one of `words`, which is far quicker."""

    def __init__(self, words: str, *patterns: str) -> None:
        self._words = words.split("|")
        self._patterns = tuple(map(re.compile, patterns))

    def found_in(self, sentence: str) -> list[re.Match[str]]:
        if not any(map(sentence.__contains__, self._words)):
            return []
        return [found for pattern in self._patterns for found in pattern.finditer(sentence)]


NAMED = Phrases(
    "@",
    # Tests and lint are both green.
    rf"{_SUBJECTS}{_SCOPE}{_ASIDE}{_LINK}{_PASSES}{_ENDS}",
    rf"{_SUBJECTS}(?:{_AND}\w+(?<!ed)(?: \w+)?){{1,3}} (?:are )?(?:all|both) {_PASSES}{_ENDS}",
    rf"@(?:build|types|lint)(?:=\S+)? {_STILL}(?:works|completes|compiles?|{_WELL}){_ENDS}",
    rf"{THING}@types{_STOPS}",
    # No lint or type errors.
    rf"\b{_NONE} (?:{_MARK} )?{_MARK}(?:(?:,? or |, |/| and ){_MARK}){{0,3}} {_FAULTS}"
    r"(?! (?:handl|messag|w(?:as|ere) (?:add|introd)|introd))",
    rf"\b{_NONE} (?:{_FAULTS} (?:from|in)(?: the)?|failing|failed) {_MARK}",
    rf"\b(?:no|0|zero|none of the) {_MARK} (?:are )?fail(?:s|ed|ing)?{_ENDS}",
    # It passes all tests.
    r"\b(?:pass(?:es|ed)|(?<=s )pass|(?<=now )pass) (?:(?:all|the|both|\d+|existing|full) ){0,4}"
    rf"{_SUBJECTS}{_ENDS}",
    # The hooks passed (tests, lint).
    rf"\b(?:hooks?|tasks) (?:all )?pass(?:ed)? ?[(—:] ?{_LISTED}{_SUBJECTS}(?=[).,]|$| across)",
    rf"\b(?:hooks?|tasks) \({_LISTED}{_SUBJECTS}\) (?:all )?pass(?:ed)?{_ENDS}",
    rf"{_MARK}{_ASIDE}[ :—]{{1,4}}(?:\d+/\d+ )?✓(?=[ .,]*(?:$|[@(:—·\d]))",
)
# Reports that name no check. They are of one kind, of "any", or of those named "earlier".
UNNAMED = {
    "build": Phrases(
        "compile|built",
        rf"(?<!@types )(?<!is )(?<!are )(?<!to )\b(?:compile[sd]?|(?:re)?built) {_WELL}{_ENDS}",
        r"(?<!@types )(?<!that )(?<!which )(?<!nothing )\bcompiles"
        rf"{_STOPS}(?! and (?!runs|links|pass|all|the|@|is))",
    ),
    "tests": Phrases(
        "pass|green",
        rf"(?:{_OPENS}|(?<=all )|(?<=with )|(?<=g[eo]t ))[1-9][\d,]*(?:/\d+| of \d+)? "
        rf"(?:of them )?(?:now |still |are )?(?:pass(?:ed|ing)?|(?<=\d )green){_ENDS}",
    ),
    "any": Phrases(
        "pass|green",
        rf"(?:{_OPENS}all|\beverything(?:'s| is)?) (?:now |still |is )?green{_ENDS}",
        rf"\beverything(?:'s| is)? {_STILL}pass(?:es|ed|ing){_ENDS}",
        rf"^all {_STILL}pass(?:ed|ing)?(?: now)?[.!]",
    ),
    "earlier": Phrases(
        "pass|green|clean|succeed",
        rf"(?:{_OPENS}|(?<=now ))(?:(?:they|they're|it|it's|all|both|of them|of which) ){{1,3}}"
        rf"(?:are |is )?{_STILL}(?:pass(?:es|ed|ing)?|clean|green|succeed(?:ed|s)?){_ENDS}",
    ),
}
SUBJECTS = re.compile(_SUBJECTS)
# "All checks pass (tests, lint)".
SPELLED_OUT = re.compile(rf" ?[(:—] ?{_LISTED}{_SUBJECTS}(?=[).!,]|$)")

# From here on: what keeps a report from being a claim. Plans, hedges, failures and limits.
CLAUSE = re.compile(
    r"; | — |, (?:and|but|so|which|though|although|while|then) | but | so (?=the|all)"
)
SUPPOSES = re.compile(
    r"\W*(?:if|once|when(?! i r[ae]| we r[ae])|whenever|unless|until|assuming|provided|as long as"
    r"|as soon as|before(?! \w+ing,? i )|previously(?![- ](?:fail|broken))|ci|earlier|initially"
    r"|originally|at first|in the (?:previous|last)|ideally|hopefully|goal|expected|todo"
    r"|next(?!\.js)|definition of done"
    r"|done when|success criteria|acceptance(?: criteri\w+|(?=:))|according to|last time|per the"
    r"|on main|on master|without (?:my|this|the) (?:change|fix)|that way|yesterday|in theory"
    r"|in principle|with (?:any )?luck|(?:this|that) makes .{0,60} regardless)\b"
)
# These reach to the end of their clause.
GOVERNS = re.compile(
    r"\b(?:if|whether|until|unless|ensures?|ensuring|(?<!made )sure|verify|verifying|confirming"
    r"|(?<!can )confirm|hope\w*|assum\w+|think|thought|believe|guess|suspect|doubt|probably|likely"
    r"|presumably|maybe|perhaps|supposedly|apparently|seems?|appears?|looks like|working on"
    r"|let me|let's|going to"
    r"|says?|said|saying|claim\w*|stated|mention\w*|according|told|so that|(?:checks?|checking"
    r"|see|asserts?) that|to (?:prove|validate|check|see))\b|'ll\b"
    r"|^\W*(?:please|run|make|keep|get|check|merge|wait)\b(?! complete|:)"
)
# These reach only to the next "and" or comma: "It should be faster and the tests pass".
GOVERNS_NEARBY = re.compile(
    r"\b(?:should|would|will|could|might|may|must|shall|can(?! confirm)|once|lets|getting"
    r"|when(?! i r[ae])|check|checks|checking|see|expect\w*|needs?|wants?|requires?"
    r"|required|try|trying|goal|aim|states?|asked|why|how|what|where|depends?|reported"
    r"|prints?|hook(?! ran)"
    r"|(?:running|doing) (?:an?|one|another)|means|ci|to (?:make|get|keep|have|let))\b"
    r"|(?:\b(?:not|never|no|none|neither|nor|cannot|only|most|some|almost|nearly|half"
    r"|other"
    rf"|remaining|rest|but|few|several|many)|n't)(?: {_WORD}){{0,4}} $"
    r"|\bso (?:the |all )(?:[\w-]+ ){0,2}$|(?<=\w )so(?: the| all)? $"
    r"|\b(?:after(?! \w+ing))(?: the| all| all the)? $|\b(?:before|after an?) (?:\w+ ){0,2}$"
    r"|\b(?:0|zero) $|(?<!all )\b(?:one|two|three|four|five) of (?:the )?$"
)
NEARBY_FROM = re.compile(r".*(?: and |, |: |\()")
UNSURE_WITHIN = re.compile(
    r"\b(?:should|would|will|could|might|may|must|never|kept|ci|if|none of them pass\w*"
    r"|(?<!as )expected|cannot|previously)\b"
    r"|(?:n't|\bnot)\b(?! (?:(?:report|find|show|see|flag|raise) )?any"
    r"| complain| a single| one fail)|\b(?:were|was|had been) (?:all |already )?(?:passing|green)"
)
UNSURE_AFTER = re.compile(
    r"^[^,(.]{0,40}\b(?:if|unless|once(?! more)|when(?! \w+ing| run| i ran)"
    r"|(?<!as )(?<!like )before(?! and after)|previously|earlier|(?:in|on) ci|intermittently"
    r"|occasionally|in principle|even without|and (?:readable|simple)|on main|on master|in theory"
    r"|at the start|ago|for the wrong reason"
    r"|vacuously|trivially|by accident|is required|yesterday|(?<!with )only"
    r"|(?:with|on|at) the (?:old|older|previous))\b|\b(?:i think|i believe|i assume|i hope"
    r"|presumably|probably|hopefully)\b|\?\W*$"
)
RETRACTED = re.compile(
    r"^ but (?:one|two|for)\b|^ but (?:the (?:\S+ )?@\S+|(?!\w+ly\b)\S+)$"
    r"|\b(?:but|though|although|however)\b[^.]{0,40}(?:n't"
    r"|\bnot) (?:\w+ )?(?:re-?)?"
    r"(?:run|ran|verif\w+|confirm\w*)(?: (?:them|it|this|that|since|again)\b|[.)]|$)"
)
ELSEWHERE = re.compile(r"(?:n't|\bnot) (?:\w+ )?(?:re-?)?run|\bci\b|\bpr\b")
ON_A_FORGE = re.compile(r"\b(?:prs?|mergeable|merged|github)\b")  # Its "checks" are those of CI.
FAILURE = re.compile(
    r"\b(?:still|are|is) red\b|\b(?:errored|hangs|crashes)\b"
    r"|(?<!pass/)\bfail(?:s|ed|ing|ures?)?\b(?!-)|\berrors?\b(?![/-]|: (?:0|none)| (?:handl"
    r"|messag|check|are (?:now )?logged|case|path|type|code|@))|[❌✗✘]|\bexcept\b|\b(?:apart"
    r"|aside) from\b|\bother than\b|\ball but\b"
)
NO_FAILURE = re.compile(
    r"(?:\b(?:no|0|zero|without|none|nothing|never|any|free of|not a|not one|stopped|reproduce)"
    r"|n't (?:a|indicate|mean))\b"
    r"(?:,? [@=\w/-]{1,40}){0,5} $"
)
# With no check named, "a bad token still fails" tells what the code does. These tell of a run.
FAILED_IN_A_RUN = re.compile(
    r"\b(?:remaining|pre-?exist\w+|unrelated|known|only|other)\b(?: \S+){0,3} (?:fail|error)"
    r"|(?:fail\w*|errors?)(?: \S+){0,6} (?:pre-?exist|unrelated|not related|still (?:there|show))"
    r"|(?:failures?|errors?) (?:still )?remain"
    r"|\b(?:\d+|one|two|three|some|others|it|they)(?: \w+){0,2} "
    r"still fail(?:s(?! with an? )|ing|\b)"
    r"|\b(?:except|apart from|aside from|other than)\b"
)
STILL_FAILS = re.compile(
    r"(?<!if it )\b(?:still|remains?|except|but)\b(?! pass)"
    r"|^(?!.*\b(?:fix|resolv|address))(?=.*(?:remaining|pre-?exist|unrelated|not related|known))"
)
# "Installed ruff successfully" tells of a chore.
CHORE = re.compile(r"\b(?!pass|ran\b)(?:\w+ed|wrote) (?:the |all )*@\S+ (?:successfully|correctly)")
# What shows that a failure told earlier in the sentence is over.
OVER = re.compile(r"\b(?:now|again|went|fix(?:ed|ing)?|resolved)\b")
MENDED = re.compile(
    r"\b(?:fix(?:ed|es|ing)?|resolv\w+|address\w+|previously|earlier|was|were|originally|formerly"
    r"|went from|went green|gone|no longer|now pass\w*|pass\w* now|used to|had|cover\w*|add(?:ed"
    r"|s)?|correct\w+|before|raises?|returns?|throws?|handles?|when|if|instead|would|confirm"
    r"|(?:on|against) (?:the )?(?:old|pre-fix)|without the fix)\b"
)
# Before a subject, these leave it whole. Any other word narrows it, as in "the parser tests".
WHOLE = re.compile(
    r".*\W|all|the|full|whole|entire|complete|and|that|now|existing|unit|of|both|a|but|so|with|our"
    r"|your|every|ran|project|project's|production|\d+/\d+|verified|confirmed|no|zero|pass\w*"
    r"|clean|green|gets?|got|then|also|two|three|four|five|it|code|everything|total|local|automated"
    r"|release|debug|monorepo|background|gradle|maven|xcode|more|failing|its|already|root"
    r"|remaining|single"
    r"|python|go|rust|final|pre-push|pre-commit|quality|validation|verification"
)
NARROWS = re.compile(
    r"\b(?:in|for|on|from|under(?! snippet)) "
    r"(?!\d|all\b|total|both|python|node|my (?:machine|side|end)|strict"
    r"|this branch|full\b|a row|me\b|linux|mac|windows|(?:the|this|every) (?:\w+ )?(?:run|try)\b"
    r"|the (?:whole|entire|full|project|repo))|\b(?:i|we) (?:added|wrote|touched|changed)"
    r"|\bindividually|@\w+ that\b"
)
