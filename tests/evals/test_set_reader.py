import gzip
import json

import pytest

from reverie import InvalidInput, ReverieWarning
from reverie.evals.sets import read_set

ITEM = {"id": 1, "text": "Łódź\u2028📦", "speaker": "Ana"}
QUESTION = {"text": "Where?", "evidence": ["1"]}


def line(item=ITEM, question=QUESTION, **fields):
    return json.dumps({"items": [item], "questions": [question]} | fields, ensure_ascii=False)


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "set").write_bytes(content)
        return read_set(tmp_path / "set")

    return read


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_set_is_read_however_it_was_saved(read, pack, encoding):
    first, second = read(pack(f"{line()}\r\n\r\n{line(id='b')}".encode(encoding)))
    assert (first.id, second.id) == ("1", "b")
    assert first.items[0].note == {"text": ITEM["text"], "speaker": "Ana"}
    assert first.questions[0].evidence == {first.items[0].id}


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ("{", "not valid JSON"),
        ("[]", "must be a JSON object"),
        (line(items=None), "'items'"),
        (line(items=[ITEM, ITEM]), "more than one item"),
        (line(item={"text": "x"}), "the id of item 1"),
        (line(item={"id": 1, "text": " "}), "item 1 needs a 'text'"),
        (line(question={"text": "x"}), "'evidence'"),
        (line(question=QUESTION | {"evidence": ["9"]}), "no item's id"),
        (line(question=QUESTION | {"at": "May"}), "ISO 8601"),
    ],
)
def test_stores_are_streamed_until_a_bad_line_which_is_named(read, bad, cause):
    stores = read(f"{line()}\n{bad}\n".encode())
    next(stores)
    with pytest.raises(InvalidInput, match=f"line 2: .*{cause}"):
        next(stores)


def test_a_cut_off_download_is_not_taken_for_a_shorter_set(read):
    with pytest.raises(InvalidInput, match="cut-off gzip"):
        list(read(gzip.compress(f"{line()}\n".encode() * 50)[:-9]))


def test_an_item_cannot_choose_its_dataset_or_carry_a_label(read):
    with pytest.warns(ReverieWarning, match="'dataset', 'has_answer'"):
        [store] = read(line(item=ITEM | {"dataset": "main", "has_answer": True}).encode())
    assert set(store.items[0].note) == {"text", "speaker"}
