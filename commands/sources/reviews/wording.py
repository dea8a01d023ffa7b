"""Says what a title or a line is about, going by its words alone."""

import re

from loop_ledger.commands.sources.reviews.scale import (
    DASH,
    DECORATION,
    GROUP,
    NUMBER,
    WORD,
    pattern,
)

_FIELDS = {
    "severity": r"severity(?: level| rating| of \w++| ?/ ?\w++)?|sev|criticality",
    "impact": "impact|priority|level|type",
    "location": "locations?|where|file:line|file ?/ ?lines?|file & line|loc",
    "file": r"files?|file\(s\)|path|file[ /]path|affected files?|files affected",
    "line": r"lines?|line\(s\)|line numbers?|line #",
    "category": "category",
    "description": "description|issue|finding|problem|summary|title|comment|details?|what"
    "|short summary|bug|concern",
    "fix": "fix|suggested fix|recommended fix|proposed fix|required fix|recommendation|suggestion"
    "|remediation|solution|mitigation|alternative|action|how to fix"
    "|(?:suggested|recommended|proposed|required) (?:action|change)|(?:fix|action) required",
    "status": "status|state|action taken|resolution|disposition|outcome|fixed\\??|resolved\\??",
    "id": "id|finding id",
    "other": "why|why it matters|evidence|proof|repro|reproduction|steps to reproduce|expected"
    "|actual|observed|observation|input|output|result|risks?|example|code|current|current code"
    "|before|after|notes?|context|confidence|effort|cwe|references?|exploit|scenario"
    "|rationale|reason|root cause|consequence|explanation|analysis|verification",
}
_NAMES = "|".join(f"(?P<{field}>{names})" for field, names in _FIELDS.items())
_NAMES = re.sub(r"(?<=[a-z]) (?=[a-z])", "[-_ ]", _NAMES)
_RATING = WORD.replace("?P<word>", "?:")
_FIELD = pattern(
    rf"{DECORATION}(?:{_NAMES})(?: \((?![\w-]*blocking|{_RATING}\))[^()]{{1,30}}\))?"
    rf"[\s*_`]*+(?::(?:\*++|__)?|(?<=\*\*)"
    rf"(?:{DASH}|$))"
).match
_FIELD_NAME = pattern(rf"(?:{_NAMES}):?").fullmatch
_MARKUP = re.compile(
    r"</?(?:b|i|em|strong|code|summary|details|sub|span|br|p|blockquote|h\d)\b[^<>]*+>|[*`]"
)
_EDGES = re.compile(r"^(?:[^\w\[(~./]|_)++|(?<![\s_])[\s_]++$")
_NUMBERED = pattern(rf"{DECORATION}{NUMBER}\s*+")
_ASIDE = pattern(rf"\([^()]*+\)|(?::|{DASH}).*")
_RATED_GROUP = pattern(
    rf"\W*+(?:(?:new|open|remaining|very|other|additional|potential|merge|further|specific"
    rf"|{GROUP})"
    r"(?! [&/])\W++){0,2}"
    rf"{WORD}(?:\W++(?:and |or |to )?{_RATING})*+"
    rf"(?:(?:\W++\w++){{0,3}}?\W++(?:{GROUP}|priority|severity|risk|blockers|suggestions))?"
    r"(?:\W++(?:found|identified|(?:to|before|for|that|requiring) .*|fixed|resolved|and .*)"
    r"| [&/] .*)?[\W0-9]*+"
).fullmatch
_RATED_ASIDE = pattern(
    rf"[\w &/-]{{0,30}}?\b(?:{GROUP}|follow-ups|suggestions|observations|for improvement)"
    rf"\W{{0,3}}(?:\(|:|{DASH})\W*+{WORD}"
    r"(?:(?: \w++){0,3}\W*+|, [\w ,-]*+\))"
).fullmatch
_DEMAND = pattern(
    rf"\W*+(?:{GROUP}) (?:{DASH} )?(?:that )?(?:are )?(?P<word>required|must(?= be)|blocking"
    r"|(?:to|fix)(?=(?: fix| address)? before (?:merg|ship|releas)))\b.*"
).fullmatch
_DEMANDS = ("must", "to", "fix")
_FIXED = (
    r"(?:fixed|resolved|addressed|closed|done|withdrawn|retracted|dismissed|false positives?"
    r"|remediated|mitigated|corrected|improved(?=\))|no longer applies)"
)
_NOT_FIXED = pattern(
    r"\b(?:(?:not|be|never|n't|until|unless|once|if)\W++(?:\w++ ){0,2}?" + _FIXED + r"|partial\w*+"
    r"|partly|unfixed|unresolved|unaddressed|still|reopened|regressed|incomplete\w*+|but|except"
    r"|remaining|outstanding)\b"
).search
is_still_open = pattern(
    rf"\b(?:not (?:yet |fully )?{_FIXED}|partial(?:ly)?|unfixed|unresolved|still|reopened)\b"
    r"|^\W*+(?:open|noted|deferred|pending|skipped|todo)\b\W*+$"
).search
_SAYS_FIXED = pattern(
    rf"(?:(?:[:\[(|\u2705\u2713\u2714\u2192]|{DASH}|\. |^)\W{{0,4}}|\b(?:now|has been|verified"
    r"|confirmed) )"
    rf"{_FIXED}(?: ?(?:$|[^\w\s-]|{DASH})| (?:in|by|since|via) (?:commit|round|cycle|this|the "
    rf"(?:last|new)|#|[0-9a-f]{{7}}))"
    rf"|(?-i:\b(?:FIXED|RESOLVED)\b(?! [A-Z]{{2}}))"
).search
_STATUS_FIXED = pattern(rf"\W*+(?:(?:now|fully|verified|confirmed)\W++)?{_FIXED}\b").match
_FIXED_GROUP = pattern(
    rf"\b(?:{GROUP}|blockers|warnings|previous\w*+)\W++(?:\w++\W++){{0,4}}?{_FIXED}\b"
    rf"|^\W*+(?:\w++ )?{_FIXED}(?:\W*+$|\W++(?:\w++ ){{0,2}}(?:{GROUP}|since|in|from|during"
    r"|this)\b| \()"
    r"|\bfixes (?:applied|verified|made)\b"
).search
_FOUND = "found|identified|noted|detected|observed|remain\\w*+|open|outstanding|required|needed"
_ENDS = rf"\W*+$|\s?[.,;:!()]| ?{DASH}"
# `No tests for the changes in a.py` and `Nothing in it checks the size` are findings.
is_nothing = pattern(
    rf"\W*+(?:(?:none|nothing|nil|n/a|0)(?:{_ENDS}| (?:{_FOUND}|new|block\w*+|critical|else"
    rf"|further|to (?:report|flag|add|fix)|that (?:\w++ )?blocks?|(?:for|in|at) this|{GROUP})\b)"
    r"|none (?:for|in|at|from|this|that|worth|beyond)\b"
    r"|(?:no|false|nothing \w++|not applicable|all (?:clear|good)|empty)[\W_]*+$"
    r"|(?:(?:there (?:are|were|is)|(?:i|we) (?:found|see|have)|found) )?(?:no|zero) "
    r"(?:(?!(?:for|of|on|in|to|against|when) )[\w/,-]++ ){0,4}?"
    r"(?:(?:issues?|findings?|problems|concerns|bugs|defects|vulnerabilities|blockers?|warnings"
    rf"|suggestions|nits|weaknesses|regressions|violations)(?:{_ENDS}| (?:in|with|at|for"
    rf"|that|from|to|(?:were |was |are )?(?:{_FOUND}))\b)"
    rf"|(?:{GROUP})(?:\W*+$|\. | (?:were |are )?(?:{_FOUND})\b))"
    r"|(?:i|we) (?:did not|didn't|could not) (?:find|identify|see) any\b"
    r"|all (?:(?:\w++ ){0,3}(?:issues|findings|blockers) )?(?:are |were |have been |now )*+"
    r"(?:fixed|resolved|addressed)\b)"
).match
is_legend = pattern(
    r"\W*+(?:legend|(?:severity|priority|rating|grading) (?:levels|legend|scale|key|definitions?"
    r"|rubric|guide|criteria|classification))\b(?! (?:are|is)\b)"
).match
is_praise = pattern(
    r"\W*+(?:(?:key |major |notable )?strengths|positives?\b|praise|highlights|kudos|pros\W*+$"
    r"|good (?:things|practices|points|stuff|parts)|(?:things )?done (?:well|right)"
    r"|what (?:this|the) \w++ does well|what i (?:verified|checked|liked?)|what(?:'s| is| was"
    r"| looks| works| went) (?:done |working )?(?:good|well|secure|right|solid)|verified\W*+$"
    r"|\w++ \(positive|low.risk (?:items|changes|areas)|what i love|what you did well"
    r"|confirmed.correct|confirmations\b|healthy parts"
    r"|checks performed|passed (?:checks|controls)|(?:verified )?non-issues)"
).match
is_recap = pattern(
    r"(?:[\w&-]++ ){0,3}(?:summary|verdict|conclusions?|next steps|action (?:items|plan)|checklist"
    r"|recommendations?|(?:recommended|required|immediate|suggested) actions?|roadmap|priorities"
    r"|(?:recommend\w++|implementation|suggested) priority|prioriti[sz]ed fixes"
    r"|next (?:actions|fixes)"
    r"|(?:implementation|remediation) (?:plan|order)|order of \w++|bottom line"
    r"|(?:fix|priority) (?:order|list|plan|matrix)|timeline|estimate|statistics|metrics|tl;dr)\b"
    r"(?: (?:of|by|for|and|&|table|before)\b.*)?[^\w(]*+(?:$|\(.*)|top [0-9]|(?:overall|overview)\b"
    r"|(?:final |risk )?assessment\W*+$|priority of |(?:what to )?fix (?:this |these )?first"
).match
_DEFECTS = (
    "issues|problems|bugs|defects|vulnerabilities|smells|weaknesses|flaws|violations|red flags"
    "|concerns|areas (?:for|of) (?:improvement|concern)"
)
is_about_findings = pattern(
    rf"(?:[\w&/,-]++ ){{0,4}}(?:{_DEFECTS}|findings|errors|areas (?:for|of) \w++"
    r"|(?:detailed|review|inline|specific) (?:feedback|comments))"
    r"(?: found| identified| (?:&|and|or|/|by|to) .*)?[^\w(]*+(?:$|\(|-- )"
).match
is_about_defects = pattern(rf"\b(?:{_DEFECTS})\b").search
names_many = pattern(rf"[^:`]*\b(?:{GROUP}|follow-ups|observations|suggestions)\W*+").fullmatch
recites_scale = pattern(
    rf"\W*+(?:{_RATING}\W{{0,2}}(?:,| ?/) ?){{2}}(?:and |or )?\W{{0,2}}{_RATING}"
).match
is_ticked = re.compile(r"[\s*]*+[\u2705\u2713\u2714]").match
is_clear = re.compile(r"[\s*]*+(?:[\u2705\u2713]|PASS\b)|\W*+None\b(?:[.!]|\W*+$)").match
has_passed = re.compile(
    r"(?:[:\u2192\u2705\u2013\u2014]|->)\W{0,4}PASS(?:ED)?\b|\u2705 (?:EXCELLENT|GOOD)"
).search
finds_none = pattern(r"[\w /-]{1,40}: none(?: \w+ed| found)?\W*+").fullmatch
is_housekeeping = pattern(
    r"\W*+(?:important|major|significant)(?: \w++)? (?:notes|points|considerations|changes)\b"
).match
_TALLY = pattern(
    rf"\W*+(?:[0-9]{{1,3}} {_RATING}(?:[- ](?:{GROUP}|issue|severity)\b| ?(?:$|[,;|()/.]))"
    rf"|{_RATING}(?:[- /]\w++){{0,3}}?\W{{0,4}}[:=|(]\W{{0,4}}(?:[0-9]{{1,4}}|none)"
    rf"(?: ?(?:$|[,;|()/]|\.(?!\w)|{DASH})| (?:{GROUP}|found|open|\w++:))"
    r"|(?:[\w ]++\|)?(?:\W*+[0-9]++ ?\|){2})"
).match
is_open_group = pattern(r"\W*+(?:remaining|open|outstanding|new|unresolved|still|not)\b").match
is_ruling = pattern(
    r"(?:\w++ )?(?:verdict|decision|overall|conclusion|assessment|totals?) ?:"
    r"|estimated (?:\w++ )?(?:time|effort) ?:"
).match
is_advice = pattern(
    r"\b(?:(?:must|should|to) (?:be )?(?:fix|address)|fix (?:before|soon|now|immediately|when|if)"
    r"|before (?:merg|ship|releas)|nice.to.have|worth|blocks? (?:the )?merge|optional|consider)"
).search

