"""Which legacy encoding some bytes are in.

Statistics need more text than a short file has, so the commonest encodings are first tried by their spelling.
"""

import re

_LETTER = "[A-Za-zÀ-ÖØ-öø-ɏ]"
_WORD = re.compile(r"[A-Za-z\x80-\x9f\xa1-\U0010ffff]+")
_LATIN_WORD = re.compile(
    rf"[“‘„«‹¿¡€£¥§©°µ±•·–—…]*(?:{_LETTER}+(?:[’‘´–—…·“”]+{_LETTER}+)*)?[”’“‘»›…–—®™©°ºª²³€£¢¼½¾]*|[×÷†‡‰¶]"
)
#: Another script, read as Latin, gives runs of accents, or capitals in the middle of a word.
_MISREAD = re.compile(r"[À-ɏ]{4}|^[À-ɏ]{3}$|[a-z][À-ÞŒŠŽŸ]|^[ŒŠŽŸ][a-z]{0,2}\W|ƒ")
_WESTERN = ["àâæçéèêëîïôœùûüÿ", "äöüßé", "áéíñóúü", "áâãàçéêíóôõú", "àèéìòù", "åäöæøé", "áðéíóúýþæö", "àçèéíïòóúü"]
#: The accented letters of each language that an encoding is used for.
_ALPHABETS = {
    "cp1252": _WESTERN,
    "cp1250": ["ąćęłńóśźż", "áčďéěíňóřšťúůýž", "áäčďéíĺľňóôŕšťúýž", "áéíóöőúüű", "čćđšž", "ăâîşţ"],
    "cp1254": ["âçğıiöşüî\u0307"],
    "iso8859_2": ["ąćęłńóśźż", "áčďéěíňóřšťúůýž"],
    "cp1257": ["ąčęėįšųūž", "āčēģīķļņšūž"],
    "mac_roman": _WESTERN,
}
#: A list of names in several Western languages can fit another alphabet by chance, but seldom in this many letters.
_TELLING_LETTERS = 4
#: The share of words or characters that must look right. The rest allows for symbols and rare names.
_MOST = 0.85
#: Each multi-byte encoding's first bytes for punctuation, syllables and everyday characters.
_EVERYDAY = {
    "cp932": range(0x81, 0x99),
    "cp949": (0xA1, 0xA3, *range(0xB0, 0xC9)),
    "euc_jp": (0xA1, 0xA3, 0xA4, 0xA5, *range(0xB0, 0xD0)),
    "gb18030": (0xA1, 0xA3, *range(0xB0, 0xD8)),
}


def legacy_encoding(sample: bytes) -> str | None:
    """The encoding of some whole lines that are not UTF-8, if any reads them as text."""
    readings = {name: text for name in _ALPHABETS if (text := _decoded(sample, name)) and _is_latin(text)}
    for name, text in readings.items():
        letters = {letter for letter in text.lower() if letter.isalpha() and not letter.isascii()} - set("ºªµ")
        telling = name == "cp1252" or "cp1252" not in readings or len(letters) >= _TELLING_LETTERS
        if telling and any(letters <= set(alphabet) for alphabet in _ALPHABETS[name]):
            return name
    if "cp1252" in readings:
        return "cp1252"
    if _is_russian(_decoded(sample, "cp1251")):
        return "cp1251"
    return next((name for name in _EVERYDAY if _is_everyday(sample, name)), None) or _likeliest(sample)


def _decoded(sample: bytes, encoding: str) -> str:
    try:
        return sample.decode(encoding)
    except UnicodeDecodeError:
        return ""


def _mostly(tests: list[bool]) -> bool:
    return bool(tests) and sum(tests) >= _MOST * len(tests)


def _is_latin(text: str) -> bool:
    words = [word for word in _WORD.findall(text) if not word.isascii()]
    # With no such word, all that is not ASCII is no-break spaces.
    return not words or _mostly([bool(_LATIN_WORD.fullmatch(word)) and not _MISREAD.search(word) for word in words])


def _is_russian(text: str) -> bool:
    """Greek and Hebrew also read as Cyrillic words, but not with Russian's commonest letters and its ы, ь and я."""
    words = [word for word in re.findall(r"[^\W\d_]+", text) if not word.isascii()]
    letters = "".join(words).lower()
    return (
        _mostly([bool(re.fullmatch("[А-ЯЁ]?[а-яё]+|[А-ЯЁ]{1,4}", word)) for word in words])
        and any(word.istitle() for word in words)
        and sum(map(letters.count, "оеаинтсрвл")) > 0.6 * len(letters)
    )


def _is_everyday(sample: bytes, encoding: str) -> bool:
    wide = [letter.encode(encoding, "replace") for letter in _decoded(sample, encoding) if not letter.isascii()]
    if encoding != "cp932" and not _mostly([code[-1] > 0xA0 for code in wide]):
        return False
    return len(wide) > 1 and _mostly([len(code) == 2 and code[0] in _EVERYDAY[encoding] for code in wide])


def _likeliest(sample: bytes) -> str | None:
    from charset_normalizer import from_bytes

    # The sample is cut out of its file, and these were ruled out on the whole of it.
    best = from_bytes(sample, cp_exclusion=["utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_7"]).best()
    return best.encoding if best else None
