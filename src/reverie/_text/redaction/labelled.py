"""Finds credentials by the label next to them, such as "password" or "api_key".

Labels are recognised in settings, code, markup, long flags, sentences in many languages, and table headings.
"""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from reverie._text.redaction.shapes import (
    Secret,
    has_digit,
    is_random,
    is_secret,
    is_unmistakable,
    lower,
    split_identifier,
)

# Code that can follow a label, and is not a credential.
_IDENTIFIER = r"[A-Za-z_$][\w$]*+"
_MEMBER = r"(?:[?!]?\.|::|->)"
#: A call, an index or a generic type. A bracket that closes in the middle of a word is part of a password.
_CALL = re.compile(
    rf"[&*@!$\\]?{_IDENTIFIER}(?:{_MEMBER}{_IDENTIFIER})*+(?:!?\(|\[|<(?=[A-Za-z])|\{{)(?![^\s()\[\]]*[)\]][A-Za-z0-9])",
    re.ASCII,
)
_PATH = re.compile(rf"[&*@$]?{_IDENTIFIER}(?:{_MEMBER}{_IDENTIFIER})++[?!]?", re.ASCII)
_TYPE_NAME = re.compile(r"[A-Z]\w*(?:Key|Token|Credentials)")
_VARIABLE = re.compile(r"[&*]?([A-Za-z_]\w*+)(?:\?|\|\w+)?", re.ASCII)
#: What precedes a label in code: a declaration, an attribute access, or the open bracket of a call or an object.
_STATEMENT = re.compile(
    r"(?:\b(?:self|this|cls)(?:\.|->)|\b(?:let|const|var|val|final|mut|[Ss]tring|auto) |\$|[\w\]>]\([^()]*|\{[^{}]*)"
    r"[\w.]*\Z"
)
_ENVIRONMENT = re.compile(r"(?:^|[\s\"'])[A-Z][A-Z\d_]*\Z")
_VARIABLE_USE = re.compile(
    r"(?<![\w.])([A-Za-z_]\w*+)(?= :?= |: \w+ = |\.\w+\(|\[)|\b(?:for|as|import|let|const|var) (\w+)"
)
#: Words that occur in the names of variables that hold a secret.
_SECRET_VARIABLE_WORD = re.compile(
    r"pass(?:word|wd|phrase)?|pwd?|secret|tok(?:en)?|key|cred(?:ential)?s?|auth|hash(?:ed)?|digest|val(?:ue)?|args?"
    r"|input|param|plain(?:text)?|encrypted|(?:en|de)coded|raw|str(?:ing)?|bytes|data"
)
_LONGEST_CALL = 512

# Labels.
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
#: A prefilter: a lower-cased text with none of these substrings has no label.
_LABEL_CUES = ("pass", "pw", "mdp", "secret", "token", "key", *_PASSWORDS, *_TOKENS, *_KEYS)
_ASCII_LABEL_CUES = tuple(filter(str.isascii, _LABEL_CUES))

_ACCOUNTS = "db|database|sql|pg|postgres|redis|mongo|smtp|mail|ftp|ssh|ldap|admin|root|user|auth|proxy|wifi|rabbitmq"
_PASSWORD = (
    rf"pass(?:word|wd|phrase|code)s?(?:[_-]?(?:confirm(?:ation)?|\d))?|pwd|(?<![a-z])(?:pw|mdp)(?![a-z])"
    rf"|(?:{_ACCOUNTS})[_-]?pass(?![a-z])|(?-i:_PASS)(?![a-z])|{'|'.join(_PASSWORDS)}"
)
#: A "pass" or a "_KEY" is as often something else, so its value has to look like a secret by itself.
_LABEL = re.compile(
    rf"""(?P<password>{_PASSWORD})|(?P<token>token|{"|".join(_TOKENS)})"""
    r"|(?P<key>(?:api|access|secret|private|account|signing|encryption|master|auth|license|subscription)[ _-]?key"
    rf"(?:_base|s|_?\d)?|{'|'.join(_KEYS)})|(?P<secret>secret)"
    r"|(?P<maybe_password>(?<![a-z])pass(?![a-z]))|(?P<maybe_key>(?-i:_KEY)(?![a-z]))",
    re.IGNORECASE,
)
_KINDS = {"key": "api-key", "maybe_key": "api-key", "maybe_password": "password"}
#: Labels of values that grant no access: pagination cursors, public keys, database keys and the like.
_HARMLESS = re.compile(
    r"(?:(?:page|next|continuation|sync|idempotency|cursor|[be]os|pad)[ _-]?token"
    r"|(?:public|publishable|cache|idempotency|primary|partition|sort|object|routing|gpg)_key|palabras? clave)\Z",
    re.IGNORECASE,
)
#: How many characters from its cue a label, or a word that qualifies it, can extend.
_REACH = 32

