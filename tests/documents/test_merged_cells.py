from reverie._documents.model import Place
from reverie._documents.tables import Cell, read_grid


def table(*rows):
    header = [Cell("Name", columns=2), Cell(), Cell("Home")]
    grid = [header, *([Cell(text) for text in row] for row in rows)]
    return [dict(row.cells) for row in read_grid(enumerate(grid, 1), Place())]


def test_groups_above_every_column_are_joined_to_the_names_under_them():
    assert table(["first", "last", "floor"], ["Ana", "Ruiz", "3"]) == [
        {"Name first": "Ana", "Name last": "Ruiz", "Home floor": "3"}
    ]


def test_a_row_of_words_under_a_merged_header_stays_a_row():
    assert [row["Home"] for row in table(["Ana", "Ruiz", "Oslo"], ["Tom", "Lee", "Leeds"])] == ["Oslo", "Leeds"]
