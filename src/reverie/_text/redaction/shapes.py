"""Finds credentials by their shape: provider keys, PEM blocks, URLs, HTTP headers and the arguments of known commands.

It also has the tests of whether a value looks like a secret, which the `labelled` module shares.
"""

import base64
import re
from collections.abc import Iterator
from typing import NamedTuple

MARKER = "[REDACTED"
#: Shorter values are words and numbers more often than they are secrets.
_SHORTEST_PASSWORD = 4
_SHORTEST_UNMISTAKABLE_PASSWORD = 6
_SHORTEST_KEY = 8
_SHORTEST_KEY_OF_LETTERS = 20

#: Names of standards and types. Their digits do not make them passwords.
_TECHNICAL = re.compile(
    r"""(?:sha|aes|rsa|argon|pbkdf|base|oauth|uuid|utf|md|crc|blake|pkcs|ed|x|wpa|fido|iso|rfc|tls|ipv|http|auth
      |u?int|float|bytes|ntlmv|[hre]s|secp|chacha)-?(?:25519|509|128|192|256|384|512|[124]0[249][468]|16|32|64|\d)(?!\d)
    |2fa|1password|(?<![a-z\d])(?:v\d|s3|ec2|k8s|b64)(?![a-z\d])""",
    re.IGNORECASE | re.VERBOSE,
)
_PLACEHOLDER = re.compile(
    r"""\$[{(].*|\$[A-Z_][A-Z\d_]*|\$[A-Za-z_]+(?:(?:->|[.:])\w+)*|\$\d|[@:][a-z_]+|![A-Za-z_]+|<.*>|\[[A-Za-z _-]*\]
    |\{.*|.*\{[\w.]*\}.*|%\(?\w+[%)]s?|%[sdrv]|[*xX•._#?=-]+|.*(?:\.\.\.|…)|\*{3}.*|.*\*{3}
    |(?:~|\.{0,2})/[\w.-]+/[\w./-]*|(?:~|\.{1,2})/[\w.-]+|/[a-z]+|[a-z]+://.*|arn:aws.*|\\[a-z].*
    |[A-Za-z_][\w.]*[(\[](?:[\w.]*[)\]])?|[A-Za-z_]+(?:\.[A-Za-z_]+)+|[A-Z]+\d?(?:_(?:[A-Z]+\d{0,3}|\d))+
    |[A-Z]{2,10}-\d+|\d{4}-\d\d-\d\d.*|\d\d?[./]\d\d?[./]\d{2,4}|\d+-[a-z]+|\d\d?(?:-\d\d?\d?|\+)|v?\d+(?:\.\d+){2}|0x[\dA-Fa-f]{1,8}
    |(?i:none|null|nil|undefined|true|false|str|string|text|bytes|bool|boolean|varchar|password:?|passwd|pass|secret
      |required|optional|hidden|redacted|masked|unset|empty|todo|placeholder|your[ _-].*|yourpassword|.*[ _-]here
      |(?:enter|confirm|invalid|incorrect|wrong|forgot|please|must|the)\ .*|(?:new|current|old)[ _-]password
      |(?:sha|aes|rsa|argon|pbkdf|base|oauth|utf|wpa|[hre]s)-?\d+[a-z]{0,2}(?:-[a-z\d]+)?)""",
    re.VERBOSE,
)
_SYMBOL_OR_ODD_CASE = re.compile(r"[!@#$%^&*+_]\w|\w[@#$%^&]|[a-z][A-Z][a-z]+[A-Z]")
_IDENTIFIER_PART = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")

