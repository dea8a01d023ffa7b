"""Finds secrets by their own shape: providers' tokens, private keys and lines of `.pgpass`."""

import string
from collections.abc import Iterator
from functools import lru_cache

from loop_ledger.commands.masking.text import Span, Text, compiled, is_harmless

# What comes before a random body. Lengths change more often than prefixes, so none is fixed here.
PREFIXES = {
    "1Password": "ops_eyJ",
    "Adobe": "p8e-",
    "age": "AGE-SECRET-KEY-1",
    "Alibaba Cloud": "LTAI",
    "Atlassian": "ATATT ATCTT ATBB",
    "AWS Bedrock": "ABSK bedrock-api-key-",
    "Brevo": "xkeysib- xsmtpsib-",
    "Buildkite": "bkua_ bkaa_ bkct_",
    "CircleCI": "CCIPAT_ CCIPRJ_",
    "Clojars": "CLOJARS_",
    "Cloudflare": "cfut_ cfat_ cfk_ v1.0-",
    "Contentful": "CFPAT-",
    "Databricks": "dapi dose",
    "DigitalOcean": "dop_v1_ doo_v1_ dor_v1_",
    "Docker": "dckr_pat_ dckr_oat_ SWMTKN-1-",
    "Doppler": "dp.pt. dp.st. dp.sa. dp.ct. dp.scim. dp.audit.",
    "Duffel": "duffel_live_ duffel_test_",
    "Dynatrace": "dt0c01. dt0s01. dt0s02. dt0s16.",
    "EasyPost": "EZAK EZTK",
    "Figma": "figd_",
    "Flutterwave": "FLWSECK- FLWSECK_TEST-",
    "Fly.io": "fo1_ fm1a_ fm1r_ fm2_",
    "Frame.io": "fio-u-",
    "GitHub": "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_",
    "GitLab": "glpat- gloas- gldt- glrt- glrtr- glcbt- glptt- glft- glimt- glagent- glwt- glsoat- "
    "glffct- GR1348941 _gitlab_session=",
    "Google": "AIza ya29. GOCSPX- 1//0",
    "Grafana": "glc_ glsa_ eyJrIjoi",
    "Groq": "gsk_",
    "HashiCorp": "hvs. hvb. hvr. atlasv1.",
    "Heroku": "HRKU-",
    "HubSpot": "pat-na1- pat-eu1-",
    "Hugging Face": "hf_ api_org_",
    "Infracost": "ico-",
    "JFrog": "AKCp cmVmd",
    "LangSmith": "lsv2_pt_ lsv2_sk_",
    "Linear": "lin_api_ lin_oauth_",
    "Meta": "EAAM EAAC EAAG EAAB",
    "Neon": "napi_",
    "Netlify": "nfp_ nfc_ nfo_ nfu_ nfb_",
    "New Relic": "NRAK- NRII- NRIQ-",
    "Notion": "ntn_ secret_",
    "npm": "npm_",
    "NVIDIA": "nvapi-",
    "OpenAI, Anthropic, OpenRouter": "sk-",
    "OpenShift": "sha256~",
    "Perplexity": "pplx-",
    "Pinecone": "pcsk_",
    "PlanetScale": "pscale_tkn_ pscale_oauth_ pscale_pw_",
    "PostHog": "phx_ phs_",
    "Postman": "PMAK-",
    "Prefect": "pnu_ pnb_",
    "Pulumi": "pul-",
    "PyPI": "pypi-Ag",
    "ReadMe": "rdme_",
    "Render": "rnd_",
    "Replicate": "r8_",
    "RubyGems": "rubygems_",
    "Scalingo": "tk-us-",
    "SendGrid": "SG.",
    "Sentry": "sntrys_ sntryu_ sntrya_ sntryi_",
    "SettleMint": "sm_aat_ sm_pat_ sm_sat_",
    "Shippo": "shippo_live_ shippo_test_",
    "Shopify": "shpat_ shpca_ shppa_ shpss_",
    "Slack": "xoxa- xoxb- xoxc- xoxd- xoxe- xoxe. xoxo- xoxp- xoxr- xoxs- xapp- xwfp-",
    "SonarQube": "squ_ sqp_ sqa_",
    "Sourcegraph": "sgp_",
    "Square": "sq0atp- sq0csp- EAAA",
    "Stripe": "sk_ rk_live_ rk_test_ rk_prod_ whsec_",
    "Supabase": "sbp_ sb_secret_",
    "Tailscale": "tskey-",
    "Tavily": "tvly-",
    "Vercel": "vcp_ vci_ vca_ vcr_ vck_",
    "xAI": "xai-",
}
_BODY = r"(?:[\w+/=-]|\.{1,3}(?=[\w+/=-])){16,}+"
_WHOLE_SHAPES = (
    r"A(?:KIA|SIA|BIA|CCA)[0-9A-Z]{16}",  # AWS
    r"eyJ[\w-]{8,4000}+\.[\w-]{2,}+(?:\.[\w-]*+)*",  # A JSON Web Token
    r"A3-[A-Z0-9]{6}(?:-[A-Z0-9]{5,11}){4,5}",  # 1Password
    r"pat[A-Za-z0-9]{14}\.[0-9a-f]{64}",  # Airtable
    r"[\w~.]{3}\dQ~[\w~.-]{31,34}",  # Microsoft Entra
    r"[MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27,40}(?![\w-])",  # Discord
    r"(?:bot)?\d{8,10}:AA[\w-]{32,34}",  # Telegram
    r"SK[0-9a-fA-F]{32}\b",  # Twilio
    r"key-[0-9a-f]{32}\b",  # Mailgun
    r"[0-9a-f]{32}-us\d{1,2}\b",  # Mailchimp
    r"[A-Za-z0-9]{6}_[A-Za-z0-9]{29}_mmk\b",  # MaxMind
    r"API-[A-Z0-9]{26,}",  # Octopus Deploy
    r"re_[A-Za-z0-9]{8}_[A-Za-z0-9]{24}\b",  # Resend
    r"oy2[a-z0-9]{43}\b",  # NuGet
    r"cio[A-Za-z0-9]{32}\b",  # crates.io
    r"[ps]at\.[\w-]{22}\.\w{24}\.\w{20}",  # Harness
)
# Each shape holds a word this long, which starts at most `_LEAD` characters into it.
_LONG_WORD = b"w" * 18
_LEAD = 64
# A word starts here, also after a JSON or URL escape.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
# It takes the rest of the word too, unless that begins with an escape, after which another starts.
_WORD_START = _START + r"(?:(?<![\\%])[A-Za-z0-9]++|\w)"
# Each shape starts with this many of these characters. `?` stands for any that is not ASCII.
_UNBROKEN = b"w" * 14
_IN_TOKEN = (string.ascii_lowercase + string.digits + "_-+/=.:~?").encode()
_TOKEN_OUTLINE = bytes(ord("w" if byte in _IN_TOKEN else " ") for byte in range(256))
_TOKEN = "{}(?:(?:{})(?P<body>{})|{})".format(
    _START,
    "|".join(" ".join(PREFIXES.values()).replace(".", r"\.").split()),
    _BODY,
    "|".join(_WHOLE_SHAPES),
)
_MAX_SHAPE = 4200
# Unlike words joined into a name, a random body mixes digits with letters, or changes case often.
_RANDOM = (
    r"\A[^\W_]{24}|[A-Za-z]\d{1,40}+[A-Za-z]|\d[A-Za-z]{1,40}+\d|\d{6}"
    r"|[a-z][A-Z]{2}|(?:[a-z][A-Z]){2}"
)
_NAME_OF_WORDS = (
    r"[_-]*+(?:(?:[a-z]{1,15}+(?:[A-Z][a-z]{2,9}+){0,5}+|(?:[A-Z][a-z]{2,9}+){1,6}+"
    r"|[A-Z]{1,15}+)\d{0,4}+(?:[_-]++|\Z))*+"
)

