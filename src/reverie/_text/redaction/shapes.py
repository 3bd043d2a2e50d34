"""Credentials that their own form gives away: providers' keys, PEM blocks, URLs and headers."""

import base64
import binascii
import re
from collections.abc import Iterator

from reverie._text.redaction.values import MARKER, Secret, is_random, is_secret

#: Each pattern starts only where a run of its characters starts, and never gives any back, so a scan is linear.
_START = r"(?:(?<![A-Za-z0-9_-])|(?<=\\[nrt]))"
#: An unbroken run, which a name made of words does not have.
_BODY = r"(?=[\w-]{0,40}?[A-Za-z0-9]{20})[\w-]++"
_PREFIXES = (
    "m0- gsk_ xai- pplx- r8_ tvly- pcsk_ lsv2_ nvapi- csk- jina_ e2b_ tgp_v1_ dop_v1_ doo_v1_ shpat_ shpss_ sq0atp- "
    "sq0csp- lin_api_ ntn_ hvs. glsa_ glrt- dckr_pat_ sbp_ sb_secret_ xkeysib- sntrys_ figd_ pul- GOCSPX- PMAK- ATATT3 "
    "AGE-SECRET-KEY- tskey- fw_"
)
#: Kind, a lower-case string that every match holds, and the shape. Anthropic's keys would also pass for OpenAI's.
_SHAPES = [
    ("anthropic-key", "sk-ant-", r"sk-ant-[\w-]{16,}+"),
    ("openai-key", "sk-", rf"sk-(?:(?:proj|svcacct|admin)-[\w-]{{20,}}+|{_BODY})"),
    ("api-key", "sk-lf-", r"sk-lf-[0-9a-f-]{36}"),
    ("api-key", "re_", r"re_(?=\w*\d)(?=\w*[A-Z])[A-Za-z0-9]{8}_[A-Za-z0-9]{24}\b"),
    ("api-key", "pat", r"pat[A-Za-z0-9]{14}\.[0-9a-f]{64}\b"),
    ("aws-key", "ia", r"A[KS]IA[A-Z0-9]{16}\b"),
    ("github-token", "gh", r"gh[pousr]_[A-Za-z0-9]{20,}+"),
    ("github-token", "github_pat_", r"github_pat_\w{22,}+"),
    ("gitlab-token", "glpat-", r"glpat-[\w-]{20,}+"),
    ("slack-token", "xox", r"xox[abeprs]-\d[A-Za-z0-9-]{9,}+"),
    ("slack-token", "xapp-", r"xapp-\d[A-Za-z0-9-]{9,}+"),
    ("slack-webhook", "hooks.slack", r"(?<=hooks\.slack\.com/services/)T\w++/B\w++/\w{16,}+"),
    ("discord-webhook", "/api/webhooks/", r"(?<=/api/webhooks/)\d{15,}+/[\w-]{40,}+"),
    ("google-key", "aiza", r"AIza[\w-]{30,}+"),
    ("google-token", "ya29.", r"ya29\.[\w-]{20,}+"),
    ("stripe-key", "k_", r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}+"),
    ("stripe-key", "whsec_", r"whsec_[A-Za-z0-9]{24,}+"),
    ("huggingface-token", "hf_", r"hf_[A-Za-z0-9]{30,}+"),
    ("npm-token", "npm_", r"npm_[A-Za-z0-9]{36,}+"),
    ("pypi-token", "pypi-", r"pypi-AgE[\w-]{40,}+"),
    ("jwt", "eyj", r"eyJ[\w-]{8,}+\.[\w-]{3,}+\.[\w-]*+"),
    ("telegram-token", ":aa", r"(?:bot)?\d{8,10}:AA[\w-]{30,}+"),
    ("api-key", "sg.", r"SG\.[\w-]{20,}+\.[\w-]{30,}+"),
    ("api-key", "m0-", r"m0-[\w-]{40,}+"),
    ("api-key", "rvk_", r"rvk_[\w-]{40,}+"),
    ("api-key", "", r"(?:(?:sk_|key-|fc-|dapi|SK)[0-9a-f]{32,}+|[0-9a-f]{32}-us\d\d?)\b"),
    *(("api-key", prefix.lower(), re.escape(prefix) + _BODY) for prefix in _PREFIXES.split()),
    ("signature", "sig", r"(?:(?<=[?&]sig=)|(?<=X-Amz-Signature=)|(?<=X-Goog-Signature=))[\w%+/=]{32,}+"),
]
#: Every shape is in such a run of printable characters, and prose has few.
_LONG_RUN = re.compile(r"[!-~]{15,}+")
#: Nearly all of a program's long runs have no such part, which every shape has.
_KEY_LIKE = re.compile(r"[A-Za-z0-9]{16}|\d[\w-]{9}|[\w-]{9}\d|[\w-]{24}|eyJ", re.ASCII)
#: Most providers' keys are a short prefix and a long random part. So are some ids, whose prefixes are left out.
_PREFIXED = (
    _START + r"(?<![/+.])(?!(?:sha\d*|md5|pk|cs|id|msg|call|chatcmpl|resp|req|run|file|toolu|user|org|thread)[_-])"
    r"[a-z][a-z0-9]{1,9}[_-](?:[a-z0-9]{1,8}[_-]){0,2}(?P<body>[A-Za-z0-9]{32,128}+)(?![\w+/=-]|\.\w)"
)
_PEM_LABEL = r"[A-Z ]{0,24}PRIVATE KEY(?: BLOCK)?-----"
#: With no last line, a key that was cut off goes as far as its lines of Base64 do.
_PEM = re.compile(
    rf'-----BEGIN {_PEM_LABEL}(?:(?:[^-"]|-(?!----))*+-----END {_PEM_LABEL}|(?:(?:\s|\\[nr])*+[A-Za-z0-9+/=]{{16,}}+)+)'
)
_URL_PASSWORD = re.compile(r"""://[^\s/:@"'\\]*+:([^\s/"\\]{1,256})(?=@(?:[\w\[]|\$?\{))""")
#: A port, or what stands in for a password.
_NO_PASSWORD = re.compile(
    r"\d+[?#,].*|[$#]?\{.*\}|\$[A-Za-z_]+|\$\(.*\)|<.*>|\[.*\]|\*+|x+|%(?:\(\w+\))?s|(?i:password|passwd|pass|pwd)"
)
_HEADER = re.compile(r"\b(bearer|basic|authorization: {0,4}token) {1,4}([\w.~+/-]{8,}+={0,2})", re.I | re.ASCII)
_COOKIES = re.compile(r"""\bcookie["']?: ?([^\n]{1,4096})""", re.I)
_SESSION_COOKIE = re.compile(r"(?:sess|sid|auth|jwt)\w{0,12}=([\w.%+/:-]{16,}+=*)", re.I | re.ASCII)


