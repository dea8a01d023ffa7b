"""The English that keeps a report from being a claim: plans, hedges, failures and limits."""

import re

_WORD = r"[\w./+'-]{1,60}"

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
