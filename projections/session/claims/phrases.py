"""Lists the English in which agents report that a check passes, and that which takes it back.

`@kind` marks the name of a check. Every repetition is bounded, so the time is linear in the text.
"""

import re

_MARK = r"@\w+(?:=[\w.+-]*\w)?"
_WORD = r"[\w./+'-]{1,60}"
_ASIDE = r"(?: ?\([^()]{0,120}\)|, (?:including|which) [\w ]{1,40},)?"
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
    r"|completed|they|it|finish(?:es|ed)?|packages|tasks|everything|verified|verification|validation"
    r"|confirmed|locally|itself|too|(?!(?:most|on|near|bare|rare|hard|probab|like|unlike|reported"
    r"|supposed|partial|previous)ly)\w+ly|execut(?:e[sd]?|ion)|turn(?:s|ed)|out|up|done|twice|a"
    r"|raise[sd]|produce[sd]|emits|prints|printed|through|(?:updated|written|added|fixed) and"
    r"|compiles? and"
    r"|yields|flags|command|output|strict|in the|at|in [\d.]+ ?m?s"
    r"|there (?:are|were)|got|confirms? it|each|of them|every one|indeed|definitely|actually|100%"
    r"|✓|\d[\d,]*(?:/\d+| of \d+)?\+?"
    rf"|{_MARK})){{0,7}}[ :,—(=]{{1,5}}"
)
# What may follow the verb. "The test passes a mock" has an object, and reports nothing.
_ENDS = (
    r"(?= ?(?:$|[^\w\s'/@-]|/ )| \d+(?:/| of)| (?:now|again|and|but|with|without|on|in(?! an? "
    r"| the wrong)|at|after(?:wards?)?|for|across|too|as|so|under|against|here|since"
    r"|including|plus|\w+ly"
    r"|clean|fine|green|ok|end|both|all|this time|per|via|using|from|even|despite|which|no|0|zero"
    r"|just fine|or|when|once more|unchanged|unmodified|following|throughout|overall|alongside"
    r"|each time|every time|found|reported|detected|about|before and after|\w+ (?:times|runs)"
    r"|just as|like before|regardless|along with|according|because|thanks|any ?more)\b)"
)
_FAULTS = (
    r"(?:errors?|issues?|warnings?|problems?|violations?|failures?|findings?|complaints?"
    r"|regressions|offenses|diagnostics|objections?|trouble|failing (?:cases|ones))"
)
_NONE = (
    r"(?:no|0|zero|without(?: any| a single| a)?|free of|not one|(?:not|isn't) a single"
    r"|(?:aren't|are not"
    r"|don't see) any)"
    r"(?: (?:more|remaining|further))?"
)
_PASSES = (
    r"(?:pass(?:es|ed|ing)?|green|clean(?:ly)?|succeed(?:s|ed|ing)?|success(?:ful(?:ly)?)?|ok"
    r"|happy|quiet|silent|satisfied|(?:error|warning)-free"
    r"|accepts (?:it|the (?:code|changes?))"
    r"|(?<=all )(?:good|clear)|sail(?:s|ed) through"
    r"|stopped (?:complaining|failing)|no output(?=[.!]|$)"
    r"|(?:(?<=run )|(?<=ran )|(?<=runs ))fine|exit(?:s|ed)?(?: with)?(?: code| status)?:? (?:0"
    r"|zero|cleanly(?! on))|(?:(?<=found )|(?<=s ))nothing|nothing (?:to (?!do)\w+|failed|fails)"
    r"|none (?:of them )?fail(?:s|ed|ing)?"
    r"|no longer (?:fails?|failing|broken|complains|errors|(?:reports"
    r"|finds) \w+|has anything to \w+)|(?:doesn't|does not) complain"
    rf"|{_NONE} {_FAULTS}|(?:doesn't|does not|didn't|did not) (?:report|find|show|flag|raise) "
    rf"any(?:thing| {_FAULTS})|(?<=a )clean (?:result|run|pass|bill of health))"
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


# Of a linter or a build these tell a result. Of tests or types they may only praise the code.
_SOUND = r"(?:fine|good|healthy|content|sound)"
_MACHINE = r"(?:@(?:lint|build)\b(?:=[\w.+-]*\w)?|@\w+=[\w.+-]*\w)"
_ALL_THE = (
    r"(?:(?:all|the|both|its|of|every|\d+|existing|full|whole|entire|unit|strict"
    r"|formatting and) ){0,4}"
)
_IT = r"(?:it|the (?:project|app|code|package|crate|site|bundle|image))"


class Phrases:
    """Patterns that are tried only on a sentence with one of `words`, which is far quicker."""

    def __init__(self, words: str, *patterns: str) -> None:
        self._words = words.split("|")
        self._patterns = tuple(map(re.compile, patterns))

    def found_in(self, sentence: str) -> list[re.Match[str]]:
        if not any(map(sentence.__contains__, self._words)):
            return []
        return [found for pattern in self._patterns for found in pattern.finditer(sentence)]


_DENIALS = "no|0|zero|without|free|n't|neither"
NAMED = (
    Phrases(
        "@",
        # Tests and lint are both green.
        rf"{_SUBJECTS}{_SCOPE}{_ASIDE}{_LINK}{_PASSES}{_ENDS}",
        rf"{_SUBJECTS}{_ANY_WORDS}{_PLAINLY_PASSES}",
        rf"@(?:build|types|lint)(?:=\S+)? {_STILL}"
        rf"(?:works|completes|worked|is working|(?:went|goes) through|compiles?|(?:are )?valid"
        rf"|ran to completion|{_WELL}){_ENDS}",
        rf"{_MACHINE}(?: is| was| looks|:) {_STILL}{_SOUND}{_STOPS}",
        rf"{_SUBJECTS} (?:both |all )check out{_STOPS}",
        rf"@(?:types|tests) out{_STOPS}|@types out\b"
        rf"|@tests (?:now work{_STOPS}|work (?:now|again))",
        # The type errors are gone.
        rf"{_MARK} {_FAULTS}(?: (?:are|is|have) {_STILL}(?:gone|disappeared)|: (?:0|none)){_STOPS}",
        rf"@tests went from \d+ fail\w+ to (?:0|zero|none){_STOPS}",
        rf"{_MARK} (?:pass|success) rate(?: is|:) (?:now )?100%",
        rf"{_MARK}=\S+ (?:returns|returned|gives it|scores) (?:0|10/10){_STOPS}",
    ),
    Phrases("@types", rf"{THING}@types(?:{_STOPS}|(?= under| with))"),
    Phrases(
        _DENIALS,
        # No lint or type errors.
        rf"\b{_NONE} (?:{_MARK} )?{_MARK}(?:(?:,? or |, |/| and ){_MARK}){{0,3}} {_FAULTS}"
        r"(?! (?:handl|messag|w(?:as|ere) (?:add|introd)|introd))",
        rf"\b{_NONE} (?:{_FAULTS} (?:from|in|reported by)(?: the)?|failing|failed) {_MARK}",
        rf"\b{_NONE} failures (?:across|in|among) (?:the |all )?(?:\d+ )?@tests",
        rf"\b(?:no|0|zero|none of the|not a single) {_MARK} (?:are |is )?(?:fail|fails|failed"
        rf"|failing){_ENDS}",
        rf"\bneither (?:the )?{_MARK} nor (?:the )?{_MARK} (?:reports?|finds?|found) any",
        rf"\bran {_MACHINE} (?:(?:over|on) (?:\w+ ){{1,3}})?and it "
        rf"(?:found|reported) {_NONE} {_FAULTS}",
        rf"^nothing from (?:the )?{_MACHINE}{_STOPS}",
        rf"@(?:lint|types)\S*: \d+ files(?: checked)?, {_NONE} {_FAULTS}{_STOPS}",
    ),
    Phrases(
        "pass",
        r"@tests=\S+ (?:says|printed|prints) [1-9]\d* passed",
        # It passes all tests.
        r"\b(?:pass(?:es|ed)|(?<=is )passing|(?:(?<=s )|(?<=now )|(?<=ly and ))pass) "
        rf"{_ALL_THE}{_SUBJECTS}{_ENDS}",
        rf"\bgot (?:all )?(?:the )?{_SUBJECTS} to pass{_ENDS}",
        # 12 passing tests.
        rf"(?:{_OPENS}|(?<=with )|(?<=have )|(?<=has ))(?:all )?[1-9]\d* passing {_MARK}",
        rf"\b(?:covered|verified|backed|confirmed) by (?:the |\d+ )?passing {_MARK}",
        r"^passing @tests: \d+/\d+",
    ),
    Phrases(
        "hook|task",
        # The hooks passed (tests, lint).
        rf"\b(?:hooks?|tasks) (?:all )?pass(?:ed)? ?[(—:] ?{_LISTED}{_SUBJECTS}(?=[).,]|$| across)",
        rf"\b(?:hooks?|tasks) \({_LISTED}{_SUBJECTS}\) (?:all )?pass(?:ed)?{_ENDS}",
    ),
    Phrases(
        "clears|cleared|satisfies|survive",
        rf"\b(?:clears|cleared|satisfies|survive[sd]) (?:all|the (?:whole|full|entire)) "
        rf"{_ALL_THE}{_SUBJECTS}{_STOPS}",
    ),
    Phrases(
        "clean|green|success|pass",
        rf"\bsuccessfully (?:ran|passed) (?:all |the |full |\d+ ){{1,3}}{_SUBJECTS}",
        # Clean build. I got a green run of the suite.
        rf"{_OPENS}(?:clean|green|successful) {_SUBJECTS}(?=[.!,]|$| —| with| for| \()",
        rf"{_MARK}: clean compile\b",
        r"\b(?:got|have|gives|gave|produces|produced|back to) a (?:fully |completely )?"
        rf"(?:clean|green|passing|successful) (?:run of {_ALL_THE})?{_SUBJECTS}{_STOPS}",
        rf"^(?:pass|passed|passing|green): {_LISTED}{_SUBJECTS}\.?$",
    ),
    Phrases(
        "✓",
        rf"{_MARK}{_ASIDE}[ :—]{{1,4}}(?:\d+/\d+ )?✓(?=[ .,]*(?:$|[@(:—·\d]))",
        rf"^✓ (?:certain )?{_MARK}(?=[.]?$| \(\d| ?[:—] \d+/\d+$)",
        rf"(?:^|(?<= ))✓ {_MARK}(?= ✓ @)|(?<=\w ✓ ){_MARK}$",
    ),
    # A table's row.
    Phrases(
        " : ",
        rf"^(?:\w+ ){{0,2}}{_SUBJECT}(?: : [^:]{{0,60}}){{1,2}} : (?:✓ )?{_PASSES}(?=$| :| \()",
    ),
)
# Reports that name no check. They are of one kind, of "any", of those named "earlier", or of
# those that the agent has just said it "ran".
UNNAMED = {
    "build": Phrases(
        "compile|built",
        r"(?<!@types )(?<!is )(?<!are )(?<!to )"
        rf"\b(?:compile[sd]?|(?:re)?built)(?: {_IT}(?: and there were)?)? {_WELL}{_ENDS}",
        r"(?<!@types )(?<!that )(?<!which )(?<!nothing )\bcompiles"
        rf"{_STOPS}(?! and (?!runs|links|pass|all|the|@|is))",
        rf"{THING}compiles (?:on|for|under|with) "
        r"(?:both|all|linux|macos|windows|stable|production|gcc|clang)\b",
        rf"\bsuccessfully (?:built|compiled)(?: {_IT}\b|[.!]|$)",
        r"^clean compile\b",
    ),
    "lint": Phrases("linted", rf"\blinted {_WELL}{_ENDS}"),
    "tests": Phrases(
        "pass|green",
        rf"(?:{_OPENS}|(?<=all )|(?<=with )|(?<=g[eo]t )|(?<=gives ))[1-9][\d,]*(?:/\d+| of \d+)? "
        rf"(?:of them )?(?:now |still |are )?(?:pass(?:ed|ing)?|(?<=\d )green){_ENDS}",
    ),
    "any": Phrases(
        "pass|green",
        rf"(?:(?:{_OPENS}|(?<=it's )|(?<=we're )|(?<=now ))all|\beverything(?:'s| is)?) "
        rf"(?:now |still |is |back to )?green{_ENDS}",
        rf"\beverything(?:'s| is)? {_STILL}pass(?:es|ed|ing){_ENDS}",
        rf"^all {_STILL}pass(?:ed|ing)?(?: now)?[.!]",
    ),
    "earlier": Phrases(
        "pass|green|clean|succeed|no|0|zero|without",
        rf"(?:{_OPENS}|(?<=ones )|(?<=now )|(?<=shows that )|(?= ?which))"
        r"(?:(?:they|they're|it|it's|all|both|of them|of which|which|each|three|four) ){1,3}"
        rf"(?:are |is |came back |come back )?(?:fully |currently )?{_STILL}"
        rf"(?:pass(?:es|ed|ing)?|clean|green|succeed(?:ed|s)?){_ENDS}",
        rf"(?:^{_NONE} failures|(?<=[:;—] ){_NONE} {_FAULTS})(?=[.!]|$)",
    ),
    "ran": Phrases(
        "fine|ok|good|green|clean|no|zero|pass",
        rf"{_OPENS}(?:(?:everything|all|it|they|all of them)(?:'s|'re| (?:is|was|are|were|looks?))?"
        rf"(?: all)? (?:fine|ok|good)|green|clean|passed|nothing (?:failed|broke)"
        rf"|(?:there (?:were|are) |got |saw )?{_NONE} {_FAULTS})(?: this time| now| at all)?[.!]?$",
    ),
}
RAN = re.compile(r"\b(?:(?:re-?)?ran|by running|(?:tested|checked|verified) with) (?:\S+ ){0,3}@")
SUBJECTS = re.compile(_SUBJECTS)
LIST_ENDS = re.compile(
    r"(?: —|:)?(?: are)?(?: all| both)?(?: are)?(?: still| now| (?:re-)?verified)? "
    rf"(?:pass(?:ed|ing)?|green|clean){_ENDS}"
)
# The start of a list whose last member a report is about: "Build, vet, and the parser tests pass".
_OTHER = r"(?:(?!(?:is|are|was|were|but|not|no|\w+ed)\b)[\w+-]{1,30} ){0,3}"
LISTED_BEFORE = re.compile(
    rf"(?:^|: )((?:{_LISTED}{_SUBJECT}{_AND}(?:{_OTHER}\w{{1,30}}(?<!ed){_AND})??){{1,6}}){_OTHER}$"
)
# "..., and so does lint."
_MORE = rf"(?:(?:the|all|rest of|full|whole|other|existing|\d+) ){{0,4}}{_SUBJECTS}"
LIKEWISE = re.compile(
    rf"(?: \w+)?(?:[,;]| —)? (?:and )?(?:(?:(?:so|as) (?:do|does|did|is|are)|same for|likewise) "
    rf"{_MORE}|{_MORE} (?:(?:do|does|did|is|are) )?(?:too|as well))(?=[.!,;]|$)"
)
# "All checks pass (tests, lint)".
SPELLED_OUT = re.compile(rf" ?[(:—] ?{_LISTED}{_SUBJECTS}(?=[).!,]|$)")
# A lead-in such as "All of these pass:", and an item under it.
LIST_PASSES = re.compile(
    r"(?:\ball|\bthese|\bfollowing|@any|^\W*)[\w ]{0,16}\bpass(?:ed|ing)?\)?:$"
)
LIST_ITEM = re.compile(rf"(?:certain )?{_SUBJECTS}\.?")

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
# Words that sound like a plan and are a report.
AFFIRMS = re.compile(
    r"\b(?:can confirm|(?:happy|glad|pleased) to (?:say|confirm)|made sure|as you can see"
    r"|as you asked)\b"
)
# These reach to the end of their clause.
GOVERNS = re.compile(
    r"\b(?:if|whether|until|unless|ensures?|ensuring|sure|verify|verifying|confirm|confirming"
    r"|hope\w*|assum\w+|think|thought|believe|guess|suspect|doubt|probably|likely|presumably|maybe"
    r"|perhaps|supposedly|apparently|seems?|appears?|looks like|working on|let me|let's|going to"
    r"|says?|said|saying|claim\w*|stated|mention\w*|according|told|so that|(?:checks?|checking"
    r"|see|asserts?) that|to (?:prove|validate|check|see))\b|'ll\b"
    r"|^\W*(?:please|run|make|keep|get|check|merge|wait)\b(?! complete|:)"
)
# These reach only to the next "and" or comma: "It should be faster and the tests pass".
GOVERNS_NEARBY = re.compile(
    r"\b(?:should|would|will|could|might|may|must|shall|can|once|lets|getting|when(?! i r[ae])"
    r"|check|checks|checking|see|expect\w*|needs?|wants?|requires?"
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
