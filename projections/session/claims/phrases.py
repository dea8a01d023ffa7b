"""The English in which agents report on checks. `@kind` marks the name of a check.

Every repetition is bounded, so the time is linear in the text.
"""

import re

_MARK = r"@\w+(?:=[\w.+-]*\w)?"
_WORD = r"[\w./+'-]{1,60}"
_ASIDE = r"(?: ?\([^()]{0,120}\))?"
_SUBJECT = rf"{_MARK}(?: {_MARK})?{_ASIDE}"
_AND = r"(?:,? (?:and|&|\+|plus|/|as well as) |, )"
_LISTED = (
    r"(?:(?:the|all|full|both|some|a|\d[\d,]*|unit|integration|existing|new|production|prod"
    r"|frontend|backend|format|formatting|fmt|prettier|code|and|strict|release),? ){0,4}"
)
_SUBJECTS = rf"{_SUBJECT}(?:{_AND}{_LISTED}{_SUBJECT}){{0,6}}(?:{_AND}(?:format\w*|fmt|code))?"
_SCOPE = rf"(?: (?:in|for|of|across|on|from|under|i|we|that i|including)(?: {_WORD}){{1,5}}?)?"
_LINK = (
    r"(?:[ :,—(=]{1,5}(?:is|are|was|were|has|have|been|all|both|now|still|also|again|already|fully"
    r"|completely|currently|finally|continues? to|remains?|stays?|do|does|did|comes?|came|back"
    r"|runs?|ran|running|and|went|looks?|status|results?|reports?|reported|shows?|showed|returns?"
    r"|returned|finds?|found|gives?|with|completes?|completed|finish(?:es|ed)|they|it|everything"
    rf"|verified|confirmed|locally|itself|too|100%|✓|\d[\d,]*(?:/\d+)?\+?|{_MARK})){{0,7}}"
    r"[ :,—(=]{1,5}"
)
_ENDS = (
    r"(?= ?(?:$|[^\w\s'/@-])| \d+(?:/| of)| (?:now|again|and|but|with|without|on|in|at|after"
    r"|for|across|too|as|so|under|against|here|since|including|plus|\w+ly|clean|fine|green|ok|end|both|all"
    r"|this time|per|via|using|from|even|despite|which|no|0|zero|just fine|once more)\b)"
)
_FAULTS = r"(?:errors?|issues?|warnings?|problems?|violations?|failures?|findings?|complaints?)"
_NONE = r"(?:no|0|zero|without(?: any)?)(?: (?:new|more|remaining|further))?"
_PASSES = (
    r"(?:pass(?:es|ed|ing)?|green|clean(?:ly)?|succeed(?:s|ed|ing)?|success(?:ful(?:ly)?)?|ok"
    rf"|fine|happy|exit(?:s|ed)?(?: with)?(?: code)? 0|{_NONE} {_FAULTS}|error-free)"
)
_WELL = rf"(?:clean(?:ly)?|fine|successfully|ok|correctly|(?:with )?{_NONE} (?:{_MARK} )?{_FAULTS})"
_TICKED_END = r"(?=[.!]?$|[,;] | ?\(| [:—] | ?:| ✓| @)"

NAMED = tuple(
    re.compile(pattern)
    for pattern in (
        rf"{_SUBJECTS}{_SCOPE}{_ASIDE}{_LINK}{_PASSES}{_ENDS}",
        rf"\b{_NONE} {_MARK}(?:(?:,? or |, |/| and ){_MARK}){{0,3}} {_FAULTS}(?! (?:handl|messag))",
        rf"\b{_NONE} (?:{_FAULTS} (?:from|in|reported by)(?: the)?|failing|failed) {_MARK}",
        rf"\b(?:pass(?:es|ed)|(?<=is )passing|(?<=s )pass) (?:all |the |both |its |of ){{0,3}}"
        rf"(?:\d+ )?(?:existing |full |unit |strict )?{_SUBJECTS}{_ENDS}",
        rf"(?:^|(?<=✓ )|(?<=with )|(?<=, ))(?:all )?\d+ passing {_MARK}",
        rf"(?:^|(?<=✓ )|(?<=, ))(?:clean|green|successful) {_SUBJECTS}(?=[.!,]|$| —| with| and @)",
        rf"{_MARK}{_ASIDE}[ :—]{{1,4}}(?:\d+/\d+ )?✓(?=[ .,]*(?:$|[@(:—·\d]))",
        rf"^✓ (?:some )?{_MARK}(?=[.]?$| \(\d| ?[:—] \d+/\d+$)",
        rf"@(?:build|types|lint)(?:=\S+)? (?:now |still |also )?(?:works|compiles|{_WELL}){_ENDS}",
    )
)
_THING = r"(?:^|(?<=[,:;—✓] )|(?<=and )|(?<=\bit )|(?<=thing )|(?<=code )|(?<=project )|(?<=now ))"
UNNAMED = tuple(
    (kind, re.compile(pattern))
    for kind, pattern in (
        ("build", rf"(?<!@types )\b(?:compiles|compiled|built) {_WELL}{_ENDS}"),
        ("build", rf"{_THING}(?:still |now )?compiles(?=[.!,]|$| and| now| again)"),
        (
            "build",
            r"(?:(?<=\bit )|(?<=thing )|(?<=code )|(?<=project ))@build(?=[.!,]|$| and| now)",
        ),
        (
            "types",
            r"(?:(?<=\bit )|(?<=thing )|(?<=code )|(?<=project ))@types(?=[.!,]|$| and| now)",
        ),
        (
            "tests",
            r"(?:^|(?<=[,:;—✓] )|(?<=\()|(?<=all ))[1-9][\d,]*(?:/\d+)? (?:now |still |are )?"
            rf"pass(?:ed|ing)?{_ENDS}",
        ),
        ("any", rf"\b(?:all|everything(?:'s| is)?) (?:now |still |is |back to )?green{_ENDS}"),
        ("any", rf"\beverything (?:is )?(?:now |still )?pass(?:es|ed|ing){_ENDS}"),
        (
            "earlier",
            r"(?:^|(?<=[,:;—✓] )|(?<=\()|(?<=and ))"
            r"(?:they |it |all |both |all of them |which ){1,2}"
            rf"(?:are |is )?(?:now |still )?(?:pass(?:es|ed|ing)?|clean|succeeded){_ENDS}",
        ),
    )
)

