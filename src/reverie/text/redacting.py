"""Replacing credentials in a text with markers that name their kind."""

import base64
import binascii
import json
import re
from typing import Any

_MARKER = "[REDACTED"
#: Each pattern starts only where a run of its characters starts, and never gives any back, so a scan is linear.
_START = r"(?:(?<![A-Za-z0-9_-])|(?<=\\[nrt]))"
#: Kind, a lower-case string that every match holds, and the shape. Anthropic's keys would also pass for OpenAI's.
_SHAPES = [
    (kind, cue, re.compile(_START + shape, re.ASCII))
    for kind, cue, shape in (
        ("anthropic-key", "sk-ant-", r"sk-ant-[\w-]{16,}+"),
        ("openai-key", "sk-", r"sk-(?:(?:proj|svcacct|admin)-[\w-]{20,}+|(?=[\w-]{0,40}?[A-Za-z0-9]{20})[\w-]++)"),
        ("aws-key", "ia", r"A[KS]IA[A-Z0-9]{16}\b"),
        ("github-token", "gh", r"gh[pousr]_[A-Za-z0-9]{20,}+"),
        ("github-token", "github_pat_", r"github_pat_\w{22,}+"),
        ("gitlab-token", "glpat-", r"glpat-[\w-]{20,}+"),
        ("slack-token", "xox", r"xox[abeprs]-\d[A-Za-z0-9-]{9,}+"),
        ("slack-token", "xapp-", r"xapp-\d[A-Za-z0-9-]{9,}+"),
        ("slack-webhook", "hooks.slack", r"(?<=hooks\.slack\.com/services/)T\w++/B\w++/\w{16,}+"),
        ("google-key", "aiza", r"AIza[\w-]{30,}+"),
        ("google-token", "ya29.", r"ya29\.[\w-]{20,}+"),
        ("stripe-key", "k_", r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}+"),
        ("stripe-key", "whsec_", r"whsec_[A-Za-z0-9]{24,}+"),
        ("huggingface-token", "hf_", r"hf_[A-Za-z0-9]{30,}+"),
        ("npm-token", "npm_", r"npm_[A-Za-z0-9]{36,}+"),
        ("pypi-token", "pypi-", r"pypi-AgE[\w-]{40,}+"),
        ("jwt", "eyj", r"eyJ[\w-]{8,}+\.[\w-]{3,}+\.[\w-]*+"),
    )
]
#: Every rule needs one of these, and most texts have none.
_CUES = re.compile(
    r"pass|pwd|secret|token|key|bearer|basic|://|sk-|a[ks]ia|gh[pousr]_|github_pat|glpat|xox|xapp|hooks\.slack|aiza"
    r"|ya29|[sr]k_|whsec|hf_|npm_|pypi-|eyj"
)
_PEM_LABEL = r"[A-Z ]{0,24}PRIVATE KEY(?: BLOCK)?-----"
#: With no last line, a key that was cut off goes as far as its lines of Base64 do.
_PEM = re.compile(
    rf'-----BEGIN {_PEM_LABEL}(?:(?:[^-"]|-(?!----))*+-----END {_PEM_LABEL}|(?:(?:\s|\\[nr])*+[A-Za-z0-9+/=]{{16,}}+)+)'
)
_URL_PASSWORD = re.compile(r"""(://[^\s/:@"'\\]*+:)([^\s/"\\]{1,256})(?=@[\w\[])""")
_HEADER = re.compile(r"\b(bearer|basic|authorization: {0,4}token) {1,4}([\w.~+/-]{8,}+={0,2})", re.I | re.ASCII)
_PASSWORD = r"pass(?:word|wd|phrase|code)|[_-]pass|pwd"
_NAME = (
    rf"{_PASSWORD}|secret|token|(?:api|access|secret|private|account|signing|encryption|master|auth|license)[ _-]?key"
)
_SECRET_NAME = re.compile(rf"(?:{_NAME})\Z", re.IGNORECASE)
_PASSWORD_NAME = re.compile(rf"(?:{_PASSWORD})\Z", re.IGNORECASE)
#: These mark a place in a list or a request, and open nothing.
_HARMLESS_NAME = re.compile(r"(?:page|next|continuation|sync|idempotency|cursor|[be]os|pad)[ _-]?token\Z", re.I)
_ASSIGNMENT = re.compile(
    rf"""(?P<name>{_NAME})(?:\\?["'])?
    (?P<link>[ \t]{{0,8}}(?:=>|:=|=(?!=)|:)[ \t]{{0,8}}
      | (?:[ ](?:for|of|to|on)(?:[ ][\w.@'-]{{1,40}}){{1,4}}?)?
        [ ](?:is|was|has[ ]been)(?:[ ]now|[ ](?:set|changed|reset)[ ]to)?:?[ ])
    (?:(?P<quote>\\?["'`])(?P<quoted>(?:(?!(?P=quote))(?:[^\\\n]|\\.)){{1,512}}+)(?P=quote)
      | (?=(?P<bare>[^\s"'`\\]{{1,512}}+)))""",
    re.IGNORECASE | re.VERBOSE,
)
_NEXT_PARAMETER = re.compile(r"[&;,][\w-]+=")
_PLACEHOLDER = re.compile(
    r"""\$\{.*|\$\(.*|\$[A-Z_]+|\$[a-z_]+|\{.*|<.*>|%\(?\w+[%)]s?|[*xX•._-]+|.*\.\.\.|(?:~|\.{0,2})/[\w.-]+/[\w./-]*
    |[a-z]+://.*|[A-Za-z_][\w.]*[(\[](?:[\w.]*[)\]])?|[A-Za-z_]+(?:\.[A-Za-z_]+)+|[A-Z]+(?:_[A-Z]+)+|[A-Z]{2,10}-\d+
    |\d{4}-\d\d-\d\d.*|\d+-[a-z]+
    |(?i:none|null|true|false|string|password|secret|required|optional|hidden|redacted|unset|your[ _-].*
      |(?:sha|aes|rsa|argon|pbkdf|base|oauth|[hre]s)-?\d+[a-z]{0,2}(?:-[a-z]+)?)""",
    re.VERBOSE,
)
_UUID_OR_HASH = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{40}", re.IGNORECASE)
_JSON_STRING = r'"(?:[^"\\]++|\\.)*+"'
_JSON_MEMBER = re.compile(rf"(?:(?P<key>{_JSON_STRING})(?P<colon>\s*:\s*))?(?P<value>{_JSON_STRING}|-?\d[\d.eE+-]*)?")
#: Shorter values are words and numbers more often than they are secrets.
_SHORTEST_PASSWORD = 4
_SHORTEST_KEY = 8
_SHORTEST_KEY_OF_LETTERS = 20
_LONGEST_NAME = 32


