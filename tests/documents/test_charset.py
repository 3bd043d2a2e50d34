import io

import pytest

from reverie._documents.charset import open_text
from reverie._documents.model import Document, Unreadable
from reverie.errors import InvalidInput

JAPANESE = "品名,数量\nポンプ,3\n予備の部品は倉庫にあります,1\n"
SAMPLES = [
    *(
        (name, "Zoë paid €5 — 東京\nnext\n")
        for name in ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
    ),
    ("utf-16-le", JAPANESE),
    ("cp1252", "café\n"),
    ("cp1252", "It’s done, don’t ask\n"),
    ("cp1252", "José;Müller;Søren;Françoise\n“Größe” 5 m² – 20 °C, 3 €\n"),
    ("cp1252", "name,city\nPeña,Oslo\nSøren,Köln\n"),
    ("cp1252", "It’s done. Don’t ask for the “big” pump – it costs 3 € more.\n"),
    ("cp1252", "5\xa0000\n"),
    ("cp932", JAPANESE),
    ("cp932", "id,city\n1,東京\n"),
    ("euc_jp", JAPANESE),
    ("gb18030", "名称,数量\n备用零件存放在仓库里，请及时检查,3\n"),
    ("big5", "備用零件存放在倉庫裡，請及時檢查。我們明天會把新的機器送到工廠。\n"),
    ("cp949", "이름,수량\n예비 부품은 창고에 있습니다,3\n"),
    ("cp1250", "Części zapasowe są w magazynie, proszę sprawdzić łożyska.\n"),
    ("cp1250", "Náhradní díly jsou ve skladě, čerpadlo běží a řidič přijede.\n"),
    ("cp1251", "Запасные части лежат на складе.\n"),
    ("koi8_r", "имя;город\nИван;Москва\n"),
    ("cp1253", "Τα ανταλλακτικά βρίσκονται στην αποθήκη και η αντλία λειτουργεί κανονικά από την Τρίτη.\n"),
    ("cp1254", "Yedek parçalar depoda, değişim için şoför yarın gelecek.\n"),
    ("mac_roman", "Le café est fermé, à bientôt.\n"),
]


def decoded(data, encoding=None):
    return open_text(Document(io.BytesIO(data), "a.txt", encoding)).read()


@pytest.mark.parametrize(("encoding", "text"), SAMPLES)
def test_text_reads_the_same_in_any_encoding_with_any_line_ends(encoding, text):
    for end in ("\n", "\r\n", "\r"):
        assert decoded(text.replace("\n", end).encode(encoding)) == text


@pytest.mark.parametrize(("encoding", "last"), [("cp1252", "café"), ("cp932", JAPANESE)])
def test_the_first_foreign_byte_may_come_late(encoding, last):
    text = "plain line\n" * 30_000 + last
    assert decoded(text.encode(encoding)) == text


@pytest.mark.parametrize("rows", [1, 5, 300])
@pytest.mark.parametrize(
    "value", ["£{}.50", "{}°C", "{} µg", "{} m²", "{}½ cups", "§ {}", "±{}", "{}\xa0€", "Ana’s {}"]
)
def test_symbols_alone_are_read_as_cp1252(value, rows):
    text = "id,value\n" + "".join(f"{row},{value.format(row)}\n" for row in range(rows))
    assert decoded(text.encode("cp1252")) == text


def test_a_stray_byte_does_not_spoil_utf8():
    assert decoded("Zoë 東京\n".encode() + b"caf\xe9") == "Zoë 東京\ncafé"


@pytest.mark.parametrize(("encoding", "words"), [("cp1251", "Иван Петров, Москва"), ("cp932", "田中太郎、東京都")])
def test_a_few_foreign_words_in_english_text_are_enough(encoding, words):
    english = "The pump is checked every week, and its seal is replaced once a year.\n" * 40
    text = f"{english}{words}\n{english}"
    assert decoded(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp932", "euc_jp"])
@pytest.mark.parametrize("padding", ["", "x"])
def test_the_sample_may_end_inside_a_character(encoding, padding):
    text = padding + JAPANESE * 3000
    assert decoded(text.encode(encoding)) == text


@pytest.mark.parametrize("text", ["\x1b[32mok\x1b(B\x1b[m\n" * 9, "a,b\n1,2\n\x1a", ("word " * 99 + "\x01") * 8])
def test_terminal_codes_and_stray_controls_do_not_make_a_file_binary(text):
    assert decoded(text.encode()) == text


def test_a_named_encoding_is_obeyed_and_checked():
    assert decoded("да".encode("koi8_r"), "koi8-r") == "да"
    with pytest.raises(Unreadable, match="not valid utf-8"):
        decoded(b"caf\xe9", "utf-8")
    with pytest.raises(InvalidInput, match="not a known text encoding"):
        decoded(b"a", "base64")


def test_the_stream_stays_open():
    stream = io.BytesIO(b"a")
    open_text(Document(stream, "a")).close()
    assert not stream.closed


@pytest.mark.parametrize("padding", ["", "x"])
@pytest.mark.parametrize("stray", ["\0\n", "\n\0", " \0 "])
def test_a_stray_nul_does_not_make_a_short_text_utf16(padding, stray):
    text = f"{padding}The café opens at nine.{stray}It shuts at five, and Renée has the key.\n"
    assert "Renée has the key" in decoded(text.encode())


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    "text",
    ["上午不在办公室，下午的会议改到明天举行，请大家互相转告。\n" * 3, "Река Рона течёт на юг.\n"],
)
def test_unmarked_utf16_may_have_bytes_that_look_like_spaces(encoding, text):
    assert decoded(text.encode(encoding)) == text