CLAUSE = re.compile(
    r"; | — |, (?:and|but|so|which|though|although|while|then) | but | so (?=the|all)"
)
SUPPOSES = re.compile(
    r"\W*(?:if|once|when|whenever|unless|until|assuming|provided|as long as|as soon as|before"
    r"|previously|earlier|initially|originally|at first|ideally|hopefully|goal|expected|todo|next"
    r"|done when|success criteria|acceptance)\b"
)
UNSURE_BEFORE = re.compile(
    r"\b(?:should|would|will|could|might|may|must|shall|'ll|if|whether|until|unless|once|when"
    r"|ensures?|ensuring|sure|verify|verifying|confirm|confirming|check|checking|see|hope\w*"
    r"|expect\w*|assum\w+|think|believe|guess|probably|likely|presumably|maybe|perhaps|seems?"
    r"|appears?|let me|let's|need|needs|want|wants|requires?|required|try|trying|goal|aim"
    r"|says?|said|claim\w*|states?|stated|mention\w*|according|told|asked|why|how|where"
    r"|to (?:make|get|keep|have|let|prove|validate)|so that)\b"
    r"|(?:\b(?:not|never|no|none|neither|nor|cannot|only|most|almost|nearly|half|other|remaining"
    rf"|rest)|n't)(?: {_WORD}){{0,4}} $"
    r"|^\W*(?:please|run|make|keep|get)\b|\bci\b|\bso (?:the |all )?$"
)
UNSURE_WITHIN = re.compile(
    r"\b(?:should|would|will|could|might|may|must|not|never|ci|if|expected|cannot|previously)\b"
    r"|n't|(?<!continue)(?<!continues) to (?:pass|succeed)|\bwere passing|\bwas passing"
)
UNSURE_AFTER = re.compile(
    r"^[^,(.]{0,40}\b(?:if|unless|once|when|before|previously|earlier|(?:in|on) ci|on main"
    r"|on master|in theory|vacuously|trivially|by accident|is required)\b"
    r"|\b(?:i think|i believe|i assume|i hope|presumably|probably|hopefully)\b"
)
RETRACTED = re.compile(
    r"\b(?:but|though|although|however)\b[^.]{0,40}(?:n't|\bnot) (?:\w+ )?(?:re-?)?"
    r"(?:run|ran|verif\w+|confirm\w*)(?: (?:them|it|this|that|since|again)\b|[.)]|$)"
)
NOT_RUN = re.compile(r"(?:n't|\bnot) (?:\w+ )?(?:re-?)?run|\bci\b|\bpr\b")
FAILURE = re.compile(
    r"\bfail(?:s|ed|ing|ures?)?\b|\berrors?\b(?! (?:handl|messag|case|path|type|code))|[❌✗✘]"
    r"|\bexcept\b|\b(?:apart|aside) from\b|\bother than\b|\bbroken\b|\bflaky\b|\btim(?:ed|es) out\b"
)
NO_FAILURE = re.compile(r"\b(?:no|0|zero|without|none|nothing|never)\b(?:,? [@=\w/-]+){0,5} $")
MENDED = re.compile(
    r"\b(?:fix(?:ed|es|ing)?|resolv\w+|address\w+|previously|was|were|originally|formerly|gone"
    r"|no longer|now pass\w*|pass\w* now|used to|had|cover\w*|add(?:ed|s)?|correct\w+|before)\b"
)
WHOLE = re.compile(
    r"\W*|\W*(?:all|the|full|whole|entire|complete|and|that|now|existing|unit|of|both|a|but|so"
    r"|with|our|your|every|ran|project|production|\d+/\d+|\w+:|verified|confirmed|no|zero|passes)"
)
NARROWS = re.compile(
    r"\b(?:in|for|on|from|under) (?!\d|all\b|total|both|the (?:whole|entire|full|project|repo))"
    r"|\b(?:i|we) (?:added|wrote|touched|changed)|\bnew\b"
)
