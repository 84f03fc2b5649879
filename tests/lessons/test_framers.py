"""Each framer finds its messages however the bytes are cut, and keeps to its limit."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grpc_lab.lessons.framers import Delimited, Escaped, LengthPrefixed, TooLong


@pytest.mark.parametrize(
    ("kind", "alphabet"), [(Delimited, b"\\n\0"), (Escaped, b"\\n\n"), (LengthPrefixed, b"\\\n\0")]
)
@settings(derandomize=True, max_examples=60, deadline=None)
@given(data=st.data(), cuts=st.lists(st.integers(0, 60)))
def test_messages_come_whole_however_the_bytes_are_cut(kind, alphabet, data, cuts):
    messages = data.draw(st.lists(st.lists(st.sampled_from(alphabet), max_size=6).map(bytes), max_size=6))
    framer = kind()
    sent = b"".join(map(framer.frame, messages))
    pieces = (sent[start:end] for start, end in itertools.pairwise(sorted([0, *cuts, len(sent)])))
    assert [message for piece in pieces for message in framer.take(piece)] == messages


@pytest.mark.parametrize("kind", [Delimited, LengthPrefixed])
def test_the_limit_is_on_one_message(kind):
    framer = kind(limit=3)
    assert framer.take(framer.frame(b"abc") * 5) == [b"abc"] * 5
    with pytest.raises(TooLong):
        framer.take(framer.frame(b"abcd"))