_KEY_EDGE = r"-----(BEGIN|END) [A-Z0-9 ]{0,40}PRIVATE KEY[A-Z ]{0,10}-----"
_KEY_LINE = r"(?<![\w+/])(?=[\w+/]{0,64}?[A-Z])[A-Za-z0-9+/]{20,}+=*"
_MAX_KEY = 13_000

# A line of `.pgpass` is host:port:database:user:password. Groups of hex digits are an IPv6 address.
_PGPASS = (
    r":(?<=[\w*]:)(?:\d{4,5}|\*):(?![0-9a-fA-F]{1,4}:[0-9a-fA-F]{1,4}:)"
    r"(?:(?:[A-Za-z_][\w.@$-]{0,80}+|\*):){2}"
    r"""(?P<secret>(?:\\:|\\\\|[^\s"'`\\]){1,256}+)(?=[ \t]{0,8}(?:[\r\n"'`\\>]|\Z))"""
)


def shaped_secrets(text: Text) -> list[Span]:
    spans = list(_tokens(text)) if _LONG_WORD in text.outline else []
    if b"private key" in text.lowered:
        spans += _private_keys(text.whole)
    if text.lowered.count(b":") >= 4:
        lines = compiled(_PGPASS).finditer(text.whole)
        spans += (line.span("secret") for line in lines if not is_harmless(line["secret"]))
    return spans