_FAULT = pattern(
    r"\b(?:should|consider|instead of|suggest\w*+|recommend\w*+|needs? to|please|missing|lacks?"
    r"|silently|unused|dead code|incorrect\w*+|wrong|broken|crash\w*+|leak\w*+|race|deadlock\w*+"
    r"|risk|expensive|duplicat\w++|hard-?coded|misleading|confusing|inconsistent|fragile|swallow\w++"
    r"|unbounded|unchecked|unvalidated|vulnerab\w++|injection|never|(?:does|is|are|do)(?: not|n't)"
    r"|(?:will|would|can|could|may) (?!be\b)\w++|fix(?=\W{0,2}:))\b|[\u26a0\u274c]"
).findall
_WELL = pattern(
    r"\b(?:(?<!not )(?:correct|consistent|fine|safe|sound)|correctly|properly|verified|confirm\w++"
    r"|matches|preserved|unchanged|as (?:expected|intended|specified)|good|clean|well|excellent"
    r"|solid|now|added|pass(?:es|ed)?|no (?:issues?|regressions?|concerns?))\b|[\u2705\u2713]"
).findall


def plain(text: str) -> str:
    """Return a text without emphasis, tags and leading emoji."""
    return _EDGES.sub("", _MARKUP.sub("", text))


def words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]{3,}", text.lower()))