# A value, and what can come between it and its label.
#: Thai, Chinese, Japanese and Korean, with their punctuation. No space separates them from a value.
_UNSPACED = "\u0e00-\u0e7f\u3000-\u9fff\uac00-\ud7af\uff00-\uffef"
_VALUE = (
    r"""(?:(?:[bru]|br|rb|f|@)?(?P<quote>\\?["'`])(?P<quoted>(?:(?!(?P=quote))(?:[^\\\n]|\\.)){1,512}+)(?P=quote)"""
    r"|(?:[\u201c\u201e\u00ab\u2018\u300c\u300e]|\*\*) ?(?P<cited>[^\n*]{1,128}?) ?"
    r"(?:[\u201d\u201c\u00bb\u2019\u300d\u300f]|\*\*)"
    rf"""|(?P<bare>[^\s"'`\\{_UNSPACED}]{{1,512}}+))"""
)
_END_OF_VALUE = re.compile(r"[&;,][\w -]{1,40}=|</|\)[.:)\[]")
_PUNCTUATION = ".,;:)}]"
#: The quote after the label closed a string, as in `input("Password: ") + "x"`.
_BETWEEN_STRINGS = re.compile(r"[\s,)\]};].*|\.\w+\(.*|[+.%].*[+.(]")
_FLAG = re.compile(r"""(?:^|[\s"'])--?(?!no-|ask-|prompt-)[\w-]*\Z""")
_CHANGED = re.compile(r"\b(?:changed?|set|reset|updated?) [\w' ]+\Z", re.IGNORECASE)
_ENGLISH = re.compile(r"pass(?:word|wd|phrase|code)|pass$|pw|secret|token|key", re.IGNORECASE)
_PREPOSITION = re.compile(r" (?:für|von|pour|de|du|del|para|do|da|di|per|voor|van|för|til|dla|от|для) $")
#: A unit that shows the number before it to be a length or a date.
_UNIT = re.compile(r"[年位个個桁文字月日자]| (?:characters|chars|digits|bits|bytes|days|zeichen|caract)", re.IGNORECASE)
#: Words that describe a password more often than they are one.
_REMARKS = re.compile(
    r"options?|argument|parameter|switch|instead|prompts?|before|without|together|unless|should|unknown|forgotten"
    r"|requires|expects|accepts|overrides|missing|invalid|(?:in)?correct|default|object|number|unicode|random|mandatory|[a-z]+ed"
)
_UUID_OR_HASH = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{40}", re.IGNORECASE)
#: A shorter word or number that is merely near a label is too often something else.
_SHORTEST_PLAIN = 6
_LOOK_BACK = 120

