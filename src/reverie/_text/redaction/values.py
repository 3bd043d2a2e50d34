"""Whether a value is a credential, or only a placeholder, a word or a piece of code.

Whether an unquoted value after `name =` or `name:` is a piece of code, and so no credential.

The words for a password, a token or a key, in code and in many languages.
"""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

MARKER = "[REDACTED"
#: Shorter values are words and numbers more often than they are secrets.
_SHORTEST_PASSWORD = 4
_SHORTEST_UNANNOUNCED_PASSWORD = 6
_SHORTEST_KEY = 8
_SHORTEST_KEY_OF_LETTERS = 20


class Secret(NamedTuple):
    """Where a credential is in a text, and the kind that its marker names."""

    start: int
    end: int
    kind: str


#: Names of standards and types, whose digits do not make a password of them.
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
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")


def lower(text: str) -> str:
    """Return the text in lower case, with each character in its place. Only the dotted capital I would grow."""
    return text.replace("\u0130", "I").lower()


def is_placeholder(value: str) -> bool:
    """Return whether a value only stands for a credential: a variable, a mask, a path, a type or a marker."""
    return MARKER in value or bool(_PLACEHOLDER.fullmatch(value))


def has_digit(value: str) -> bool:
    """Return whether a value has a digit that is no part of a name such as `sha256` or `oauth2`."""
    return any(map(str.isdigit, _TECHNICAL.sub("", value)))


def words(name: str) -> list[str]:
    """Split a name in snake case or camel case into lower-case words and numbers."""
    return [word.lower() for word in _WORDS.findall(name)]


def is_random(value: str) -> bool:
    """Return whether a value changes between cases and digits more often than a name made of words does."""
    # Random letters and digits give a new "word" about every two characters, and names about every five.
    return len(value) >= _SHORTEST_KEY_OF_LETTERS and len(_WORDS.findall(value)) * 3.5 > len(value)


def is_secret(kind: str, value: str, *, is_literal: bool) -> bool:
    """Return whether a value that is given as a secret of this kind is one.

    A literal is known to be data, as when it is quoted. Anything else may be the next word of a sentence.
    """
    if is_placeholder(value):
        return False
    if kind == "password":
        is_odd = is_literal or has_digit(value) or _SYMBOL_OR_ODD_CASE.search(value)
        return len(value) >= _SHORTEST_PASSWORD and bool(is_odd)
    if len(value) < _SHORTEST_KEY or not value.isascii() or value.isdigit() or re.search(r" |\(\?|\[\^", value):
        return False
    return has_digit(value) or is_random(value) or (is_literal and len(value) >= _SHORTEST_KEY_OF_LETTERS)


def is_unmistakable(kind: str, value: str) -> bool:
    """Return whether a value is a secret even though it only stands next to a secret's name."""
    if not (has_digit(value) and is_secret(kind, value, is_literal=False)) or re.search(r"[=(\[<]|^[-#]", value):
        return False
    if kind != "password":
        return is_random(value)
    return len(value) >= _SHORTEST_UNANNOUNCED_PASSWORD and any(map(str.isalpha, value))