def unnumbered(title: str) -> str:
    match = _NUMBERED.match(title)
    return title[match.end() :] if match else title


def number_in(title: str) -> str | None:
    """Return a title's id, spelled so that `CR-01`, `cr1` and `#CR-1` are the same."""
    match = _NUMBERED.match(title)
    return re.sub(r"[#_-]|(?<![0-9])0++", "", match["id"].lower()) if match else None


def field_in(text: str) -> tuple[str, int] | None:
    """Return the field that a line such as `**File:** a.py` gives, and where its value begins."""
    match = _FIELD(text)
    return (match.lastgroup or "", match.end()) if match else None


def field_named(name: str) -> str | None:
    match = _FIELD_NAME(name)
    return match.lastgroup if match else None


def group_rating(title: str) -> str | None:
    """Return the rating of a title that names no defect, such as `Critical issues (3)`."""
    title = re.sub(
        r"(?i)^priority ([0-3])(?: \(fix [\w ]++\))?\W*+$", r"P\1", unnumbered(title)[:200]
    )
    title = re.sub(r"(?i)^(?:severity|priority|tier)(?::| [0-9]\b)\W*+", "", title)
    title = re.sub(r"(?i)^(low|high)e(?:r|st)(?=[ -](?:priority|severity))", r"\1", title)
    head = _ASIDE.sub("", title)
    if head.lower() == "observation":  # Of a report's parts, the one that says what was seen.
        return None
    if not (match := _RATED_GROUP(head)):
        match = _RATED_ASIDE(title) or _DEMAND(title)
        return match and ("must fix" if match["word"].lower() in _DEMANDS else match["word"])
    rest = re.sub(r"\([^()]*+\)", "", title[len(head.rstrip()) :])
    is_plural = re.search(rf"(?i)(?:{GROUP}|priority|severity|s)\W*+$", head)
    return match["word"] if is_plural or not re.search(r"[^\W\d]{2}", rest) else None