def is_in_key_after(line: str, was_in_key: bool) -> bool:
    """Whether a private key goes on after this line, in a text that comes as a list of lines."""
    edges = compiled(_KEY_EDGE).findall(line) if "KEY" in line else ()
    return edges[-1] == "BEGIN" if edges else was_in_key


def _tokens(text: Text) -> Iterator[Span]:
    whole = text.whole
    outline = text.outline
    tried = 0
    at = outline.find(_LONG_WORD)
    while at >= 0:
        end = outline.find(b" ", at)
        if end < 0:
            end = len(whole)
        if _may_be_random(whole[at : min(end, at + 200)]):
            tried = max(tried, at - _LEAD)
            lead = text.lowered[tried : at + len(_UNBROKEN)]
            tried += lead.translate(_TOKEN_OUTLINE).index(_UNBROKEN)
            match = compiled(_TOKEN).match
            for start in compiled(_WORD_START).finditer(whole, tried, end):
                begin = start.start()
                found = begin >= tried and match(whole, begin, begin + _MAX_SHAPE)
                if found and _is_random(found["body"]):
                    tried = (match(whole, begin) or found).end()
                    yield begin, tried
            tried = end = max(tried, end)
        at = outline.find(_LONG_WORD, end)


@lru_cache(maxsize=1024)
def _may_be_random(word: str) -> bool:
    return compiled(_NAME_OF_WORDS).fullmatch(word) is None


def _is_random(body: str | None) -> bool:
    """Whether what follows a token's prefix looks random. A whole shape has no such body."""
    return not body or bool(compiled(_RANDOM).search(body, 0, 200))


def _private_keys(whole: str) -> Iterator[Span]:
    """Find private keys.

    Beside a lone BEGIN or END, which a search may name, only lines that look like a key count.
    """
    edges = list(compiled(_KEY_EDGE).finditer(whole))
    for before, after in zip([None, *edges], [*edges, None], strict=True):
        start = before.end() if before else 0
        end = after.start() if after else len(whole)
        is_begun = before is not None and before[1] == "BEGIN"
        is_ended = after is not None and after[1] == "END"
        if before and after and is_begun and is_ended:
            if not compiled(r"&&|; | \| |\$\(").search(whole, start, end):
                yield before.start(), after.end()
                continue
        elif is_begun:
            end = min(end, start + _MAX_KEY)
        elif is_ended:
            start = max(start, end - _MAX_KEY)
        else:
            continue
        yield from (line.span() for line in compiled(_KEY_LINE).finditer(whole, start, end))
