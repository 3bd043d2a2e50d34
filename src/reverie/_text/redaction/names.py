"""The words for a password, a token or a key, in code and in many languages."""

import re
from collections.abc import Iterator

from reverie._text.redaction.values import lower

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