def is_tally(text: str) -> bool:
    """Say whether a line or a row counts findings, as `Critical: 2` does, and so is none itself."""
    return bool(_TALLY(plain(text[:300])))


def is_caption(title: str) -> bool:
    """Say whether a line that is no heading still heads a part of the review."""
    tests = (group_rating, is_praise, is_recap, is_about_findings, is_legend, is_fixed_group)
    return any(test(title) for test in tests)


def is_fixed_group(title: str) -> bool:
    names_the_change = re.match(r"(?i)(?:\w++ )?review\b[^:]*+:", title)
    return bool(_FIXED_GROUP(title[:200])) and not (_NOT_FIXED(title) or names_the_change)


def is_fixed_status(value: str) -> bool:
    return bool((is_ticked(value) and not words(value)) or _STATUS_FIXED(value)) and not _NOT_FIXED(
        value
    )


def is_fixed_title(text: str) -> bool:
    title = unnumbered(_MARKUP.sub("", re.sub(r"`[^`]*+`", "code", text)).strip())
    if re.match(r"\[[xX]\] |(?:\W|[A-Z]){0,14}~~[^~]{8,}+~~", title):
        return not _NOT_FIXED(title.rpartition("~~")[2])
    return bool(_SAYS_FIXED(title)) and not _NOT_FIXED(title)


def says_nothing_found(text: str) -> bool:
    return any(is_nothing(plain(line)) for line in text.splitlines())


def fault_balance(text: str) -> int:
    """Score a passage: above 0 if it mostly finds fault, and below if it mostly confirms."""
    return len(_FAULT(text)) - len(_WELL(text))