#: Each pattern starts only at the start of a token and never backtracks, so a scan takes linear time.
_START = r"(?:(?<![A-Za-z0-9_-])|(?<=\\[nrt]))"
#: Twenty letters and digits in a row, which a name made of words does not have.
_BODY = r"(?=[\w-]{0,40}?[A-Za-z0-9]{20})[\w-]++"
_PREFIXES = (
    "m0- gsk_ xai- pplx- r8_ tvly- pcsk_ lsv2_ nvapi- csk- jina_ e2b_ tgp_v1_ dop_v1_ doo_v1_ shpat_ shpss_ sq0atp- "
    "sq0csp- lin_api_ ntn_ hvs. glsa_ glrt- dckr_pat_ sbp_ sb_secret_ xkeysib- sntrys_ figd_ pul- GOCSPX- PMAK- ATATT3 "
    "AGE-SECRET-KEY- tskey- fw_"
)
#: (kind, a lower-case substring of every match, pattern). Anthropic's keys come first, as they match OpenAI's too.
_KEY_SHAPES = [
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
#: A prefilter: every key lies within such a run of printable characters, and prose has few.
_LONG_RUN = re.compile(r"[!-~]{15,}+")
#: A second prefilter: every key has such a part, and nearly all long runs in source code do not.
_KEY_LIKE = re.compile(r"[A-Za-z0-9]{16}|\d[\w-]{9}|[\w-]{9}\d|[\w-]{24}|eyJ", re.ASCII)
#: Most providers' keys are a short prefix and a long random part. So are some ids, whose prefixes are left out.
_PREFIXED = (
    _START + r"(?<![/+.])(?!(?:sha\d*|md5|pk|cs|id|msg|call|chatcmpl|resp|req|run|file|toolu|user|org|thread)[_-])"
    r"[a-z][a-z0-9]{1,9}[_-](?:[a-z0-9]{1,8}[_-]){0,2}(?P<body>[A-Za-z0-9]{32,128}+)(?![\w+/=-]|\.\w)"
)
_PEM_LABEL = r"[A-Z ]{0,24}PRIVATE KEY(?: BLOCK)?-----"
#: If the END line is missing, the key runs to the last line of Base64.
_PEM = re.compile(
    rf'-----BEGIN {_PEM_LABEL}(?:(?:[^-"]|-(?!----))*+-----END {_PEM_LABEL}|(?:(?:\s|\\[nr])*+[A-Za-z0-9+/=]{{16,}}+)+)'
)
_URL_PASSWORD = re.compile(r"""://[^\s/:@"'\\]*+:([^\s/"\\]{1,256})(?=@(?:[\w\[]|\$?\{))""")
#: A port, or a placeholder for a password.
_NO_PASSWORD = re.compile(
    r"\d+[?#,].*|[$#]?\{.*\}|\$[A-Za-z_]+|\$\(.*\)|<.*>|\[.*\]|\*+|x+|%(?:\(\w+\))?s|(?i:password|passwd|pass|pwd)"
)
_HEADER = re.compile(r"\b(bearer|basic|authorization: {0,4}token) {1,4}([\w.~+/-]{8,}+={0,2})", re.I | re.ASCII)
_COOKIES = re.compile(r"""\bcookie["']?: ?([^\n]{1,4096})""", re.I)
_SESSION_COOKIE = re.compile(r"(?:sess|sid|auth|jwt)\w{0,12}=([\w.%+/:-]{16,}+=*)", re.I | re.ASCII)

_SPACE = r"(?:[ \t]|\\\r?\n){1,40}+"
#: The bounds keep the work constant for each occurrence of a program's name.
_ARGUMENT = r"""(?:"[^"\n]{0,400}+"|'[^'\n]{0,400}+'|[^\s|;&`]){1,400}+"""
_ARGUMENTS = rf"(?:{_SPACE}{_ARGUMENT}){{0,24}}?{_SPACE}"
_VALUE = r"""(?:\\?"(?P<double>[^"\n]{1,256}?)\\?"|'(?P<single>[^'\n]{1,256})'|(?P<bare>[^\s"'`\\;|]{1,256}+))"""
_USER = r"""["']?[^\s:%,/"']{0,128}+"""

#: Program names, mapped to the pattern of what comes between the name and the password.
_COMMAND_RULES = {
    "mysql mysqldump mysqladmin mysqlimport mysqlcheck mysqlsh mariadb mariadb-dump 7z 7za 7zz rar unrar": (
        rf"{_ARGUMENTS}-p(?!(?:ort|assword|rotocol|rint0?|erm|rune|ath)\b)"
    ),
    "mongo mongosh mongodump mongorestore mongoexport mongoimport cqlsh cypher-shell useradd": rf"{_ARGUMENTS}-p[ =]++",
    "login": rf"(?=(?: \S+)? ++-){_ARGUMENTS}-p[ =]++",
    "net": rf"(?: user [^\s/]+| use{_ARGUMENTS}/user:\S+) (?=[^\s/]{{0,64}}\d)",
    "sshpass": rf"(?:{_SPACE}-v)?{_SPACE}-p *+",
    "redis-cli valkey-cli keydb-cli redis-benchmark": rf"{_ARGUMENTS}(?:-a|--pass|AUTH) ++",
    "sqlcmd bcp isql osql ipmitool mosquitto_pub mosquitto_sub zip unzip": rf"{_ARGUMENTS}-P *+",
    "ldapsearch ldapadd ldapmodify ldapdelete ldapwhoami ldappasswd": rf"{_ARGUMENTS}-w *+",
    "curl": rf"{_ARGUMENTS}(?:-[A-Za-z]{{0,6}}[uU] *+|--(?:proxy-)?user[ =]++){_USER}:",
    "http https xh": rf"{_ARGUMENTS}(?:-a|--auth)[ =]{_USER}:",
    "smbclient rpcclient": rf"{_ARGUMENTS}(?:-U *+|--user[ =]){_USER}%",
    "xfreerdp": rf"{_ARGUMENTS}/p:",
    "lftp": rf"{_ARGUMENTS}-u {_USER},",
    "sqlplus expdp impdp": rf"(?: -\w+)? {_USER}/",
    "openssl": rf"{_ARGUMENTS}(?:-k |-pass(?:in|out|word)? pass:)",
    "keytool jarsigner": rf"{_ARGUMENTS}-\w{{0,4}}(?:store|key)pass ",
    "ssh-keygen": rf"{_ARGUMENTS}-[NP] ",
    "htpasswd": rf" -(?=\w*n)\w*b\w* {_ARGUMENT} |(?: -\w+)?? -\w*b\w*(?: -\w+)? {_ARGUMENT} {_ARGUMENT} ",
    "rabbitmqctl": rf" (?:add_user|change_password) {_ARGUMENT} ",
    "wpa_passphrase": rf" {_ARGUMENT} ",
    "requirepass masterauth": r" (?![a-z]{2,9}[ .,])",
    "convertto-securestring": r"(?: -String)? (?=[\"'])",
    "identified": r"(?i:(?: with \w+)? by) (?=')",
    "echo printf": (
        rf"(?: -n)? (?:(?={_ARGUMENT} ?\| ?(?:sudo -S|[^\n|]{{0,200}}--(?:password-)?stdin))"
        rf"|(?={_ARGUMENT} ?\| ?(?:sudo )?chpasswd){_USER}:)"
    ),
}
_RULE_BY_PROGRAM = {program: between for programs, between in _COMMAND_RULES.items() for program in programs.split()}
#: A prefilter: a lower-cased text with none of these substrings has no such command.
_COMMAND_CUES = (" -", "\t-", "|", '"-', "'-", "sqlplus", "dp ", "pass", "auth", "user", "securestring", "identified")
#: A call that takes a user and a password by position.
_LOGIN_CALL = re.compile(
    r"""(?:auth ?= ?|[Aa]uth|login)\((["'])[^"'\n]{1,128}\1, ?(["'])(?P<value>[^"'\n]{1,256})\2\)"""
)
#: A user and a password in a sentence, as in "login: ana / X".
_LOGIN_IN_PROSE = re.compile(
    r"\b(?:credentials|creds|log ?in)(?::| are| is| with| as) [\w.@-]{1,64}(?::| / )([^\s/\"'`]{1,128}?)[.,;]?(?!\S)",
    re.I,
)
#: Between two items of a list of arguments, as in `["mysql", "-pX"]`.
_LIST_SEPARATOR = re.compile(r"""["'],\s{0,40}["']""")
_FLAG_OR_PORTS = re.compile(r"-.*|[\d.]+(?::\d+)+|[A-Z]{1,8}|(?:flag|option|and|or|to|is|for|with)")


class Secret(NamedTuple):
    """The span of a credential in a text, and its kind, such as "password"."""

    start: int
    end: int
    kind: str


def find(text: str, lowered: str) -> Iterator[Secret]:
    """Yield the keys, tokens and URL passwords in `text`. `lowered` is `lower(text)`.

    If two overlap, the one with the more specific kind comes first.
    """
    if "private key" in lowered:
        yield from (Secret(*found.span(), "private-key") for found in _PEM.finditer(text))
    for run in _LONG_RUN.finditer(text):
        if _KEY_LIKE.search(run[0]):
            for start, end, kind in _provider_keys(run[0]):
                yield Secret(run.start() + start, run.start() + end, kind)
    for found in _URL_PASSWORD.finditer(text) if "://" in text else ():
        if MARKER not in found[1] and not _NO_PASSWORD.fullmatch(found[1]):
            yield Secret(*found.span(1), "url-password")
    if "bearer" in lowered or "basic" in lowered or "authorization" in lowered:
        yield from _authorization_headers(text)
    for header in _COOKIES.finditer(text) if "cookie" in lowered else ():
        for found in _SESSION_COOKIE.finditer(text, *header.span(1)):
            if is_secret("token", found[1], is_literal=False):
                yield Secret(*found.span(1), "token")


def find_in_commands(text: str, lowered: str) -> Iterator[Secret]:
    """Yield the passwords given to known programs and login calls by position or a short flag, as in `mysql -pX`."""
    for login in _LOGIN_CALL.finditer(text) if "auth" in lowered or "login(" in lowered else ():
        if not _is_placeholder(login["value"]):
            yield Secret(*login.span("value"), "password")
    for pair in _LOGIN_IN_PROSE.finditer(text) if "cred" in lowered or "log" in lowered else ():
        if is_unmistakable("password", pair[1]):
            yield Secret(*pair.span(1), "password")
    if not any(cue in lowered for cue in _COMMAND_CUES):
        return
    text = _LIST_SEPARATOR.sub(lambda found: " " * len(found[0]), text)
    for program in (program for program in _RULE_BY_PROGRAM if program in lowered):
        rule = re.compile(rf"(?:\.exe)?(?=[ \t])(?:{_RULE_BY_PROGRAM[program]}){_VALUE}")
        # Putting the name before the look-behind lets the regex engine skip ahead to it.
        for name in re.finditer(rf"{program}(?<![a-z\d_-]{program})", lowered):
            if found := rule.match(text, name.end()):
                group = str(found.lastgroup)
                value = found[group].rstrip(".,)") if group == "bare" else found[group]
                if value and not _is_placeholder(value) and not _FLAG_OR_PORTS.fullmatch(value):
                    yield Secret(found.start(group), found.start(group) + len(value), "password")


def is_secret(kind: str, value: str, *, is_literal: bool) -> bool:
    """Return whether `value`, which a text presents as a secret of this `kind`, looks like a real one.

    Pass `is_literal` if the value is known to be data, as when it is quoted. Otherwise it may be just the next word of
    a sentence, and the test is stricter.
    """
    if _is_placeholder(value):
        return False
    if kind == "password":
        is_odd = is_literal or has_digit(value) or _SYMBOL_OR_ODD_CASE.search(value)
        return len(value) >= _SHORTEST_PASSWORD and bool(is_odd)
    if len(value) < _SHORTEST_KEY or not value.isascii() or value.isdigit() or re.search(r" |\(\?|\[\^", value):
        return False
    return has_digit(value) or is_random(value) or (is_literal and len(value) >= _SHORTEST_KEY_OF_LETTERS)


def is_unmistakable(kind: str, value: str) -> bool:
    """Return whether `value` looks so much like a secret that being near a label such as "password" is enough."""
    if not (has_digit(value) and is_secret(kind, value, is_literal=False)) or re.search(r"[=(\[<]|^[-#]", value):
        return False
    if kind != "password":
        return is_random(value)
    return len(value) >= _SHORTEST_UNMISTAKABLE_PASSWORD and any(map(str.isalpha, value))


def is_random(value: str) -> bool:
    """Return whether `value` looks random: it switches between letter cases and digits more often than words do."""
    # Random letters and digits give a new "word" about every two characters, and names about every five.
    return len(value) >= _SHORTEST_KEY_OF_LETTERS and len(_IDENTIFIER_PART.findall(value)) * 3.5 > len(value)


def has_digit(value: str) -> bool:
    """Return whether `value` has a digit that is not part of a technical term such as `sha256` or `oauth2`."""
    return any(map(str.isdigit, _TECHNICAL.sub("", value)))


def split_identifier(name: str) -> list[str]:
    """Split a snake-case or camel-case name into lower-case words and numbers."""
    return [word.lower() for word in _IDENTIFIER_PART.findall(name)]


def lower(text: str) -> str:
    """Lower-case `text` without changing any offset. The dotted capital I is the one letter that would get longer."""
    return text.replace("\u0130", "I").lower()


def _is_placeholder(value: str) -> bool:
    """Return whether `value` only stands in for a credential: a variable, a mask, a path, a type or a marker."""
    return MARKER in value or bool(_PLACEHOLDER.fullmatch(value))


def _provider_keys(text: str) -> Iterator[Secret]:
    lowered = text.lower()
    for kind, cue, shape in _KEY_SHAPES:
        if cue in lowered:  # Each pattern is compiled on first use, since most are never needed.
            yield from (Secret(*found.span(), kind) for found in re.finditer(_START + shape, text, re.ASCII))
    for found in re.finditer(_PREFIXED, text, re.ASCII):
        body = found["body"]
        if is_random(body) and body not in (body.lower(), body.upper()):  # A body in a single case is a hash or an id.
            yield Secret(*found.span(), "api-key")


def _authorization_headers(text: str) -> Iterator[Secret]:
    for found in _HEADER.finditer(text):
        value, is_basic = found[2].rstrip("."), found[1].lower() == "basic"
        if _is_login(value) if is_basic else is_secret("token", value, is_literal=True):
            yield Secret(found.start(2), found.start(2) + len(value), "basic-auth" if is_basic else "bearer-token")


def _is_login(value: str) -> bool:
    try:
        login = base64.b64decode(value, validate=True).decode()
    except ValueError:  # Not Base64, or not text.
        return False
    return ":" in login and login.isprintable()