_BLANK = r"[ \t\xa0]{0,24}+"
_TYPE = r"""(?:: ?[A-Za-z&][\w.\[\]| ]{0,40}?(?= ?= ?["']))"""
#: An inflection, or a possessive.
_ENDING = rf"(?:'s|[^\W\d_{_UNSPACED}]{{1,4}})?"
#: "Is" and "was", in the languages of `_PASSWORDS`.
_IS = (
    "(?:is|was|will be|has been|ist|lautet|heißt|war|est|c'est|était|sera|es|era|será|é|è|este|és|är|er|je|jest"
    "|brzmi|adalah|ialah|là|ni|yra|είναι|это|теперь|це|هي|هو|היא|הוא|है)"
    "(?: (?:now|still|jetzt|nun|maintenant|désormais|ahora|agora|ora|nu|teraz))?(?: (?:set|changed|reset) to)?"
)
#: A few words of the same clause.
_WORD = r" (?!(?:and|but|or|so|if|when|where|because|und|aber|et|mais|pero|и|но) )[\w.@'\u2019-]{0,40}\w"
_WORDS = rf"(?:{_WORD}){{0,6}}?"
_PARENTHETICAL = rf"(?:,(?:{_WORD}){{1,4}},)"
_HAS_DIGIT = r"(?=(?:\W )?\S{0,64}\d)"
_BECAME = r"(?:changed|set|reset|updated) to|geändert auf|[\u2014\u2013\u2192-]|->"
_SAME_SUBJECT = re.compile(
    rf",|{_ENDING} ?:|{_ENDING} "
    rf"(?:for|of|to|on|at|in|from|that|which|I|we|you|he|she|they|now|here|{_IS}|{_BECAME})\W",
    re.IGNORECASE,
)
_BEFORE_LABEL = re.compile(
    r"(?<!\S)(\S{6,64}) (?:is|as|ist|als|est|comme|es|como|é|è) "
    r"(?:the|my|our|your|his|her|das|mein|unser|le|mon|la|mi|a|minha) (?:[\w-]+ ){0,2}\Z"
)
_ENDS_CLAUSE = re.compile(r"[.!,;]|$| (?:for|to|of|on|and|für|pour|para)\b", re.MULTILINE)

# Tables.
_TABLE_CUES = ("pass", "pwd", "kennwort", "contrase", "senha", "wachtwoord", "парол", "密码", "パスワード")
_HEADING = r"""["']?\w[\w()-]{0,40}+(?: [\w()-]{1,40}+){0,2}+["']?"""
#: Code has a space after each comma, and a table does not.
_DELIMITER = r"[,;\t]| *+\| *+| {2,}+"
_HEADER = re.compile(
    rf"^(?:\| *+)?{_HEADING}(?P<delimiter>{_DELIMITER})(?:{_HEADING}(?:{_DELIMITER}))*+(?:{_HEADING})?\r?\n", re.M
)
_LINE = re.compile(r"([^\r\n]++)(?:\r?\n)?")
_NOT_A_PASSWORD_CELL = re.compile(r"(?i)n/a|none|null|true|false|pass(?:ed)?|fail(?:ed)?|[-: ]+")
_INSERT = re.compile(r"""insert into \S{1,200} ?\(([\w\s,"`\[\]]{1,2000})\)\s*values""", re.I)
_SQL_VALUE = r"'(?:[^'\\]|''|\\.)*+'|\w*+\([^()]*+\)|[^\s,()']++"
_SQL_ROW = re.compile(rf"[\s,]*+\(((?:\s*+(?:{_SQL_VALUE})\s*+,?)++)\)")


def find(text: str, lowered: str) -> Iterator[Secret]:
    """Yield the credentials in `text` that a label such as "password" announces. `lowered` is `lower(text)`."""
    code, done = _CodeDetector(text), 0
    for label in _find_labels(text, lowered):
        kind = label.start() >= done and kind_of(label)
        if kind and (secret := _value_after(label, kind, code) or _value_before(label, kind)):
            done = max(done, secret.end)
            yield secret


def find_in_tables(text: str, lowered: str) -> Iterator[Secret]:
    """Yield the cells of the password columns in plain-text tables and in SQL INSERT statements."""
    if "\n" in text and any(cue in lowered for cue in _TABLE_CUES):
        for header in _HEADER.finditer(text):
            yield from _passwords_under_header(header)
    for insert in _INSERT.finditer(text) if "insert into" in lowered else ():
        columns, done = _password_columns(insert[1].split(",")), insert.end()
        while columns and (row := _SQL_ROW.match(text, done)):
            for column, cell in enumerate(re.finditer(_SQL_VALUE, row[1])):
                if column in columns and cell[0].startswith("'"):
                    yield from _password_in_cell(cell, row.start(1), is_literal=True)
            done = row.end()


def label_at_end(key: str) -> re.Match[str] | None:
    """Return the match of a word such as "password" or "token" at the end of `key`, a JSON key or a column heading."""
    end = key[-_REACH:]
    return next((label for label in _find_labels(end, lower(end)) if label.end() == len(end)), None)


def kind_of(label: re.Match[str]) -> str | None:
    """Return the kind of secret that `label` announces, or None for a harmless one such as "page_token"."""
    if _HARMLESS.search(label.string, max(0, label.end() - _REACH), label.end()):
        return None
    return _KINDS.get(str(label.lastgroup), label.lastgroup)