def redact(text: str) -> tuple[str, list[str]]:
    """The text with a marker for each credential, and the kinds that were found, each once."""
    kinds: dict[str, None] = {}
    return _redact(text, kinds), list(kinds)


def redact_json(value: Any) -> tuple[Any, list[str]]:
    """`redact` for every string in a JSON value, and for values whose key names a secret. The value is not changed."""
    kinds: dict[str, None] = {}

    def walk(item: Any, name: str) -> Any:
        if isinstance(item, dict):
            return {walk(key, ""): walk(member, str(key)) for key, member in item.items()}
        if isinstance(item, list | tuple):
            return [walk(member, name) for member in item]
        return _member(name, item, kinds)

    return walk(value, ""), list(kinds)


def _mark(kind: str, kinds: dict[str, None]) -> str:
    kinds[kind] = None
    return f"{_MARKER}:{kind}]"


def _member(name: str, value: Any, kinds: dict[str, None]) -> Any:
    if isinstance(value, str):
        value = _redact(value, kinds)
    name = name[-_LONGEST_NAME:]
    if isinstance(value, str | int) and _SECRET_NAME.search(name) and _is_secret(name, str(value), is_literal=True):
        return _mark(_kind(name), kinds)
    return value


def _redact(text: str, kinds: dict[str, None]) -> str:
    lowered = text.lower()
    if not _CUES.search(lowered):
        return text
    if _is_json(text):  # String by string, so that no marker can take the place of a quote or half an escape.
        return _JSON_MEMBER.sub(lambda found: _json_member(found, kinds), text)
    if "private key" in lowered:
        text = _PEM.sub(lambda _: _mark("private-key", kinds), text)
    for kind, cue, shape in _SHAPES:
        if cue in lowered:
            text, count = shape.subn(f"{_MARKER}:{kind}]", text)
            if count:
                kinds[kind] = None
    if "://" in text:
        text = _URL_PASSWORD.sub(lambda found: _url(found, kinds), text)
    if "bearer" in lowered or "basic" in lowered or "authorization" in lowered:
        text = _HEADER.sub(lambda found: _header(found, kinds), text)
    return _assignments(text, kinds)


