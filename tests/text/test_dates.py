from datetime import date

import pytest

from reverie._text.dates import periods

A_WEDNESDAY = date(2031, 1, 15)


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        ("It broke yesterday.", "2031-01-14", "2031-01-14"),
        ("the day before yesterday", "2031-01-13", "2031-01-13"),
        ("We met last Tuesday", "2031-01-14", "2031-01-14"),
        ("last Wednesday", "2031-01-08", "2031-01-08"),
        ("next Monday", "2031-01-20", "2031-01-20"),
        ("last week", "2031-01-06", "2031-01-12"),
        ("last weekend", "2031-01-11", "2031-01-12"),
        ("last month", "2030-12-01", "2030-12-31"),
        ("last year", "2030-01-01", "2030-12-31"),
        ("What happened in March?", "2030-03-01", "2030-03-31"),
        ("two weeks ago", "2030-12-29", "2031-01-04"),
        ("3 days ago", "2031-01-12", "2031-01-12"),
        ("in the past two weeks", "2031-01-01", "2031-01-15"),
        ("on 31 December 2018", "2018-12-31", "2018-12-31"),
        ("Oct. 3rd, 2023", "2023-10-03", "2023-10-03"),
        ("on December 24", "2030-12-24", "2030-12-24"),
        ("2024-02-29", "2024-02-29", "2024-02-29"),
        ("the last week of May 2023", "2023-05-01", "2023-05-31"),
        ("last summer", "2030-06-01", "2030-08-31"),
        ("winter 2027", "2027-12-01", "2028-02-29"),
    ],
)
def test_a_period_is_read_against_the_day_it_was_said(text, first, last):
    (period,) = periods(text, A_WEDNESDAY)
    assert (str(date.fromordinal(period.first)), str(date.fromordinal(period.last))) == (first, last)


@pytest.mark.parametrize("text", ["You may march on", "She sat a second time", "Port 2019 is open", "31 February 2020"])
def test_ordinary_words_and_impossible_dates_name_no_period(text):
    assert periods(text, A_WEDNESDAY) == []


def test_the_edge_of_the_calendar_is_no_error():
    assert periods("yesterday and last year", date.min) == []
