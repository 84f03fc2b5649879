"""Durations as people type them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grpc_steady._support.durations import format_duration, parse_duration


@pytest.mark.parametrize("text", ["500ms", "0.5s", ".5s", "0.5", " 500 MS\r\n", "500000us", "0s500ms"])
def test_spellings_of_half_a_second(text):
    assert parse_duration(text) == pytest.approx(0.5)


def test_units_add_up():
    assert parse_duration("1h2m3s") == 3723


@pytest.mark.parametrize(
    "text", ["", "s", "-1s", "1,5s", "1d", "nan", "inf", "1s2", "1.2.3s", "9" * 400 + "s"]
)
def test_anything_else_is_refused_with_an_example(text):
    with pytest.raises(ValueError, match="500ms"):
        parse_duration(text)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.floats(0, 1e9))
def test_what_is_printed_reads_back(seconds):
    assert parse_duration(format_duration(seconds)) == pytest.approx(seconds, rel=0.006, abs=1e-5)