def is_doubtful(label: re.Match[str]) -> bool:
    """Return whether the matched `label` only sometimes introduces a credential, as "pass" and "_KEY" do."""
    return str(label.lastgroup).startswith("maybe")


def _find_labels(text: str, lowered: str) -> Iterator[re.Match[str]]:
    """Yield the labels in `text`, searching only near `_LABEL_CUES`, which is several times faster than a full scan."""
    cues = [cue for cue in (_ASCII_LABEL_CUES if text.isascii() else _LABEL_CUES) if cue in lowered]
    done = 0
    for place in sorted(found.start() for cue in cues for found in re.finditer(re.escape(cue), lowered)):
        label = place >= done and _LABEL.search(text, max(done, place - _REACH // 2), place + _REACH)
        if label and label.start() <= place:
            done = label.end()
            yield label


class _CodeDetector:
    """Tells whether a value in a text is a piece of code, such as a variable or a call, rather than a credential."""

    def __init__(self, text: str) -> None:
        self._text = text

    @cached_property
    def _variables(self) -> set[str]:
        return {assigned or bound for assigned, bound in _VARIABLE_USE.findall(self._text)}

    def is_call(self, start: int) -> bool:
        """Return whether a function call or an index expression starts at offset `start`."""
        return bool(_CALL.match(self._text, start, start + _LONGEST_CALL))

    def is_expression(self, before: str, link: str, start: int, end: int) -> bool:
        """Return whether the value from `start` to `end` is code.

        `before` is the value's line up to the end of the label, and `link` is the text between label and value.
        """
        value = self._text[start:end]
        if value[0] in "()[{" or self.is_call(start):
            return True
        if _PATH.fullmatch(value):
            parts = re.findall(r"\w+", value)
            return not any(map(is_random, parts)) and not (parts[0][0].isupper() and has_digit(parts[0]))
        if ":" in link and _TYPE_NAME.fullmatch(value):
            return True
        if not (variable := _VARIABLE.fullmatch(value)) or is_random(name := variable[1]):
            return False
        if name in self._variables:
            return True
        is_argument = self._text[end : end + 2] in (",", ",\n", ",\r")
        in_code = is_argument or link.strip() == ":=" or bool(_STATEMENT.search(before))
        if link == "=" and not in_code and _ENVIRONMENT.search(before):
            return False
        parts, is_spaced = split_identifier(name), link.startswith(" ") and "=" in link
        holds_secret = any(map(_SECRET_VARIABLE_WORD.fullmatch, parts))
        if not has_digit(name):
            return in_code or is_spaced or holds_secret or (":" in link and name[0].isupper() and len(parts) <= 3)
        is_numbered = name[0].islower() and all(len(part) == 1 for part in parts if part.isdigit())
        return is_numbered and holds_secret and (in_code or (is_spaced and len(parts) > 2))


class _Candidate(NamedTuple):
    """A value that may be a credential. `link` is the text between `label` and the value."""

    label: re.Match[str]
    kind: str
    link: str
    value: str
    start: int
    is_quoted: bool
    code: _CodeDetector

    @property
    def end(self) -> int:
        return self.start + len(self.value)

    @property
    def before(self) -> str:
        """Return the text that precedes the label on its line, followed by the label itself."""
        return self.label.string[max(0, self.label.end() - _LOOK_BACK) : self.label.end()].rpartition("\n")[2]

    @property
    def is_plain_word(self) -> bool:
        value = self.value
        return len(value) >= _SHORTEST_PLAIN and value.isalpha() and value.islower() and not _REMARKS.fullmatch(value)

    @property
    def is_english(self) -> bool:
        return bool(_ENGLISH.search(self.label[0]))

    def is_secret(self, *, is_literal: bool = False) -> bool:
        if is_doubtful(self.label):
            return is_unmistakable(self.kind, self.value)
        return is_secret(self.kind, self.value, is_literal=is_literal or self.is_quoted)


def _accept_assignment(found: _Candidate) -> bool:
    link, text = found.link.lstrip("\\\"']*`"), found.label.string
    is_alone = found.is_plain_word and " " not in found.before.strip() and text[found.end : found.end + 1] in "\r\n"
    return found.is_secret(is_literal=link == "=" or is_alone) and (
        found.is_quoted or not found.code.is_expression(found.before, link, found.start, found.end)
    )


def _accept_markup(found: _Candidate) -> bool:
    return found.is_secret(is_literal=True)


def _accept_call_argument(found: _Candidate) -> bool:
    """Return whether the second argument in a call such as `get("password", "value")` is clearly a credential."""
    is_setting = found.label[0].isupper() or found.before.lower().endswith(("setpassword", "set_password"))
    return found.is_secret() and (is_setting or is_unmistakable(found.kind, found.value))


def _accept_flag_value(found: _Candidate) -> bool:
    is_sql = found.label[0] == "PASSWORD" and found.link == " " and found.is_quoted
    is_given = is_sql or (bool(_FLAG.search(found.before)) and found.value[0] != "-")
    return is_given and found.is_secret(is_literal=found.is_plain_word)


def _is_id_or_quantity(found: _Candidate) -> bool:
    is_id = found.kind == "token" and _UUID_OR_HASH.fullmatch(found.value)
    return bool(is_id or _UNIT.match(found.label.string, found.end))


def _accept_statement(found: _Candidate) -> bool:
    if is_doubtful(found.label) or _is_id_or_quantity(found):
        return False
    return found.is_secret() and (found.is_quoted or not found.code.is_call(found.start))


def _accept_nearby(found: _Candidate) -> bool:
    if is_doubtful(found.label) or _is_id_or_quantity(found) or found.code.is_call(found.start):
        return False
    is_pin = found.kind == "password" and found.value.isdigit() and len(found.value) >= _SHORTEST_PLAIN
    return is_pin or is_unmistakable(found.kind, found.value)


def _accept_after_clause(found: _Candidate) -> bool:
    """Return whether a value a few words after its label is a credential. "My password manager is X" has none."""
    return (not found.is_english or bool(_SAME_SUBJECT.match(found.link))) and _accept_nearby(found)


def _accept_at_clause_end(found: _Candidate) -> bool:
    """Accept a password that ends a clause with no "is", as many languages allow.

    A value in lower case or after a preposition is taken for the name of a host or a user.
    """
    is_name = found.value.islower() or _PREPOSITION.search(found.link)
    return found.kind == "password" and not found.is_english and not is_name and _accept_nearby(found)


def _accept_after_on_or_to(found: _Candidate) -> bool:
    """Accept a value after "on" or "to", which mean "is" in Finnish and Polish.

    In English a host usually follows, so there the value counts only in "changed the password to".
    """
    was_changed = found.link.endswith("to ") and bool(_CHANGED.search(found.before))
    return (was_changed or not found.is_english) and _accept_nearby(found)


#: (what can come between a label and its value, the test of such a value). The first test to accept wins.
_FORMS: list[tuple[re.Pattern[str], Callable[[_Candidate], bool]]] = [
    (re.compile(f"(?P<link>{link}){_VALUE}", re.IGNORECASE), decide)
    for link, decide in (
        (r":(?: [|>]-?)?\r?\n[ \t]{0,40}+(?=[^\s:]{1,128}+(?:\r?\n|\Z))", _accept_nearby),
        (
            rf"""(?:\\?["']\]?|\*\*|`)?{_TYPE}?{_BLANK}"""
            rf"(?:=>|[:?]=|=(?![=~])|:(?![:/])|[\uff1a\uff1d])(?:\*\*(?= ))?{_BLANK}",
            _accept_assignment,
        ),
        (r""">(?=[^<\n]{1,512}</)|["']?,?\s{1,24}["']?value["']?(?:=|: )""", _accept_markup),
        (r"""(?:["'], ?|\()(?=["'][^"'\n]{1,512}["']\))""", _accept_call_argument),
        (r""" |["'],\s{0,40}(?=["'])""", _accept_flag_value),
        (rf"{_ENDING}(?: (?:for|of|to|on)(?: [\w.@'-]{{1,40}}){{1,4}}?)? {_IS}(?: ?:)? ", _accept_statement),
        (rf" ?[{_UNSPACED}]{{0,8}}?(?:[是为為成はがを는은가이]|คือ)了?[ :\uff1a、]{{0,2}}", _accept_statement),
        (
            rf"{_ENDING}(?:{_PARENTHETICAL}?{_WORDS},? (?:{_IS}|{_BECAME})(?: ?:)?|{_WORDS} ?:) {_HAS_DIGIT}",
            _accept_after_clause,
        ),
        (rf"{_ENDING}{_WORDS} (?:on|to) ", _accept_after_on_or_to),
        (rf"{_ENDING}(?: \| |\t| )|(?<=[{_UNSPACED}])", _accept_nearby),
        (rf"{_ENDING}(?:{_WORD}){{1,4}}? (?=\S{{0,64}}\d\S{{0,64}}+(?: \w+)?[.!]?(?:\n|\Z))", _accept_at_clause_end),
    )
]


def _value_after(label: re.Match[str], kind: str, code: _CodeDetector) -> Secret | None:
    """Return the credential that follows `label`, such as the X in "password: X", or None."""
    for pattern, decide in _FORMS:
        if not (match := pattern.match(label.string, label.end())):
            continue
        group = next(group for group in ("quoted", "cited", "bare") if match[group])
        is_quoted = group != "bare"
        value = match[group] if is_quoted else _END_OF_VALUE.split(match[group], maxsplit=1)[0].rstrip(_PUNCTUATION)
        found = _Candidate(label, kind, match["link"], value, match.start(group), is_quoted, code)
        if value and not (is_quoted and _is_false_quotation(found)) and decide(found):
            return Secret(found.start, found.end, kind)
        if decide is _accept_assignment:
            break
    return None


def _is_false_quotation(found: _Candidate) -> bool:
    """Return whether a quoted value is really the code between two strings, or only repeats its label."""
    value, before = (re.sub(r"[\W_]", "", text).lower() for text in (found.value, found.before))
    return bool(_BETWEEN_STRINGS.fullmatch(found.value) or (value and before.endswith(value)))


def _value_before(label: re.Match[str], kind: str) -> Secret | None:
    """Find a password that comes before its label, as in "X is my password"."""
    if kind != "password" or is_doubtful(label) or not _ENDS_CLAUSE.match(label.string, label.end()):
        return None
    found = _BEFORE_LABEL.search(label.string, max(0, label.start() - _LOOK_BACK), label.start())
    return Secret(*found.span(1), kind) if found and is_unmistakable(kind, found[1]) else None


def _passwords_under_header(header: re.Match[str]) -> Iterator[Secret]:
    """Yield the cells of the password columns in the table that starts with the line `header`."""
    text, delimiter, done = header.string, header["delimiter"].strip(" "), header.end()
    cell = re.compile(rf'(?:^|(?<=[{delimiter}]))(?:"[^"]*+"|[^{delimiter}])*+' if delimiter else r"(?:\S| (?! ))++")
    headings = cell.findall(header[0].rstrip("\r\n"))
    above = text[text.rfind("\n", 0, max(header.start() - 1, 0)) + 1 : header.start()].rstrip("\r\n")
    # A line that continues a table is not a header. A line that ends in a colon only introduces a table.
    is_row = len(cell.findall(above)) == len(headings) and not above.endswith(":")
    columns = [] if is_row else _password_columns(headings)
    while columns and (line := _LINE.match(text, done)):
        if len(cells := list(cell.finditer(line[1]))) != len(headings) or line[1].endswith(":"):
            return
        for column in columns:
            # A first column, or one aligned only by spaces, often lists the names of settings instead.
            yield from _password_in_cell(cells[column], done, is_literal=bool(delimiter and any(headings[:column])))
        done = line.end()


def _password_columns(headings: list[str]) -> list[int]:
    found = [label_at_end(heading.strip("\"'`[] \t\r\n")) for heading in headings]
    return [column for column, label in enumerate(found) if label and label.lastgroup == "password"]


def _password_in_cell(cell: re.Match[str], offset: int, *, is_literal: bool) -> Iterator[Secret]:
    value = cell[0].strip("\"'` ")
    is_password = is_secret("password", value, is_literal=True) if is_literal else is_unmistakable("password", value)
    if is_password and not _NOT_A_PASSWORD_CELL.fullmatch(value):
        start = offset + cell.start() + cell[0].index(value)
        yield Secret(start, start + len(value), "password")
