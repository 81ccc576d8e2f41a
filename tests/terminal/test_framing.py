import tracemalloc
from itertools import pairwise

from hypothesis import assume, given
from hypothesis import strategies as st

from nonet.model.terminal import Mouse
from nonet.terminal import framing
from nonet.terminal.framing import Focus, InputFramer, Paste, QueryReply
from nonet.terminal.keys import is_text

FRAMES = {
    **{
        key: key
        for key in (b"\r", b"\x1c", b"\x1bb", b"\x1b\r", b"\x1b[A", b"\x1bOP", b"\x1b[13;2u", b"\x1b\x1b[A")
    },
    "\x1bé".encode(): "\x1bé".encode(),
    "日本😀\r".encode(): None,
    b"\x1b[<0;10;5M": Mouse(0, 9, 4),
    b"\x1b[<0;10;5m": Mouse(0, 9, 4, released=True),
    b"\x1b[I": Focus(True),
    b"\x1b[?62;22c": QueryReply(b"\x1b[?62;22c"),
    b"\x1b]11;rgb:00/00/00\x1b\\": QueryReply(b"\x1b]11;rgb:00/00/00\x1b\\"),
    b"\x1b[200~a\x1b[A\r\x1b[20\x1b[201~": Paste(b"a\x1b[A\r\x1b[20"),
}


def split_frames(chunks):
    """Return the frames of `chunks`. Adjacent text frames are joined, since a read may end inside one."""
    framer, frames = InputFramer(), []
    for frame in [frame for chunk in chunks for frame in framer.feed(chunk)] + framer.flush():
        if frames and all(
            type(candidate) is bytes and is_text(candidate) for candidate in (frames[-1], frame)
        ):
            frames[-1] += frame
        else:
            frames.append(frame)
    return frames


def split_at_offsets(data, offsets):
    ends = [0, *sorted(offset % (len(data) + 1) for offset in offsets), len(data)]
    return [data[start:end] for start, end in pairwise(ends)]


@given(st.lists(st.sampled_from(list(FRAMES))), st.lists(st.integers(0, 500)))
def test_frames_are_independent_of_read_boundaries(parts, offsets):
    expected = [frame for part in parts for frame in ([FRAMES[part]] if FRAMES[part] else [part[:-1], b"\r"])]
    assert split_frames(split_at_offsets(b"".join(parts), offsets)) == expected


@given(st.binary() | st.text("\x1b[]OP0;\a~u\x80é").map(str.encode), st.lists(st.integers(0, 500)))
def test_frames_concatenate_to_input(data, offsets):
    assume(b"\x1b[20" not in data and b"\x1b[<" not in data)
    frames = split_frames(split_at_offsets(data, offsets))
    encoders = {
        Focus: lambda focus: b"\x1b[I" if focus.gained else b"\x1b[O",
        QueryReply: lambda reply: reply.sequence,
    }
    assert b"".join(encoders.get(type(frame), bytes)(frame) for frame in frames) == data


def test_lone_escape_is_flushed_within_five_milliseconds():
    framer = InputFramer()
    assert framer.feed(b"\x1b") == []
    assert framer.flush_timeout < 0.005
    assert framer.flush() == [b"\x1b"]
    assert framer.flush_timeout is None


def test_oversized_paste_is_dropped_without_producing_keys(monkeypatch):
    monkeypatch.setattr(framing, "MAX_PASTE_BYTES", 100)
    assert split_frames([b"\x1b[200~", b"rm\r" * 50, b"x\x1b[20", b"1~a"]) == [
        Paste(b"", too_large=True),
        b"a",
    ]


def test_long_text_allocates_memory_proportional_to_its_length():
    text = b"x" * 100_000
    tracemalloc.start()
    frames, (_, peak) = InputFramer().feed(text), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert frames == [text]
    assert peak < 3 * len(text)