_IDENTIFIER = r"[A-Za-z_$][\w$]*+"
_MEMBER = r"(?:[?!]?\.|::|->)"
#: A call, an index or a generic type. A bracket that closes in the middle of a word is part of a password.
_CALL = re.compile(
    rf"[&*@!$\\]?{_IDENTIFIER}(?:{_MEMBER}{_IDENTIFIER})*+(?:!?\(|\[|<(?=[A-Za-z])|\{{)(?![^\s()\[\]]*[)\]][A-Za-z0-9])",
    re.ASCII,
)
_PATH = re.compile(rf"[&*@$]?{_IDENTIFIER}(?:{_MEMBER}{_IDENTIFIER})++[?!]?", re.ASCII)
_TYPE = re.compile(r"[A-Z]\w*(?:Key|Token|Credentials)")
_VARIABLE = re.compile(r"[&*]?([A-Za-z_]\w*+)(?:\?|\|\w+)?", re.ASCII)
#: Before a name that is declared, is an attribute, or is in a call's or an object's brackets.
_STATEMENT = re.compile(
    r"(?:\b(?:self|this|cls)(?:\.|->)|\b(?:let|const|var|val|final|mut|[Ss]tring|auto) |\$|[\w\]>]\([^()]*|\{[^{}]*)"
    r"[\w.]*\Z"
)
_ENVIRONMENT = re.compile(r"(?:^|[\s\"'])[A-Z][A-Z\d_]*\Z")
_USED = re.compile(r"(?<![\w.])([A-Za-z_]\w*+)(?= :?= |: \w+ = |\.\w+\(|\[)|\b(?:for|as|import|let|const|var) (\w+)")
#: Variables that hold a secret are named with these.
_HOLDER = re.compile(
    r"pass(?:word|wd|phrase)?|pwd?|secret|tok(?:en)?|key|cred(?:ential)?s?|auth|hash(?:ed)?|digest|val(?:ue)?|args?"
    r"|input|param|plain(?:text)?|encrypted|(?:en|de)coded|raw|str(?:ing)?|bytes|data"
)
_LONGEST_CALL = 512


class Code:
    """One text, which may be a program."""

    def __init__(self, text: str) -> None:
        self._text = text

    @cached_property
    def _variables(self) -> set[str]:
        return {assigned or bound for assigned, bound in _USED.findall(self._text)}

    def is_call(self, start: int) -> bool:
        """Return whether a call or an index starts at this place."""
        return bool(_CALL.match(self._text, start, start + _LONGEST_CALL))

    def is_expression(self, before: str, link: str, start: int, end: int) -> bool:
        """Return whether the value from `start` to `end` is code.

        `before` is its line up to the end of the secret's name, and `link` is what comes between name and value.
        """
        value = self._text[start:end]
        if value[0] in "()[{" or self.is_call(start):
            return True
        if _PATH.fullmatch(value):
            parts = re.findall(r"\w+", value)
            return not any(map(is_random, parts)) and not (parts[0][0].isupper() and has_digit(parts[0]))
        if ":" in link and _TYPE.fullmatch(value):
            return True
        if not (variable := _VARIABLE.fullmatch(value)) or is_random(name := variable[1]):
            return False
        if name in self._variables:
            return True
        is_argument = self._text[end : end + 2] in (",", ",\n", ",\r")
        in_code = is_argument or link.strip() == ":=" or bool(_STATEMENT.search(before))
        if link == "=" and not in_code and _ENVIRONMENT.search(before):
            return False
        parts, is_spaced = words(name), link.startswith(" ") and "=" in link
        holds_secret = any(map(_HOLDER.fullmatch, parts))
        if not has_digit(name):
            return in_code or is_spaced or holds_secret or (":" in link and name[0].isupper() and len(parts) <= 3)
        is_numbered = name[0].islower() and all(len(part) == 1 for part in parts if part.isdigit())
        return is_numbered and holds_secret and (in_code or (is_spaced and len(parts) > 2))


#: Inflected languages are listed by their stems.
_LATIN_PASSWORDS = (
    *("passwort", "passwört", "kennwort", "mot de passe", "mots de passe", "contraseña", "contrasena", "clave"),
    *("senha", "palavra-passe", "parola d'ordine", "wachtwoord", "lösenord", "passord", "adgangskode", "kodeord"),
    *("salasana", "hasło", "haslo", "heslo", "jelszó", "jelszav", "lozinka", "geslo", "parola", "parool", "şifre"),
    *("sifre", "kata sandi", "kata laluan", "mật khẩu", "mat khau", "nenosiri", "contrasenya", "slaptažodis"),
)
_OTHER_PASSWORDS = (
    *("парол", "лозинка", "κωδικός", "κωδικό πρόσβασης", "סיסמ", "كلمة المرور", "كلمة السر", "كلمة مرور", "رمز عبور"),
    *("گذرواژه", "پاس ورڈ", "पासवर्ड", "পাসওয়ার্ড", "கடவுச்சொல்", "รหัสผ่าน"),
    *("密码", "密碼", "口令", "パスワード", "暗証番号", "비밀번호", "패스워드", "비번", "암호"),
)
_PASSWORDS = (*_LATIN_PASSWORDS, *_OTHER_PASSWORDS)
_TOKENS = ("jeton", "токен", "令牌", "トークン", "토큰")
_KEYS = (
    *("schlüssel", "clé api", "clé d'api", "clé secrète", "chave", "chiave", "sleutel", "nyckel", "klucz", "anahtar"),
    *("ключ", "密钥", "密鑰", "秘钥", "金鑰", "apiキー", "シークレット", "api 키", "api키"),
)
#: A lower-case text with none of these holds no name.
_CUES = ("pass", "pw", "mdp", "secret", "token", "key", *_PASSWORDS, *_TOKENS, *_KEYS)
_ASCII_CUES = tuple(filter(str.isascii, _CUES))