def find(text: str, lowered: str) -> Iterator[Secret]:
    """Yield the credentials in a text. Where two overlap, the first to be yielded has the better kind."""
    if "private key" in lowered:
        yield from (Secret(*found.span(), "private-key") for found in _PEM.finditer(text))
    for run in _LONG_RUN.finditer(text):
        if _KEY_LIKE.search(run[0]):
            yield from (Secret(run.start() + start, run.start() + end, kind) for start, end, kind in _keys(run[0]))
    for found in _URL_PASSWORD.finditer(text) if "://" in text else ():
        if MARKER not in found[1] and not _NO_PASSWORD.fullmatch(found[1]):
            yield Secret(*found.span(1), "url-password")
    if "bearer" in lowered or "basic" in lowered or "authorization" in lowered:
        yield from _headers(text)
    for header in _COOKIES.finditer(text) if "cookie" in lowered else ():
        for found in _SESSION_COOKIE.finditer(text, *header.span(1)):
            if is_secret("token", found[1], is_literal=False):
                yield Secret(*found.span(1), "token")


def _keys(text: str) -> Iterator[Secret]:
    lowered = text.lower()
    for kind, cue, shape in _SHAPES:
        if cue in lowered:  # Compiled on first use, since most never are.
            yield from (Secret(*found.span(), kind) for found in re.finditer(_START + shape, text, re.ASCII))
    for found in re.finditer(_PREFIXED, text, re.ASCII):
        body = found["body"]
        if is_random(body) and body not in (body.lower(), body.upper()):  # In one case, it is a hash or an id.
            yield Secret(*found.span(), "api-key")


def _headers(text: str) -> Iterator[Secret]:
    for found in _HEADER.finditer(text):
        value, is_basic = found[2].rstrip("."), found[1].lower() == "basic"
        if _is_login(value) if is_basic else is_secret("token", value, is_literal=True):
            yield Secret(found.start(2), found.start(2) + len(value), "basic-auth" if is_basic else "bearer-token")


def _is_login(value: str) -> bool:
    try:
        login = base64.b64decode(value, validate=True).decode()
    except (binascii.Error, UnicodeDecodeError):
        return False
    return ":" in login and login.isprintable()