def _is_json(text: str) -> bool:
    if not text.lstrip().startswith(("{", "[", '"')):
        return False
    try:
        json.loads(text, parse_int=str)
    except (ValueError, RecursionError):
        return False
    return True


def _json_member(found: re.Match[str], kinds: dict[str, None]) -> str:
    def rewritten(literal: str | None, name: str) -> str:
        if literal is None:
            return ""
        old = json.loads(literal) if literal.startswith('"') else literal
        new = _member(name, old, kinds)
        return literal if new == old else json.dumps(new, ensure_ascii=literal.isascii())

    if not found[0]:
        return ""
    key = found["key"]
    return rewritten(key, "") + (found["colon"] or "") + rewritten(found["value"], key[1:-1] if key else "")


def _url(found: re.Match[str], kinds: dict[str, None]) -> str:
    is_port = re.match(r"\d+[?#,]", found[2])
    if is_port or _MARKER in found[2] or re.fullmatch(r"\$?\{.*\}|\$[A-Z_]+|<.*>|\*+", found[2]):
        return found[0]
    return found[1] + _mark("url-password", kinds)


def _header(found: re.Match[str], kinds: dict[str, None]) -> str:
    value = found[2].rstrip(".")
    if found[1].lower() == "basic":
        kind, is_secret = "basic-auth", _is_login(value)
    else:
        kind, is_secret = "bearer-token", _is_secret("bearer", value, is_literal=True)
    return f"{found[1]} {_mark(kind, kinds)}{found[2][len(value) :]}" if is_secret else found[0]


def _is_login(value: str) -> bool:
    try:
        login = base64.b64decode(value, validate=True).decode()
    except (binascii.Error, UnicodeDecodeError):
        return False
    return ":" in login and login.isprintable()


def _assignments(text: str, kinds: dict[str, None]) -> str:
    parts, done = [], 0
    for found in _ASSIGNMENT.finditer(text):
        group = "quoted" if found["quote"] else "bare"
        start, value = found.start(group), found[group]
        if found.start() < done:
            continue
        if group == "bare":
            value = _NEXT_PARAMETER.split(value)[0].rstrip(".,;:)}")
        name = text[max(0, found.end("name") - _LONGEST_NAME) : found.end("name")]
        is_prose = found["link"].strip()[0].isalpha()
        is_literal = group == "quoted" or found["link"] == "="
        if is_prose and found["name"].lower() == "token" and _UUID_OR_HASH.fullmatch(value):
            continue
        if _is_secret(name, value, is_literal=is_literal):
            parts += [text[done:start], _mark(_kind(name), kinds)]
            done = start + len(value)
    return "".join([*parts, text[done:]])


def _kind(name: str) -> str:
    if _PASSWORD_NAME.search(name):
        return "password"
    return "token" if name.lower().endswith("token") else "secret" if "secret" in name.lower() else "api-key"


def _is_secret(name: str, value: str, *, is_literal: bool) -> bool:
    """A literal is quoted or follows a bare `=`, so it cannot be the next word of a sentence."""
    if _MARKER in value or _PLACEHOLDER.fullmatch(value) or _HARMLESS_NAME.search(name):
        return False
    has_digit = any(map(str.isdigit, value))
    if _PASSWORD_NAME.search(name):
        is_odd = has_digit or re.search(r"[!@#$%^&*+_]\w|[a-z][A-Z][a-z]+[A-Z]", value)
        return len(value) >= _SHORTEST_PASSWORD and bool(is_literal or (is_odd and value.isascii()))
    if len(value) < _SHORTEST_KEY or " " in value or not value.isascii() or value.isdigit():
        return False
    return has_digit or (len(value) >= _SHORTEST_KEY_OF_LETTERS and (is_literal or value[1:] != value[1:].lower()))