_ACCOUNTS = "db|database|sql|pg|postgres|redis|mongo|smtp|mail|ftp|ssh|ldap|admin|root|user|auth|proxy|wifi|rabbitmq"
_PASSWORD = (
    rf"pass(?:word|wd|phrase|code)s?(?:[_-]?(?:confirm(?:ation)?|\d))?|pwd|(?<![a-z])(?:pw|mdp)(?![a-z])"
    rf"|(?:{_ACCOUNTS})[_-]?pass(?![a-z])|(?-i:_PASS)(?![a-z])|{'|'.join(_PASSWORDS)}"
)
#: A "pass" or a "_KEY" is as often something else, so its value has to look like a secret by itself.
_NAME = re.compile(
    rf"""(?P<password>{_PASSWORD})|(?P<token>token|{"|".join(_TOKENS)})"""
    r"|(?P<key>(?:api|access|secret|private|account|signing|encryption|master|auth|license|subscription)[ _-]?key"
    rf"(?:_base|s|_?\d)?|{'|'.join(_KEYS)})|(?P<secret>secret)"
    r"|(?P<maybe_password>(?<![a-z])pass(?![a-z]))|(?P<maybe_key>(?-i:_KEY)(?![a-z]))",
    re.IGNORECASE,
)
_KINDS = {"key": "api-key", "maybe_key": "api-key", "maybe_password": "password"}
#: These mark a place in a list or a request, or are public, and open nothing.
_HARMLESS = re.compile(
    r"(?:(?:page|next|continuation|sync|idempotency|cursor|[be]os|pad)[ _-]?token"
    r"|(?:public|publishable|cache|idempotency|primary|partition|sort|object|routing|gpg)_key|palabras? clave)\Z",
    re.IGNORECASE,
)
#: How far a name, or what bears on it, reaches from its cue.
_REACH = 32


def find(text: str, lowered: str) -> Iterator[re.Match[str]]:
    """Yield the names in a text. Searching only near the cues is several times faster than searching all of it."""
    cues = [cue for cue in (_ASCII_CUES if text.isascii() else _CUES) if cue in lowered]
    done = 0
    for place in sorted(found.start() for cue in cues for found in re.finditer(re.escape(cue), lowered)):
        name = place >= done and _NAME.search(text, max(done, place - _REACH // 2), place + _REACH)
        if name and name.start() <= place:
            done = name.end()
            yield name


def kind_of(name: re.Match[str]) -> str | None:
    """Return the kind of secret that a name stands for, or None if what comes before makes it harmless."""
    if _HARMLESS.search(name.string, max(0, name.end() - _REACH), name.end()):
        return None
    return _KINDS.get(str(name.lastgroup), name.lastgroup)


def is_doubtful(name: re.Match[str]) -> bool:
    """Return whether a name as often means something that is no secret."""
    return str(name.lastgroup).startswith("maybe")


def ending(label: str) -> re.Match[str] | None:
    """Return the secret's name that a key or a column's heading ends with."""
    label = label[-_REACH:]
    return next((name for name in find(label, lower(label)) if name.end() == len(label)), None)
