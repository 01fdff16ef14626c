"""Encoding pictures as an MP4 or a GIF. Both are made in memory, so a failure leaves nothing on disk."""

import os
from collections.abc import Iterable, Iterator
from fractions import Fraction
from io import BytesIO
from itertools import chain
from pathlib import Path

import av
import numpy as np
import zstandard
from av.filter import Graph

from qarcade.atomic import write_atomically
from qarcade.emulators.single import Picture
from qarcade.errors import QarcadeError

SMOOTH_GIF_RATE = 30  # browsers slow a faster GIF down
PALETTE_SAMPLE = 4  # a GIF's palette is chosen from one picture in this many

_H264_OPTIONS = {
    "preset": "veryfast",
    "crf": "24",
    "threads": "auto",
    "thread_type": "frame",  # so that encoding goes on while the next picture is painted
    # The conversion from RGB uses this matrix. Untold, a browser guesses and shifts the colours.
    "colorspace": "smpte170m",
    "color_range": "tv",
}


def check_video_path(video: Path) -> None:
    if video.suffix.lower() not in (".mp4", ".gif"):
        raise QarcadeError(f"Cannot tell the format of {video}. End its name with .mp4 or .gif.")
    if not video.parent.is_dir():
        raise QarcadeError(f"Cannot write {video}: there is no folder {video.parent}. Create it first.")
    if video.is_dir():
        raise QarcadeError(f"Cannot write {video}: it is a folder. Choose another name.")
    if not os.access(video.parent, os.W_OK):
        raise QarcadeError(f"Cannot write {video}: its folder is read-only. Choose another with --video.")


def write_video(video: Path, pictures: Iterator[Picture], rate: int) -> None:
    """One frame for each picture, of which there must be at least one."""
    first = next(pictures)
    height, width, _ = first.shape
    pictures = chain([first], pictures)
    content = BytesIO()
    gif = video.suffix.lower() == ".gif"
    with av.open(content, "w", "gif" if gif else "mp4") as container:
        if gif:
            stream = container.add_stream("gif", rate)
            stream.pix_fmt, frames = "pal8", _with_one_palette(pictures, height, width, rate)
        else:
            stream = container.add_stream("libx264", rate, _H264_OPTIONS)
            stream.pix_fmt, frames = "yuv420p", _frames(pictures, rate)
        stream.height, stream.width = height, width
        for frame in chain(frames, [None]):  # None drains the encoder
            container.mux(stream.encode(frame))
    write_atomically(video, content.getvalue())


def _frames(pictures: Iterable[Picture], rate: int) -> Iterator[av.VideoFrame]:
    for index, picture in enumerate(pictures):
        frame = av.VideoFrame.from_ndarray(picture, "rgb24")
        frame.pts, frame.time_base = index, Fraction(1, rate)
        yield frame


def _with_one_palette(pictures: Iterable[Picture], height: int, width: int, rate: int) -> Iterator[av.VideoFrame]:
    """With one palette and no dithering, a GIF stores only the pixels that change.

    The palette is known only at the end. Until then the pictures wait compressed: raw, they take gigabytes.
    """
    waiting = [zstandard.compress(picture.tobytes(), 1) for picture in pictures]

    def unpack(packed: bytes) -> Picture:
        return np.frombuffer(zstandard.decompress(packed), np.uint8).reshape(height, width, 3)

    graph = Graph()
    samples, source = (
        graph.add("buffer", f"video_size={width}x{height}:pix_fmt=rgb24:time_base=1/{rate}") for _ in range(2)
    )
    choose, apply = graph.add("palettegen"), graph.add("paletteuse", "dither=none:diff_mode=rectangle")
    sink = graph.add("buffersink")
    samples.link_to(choose)
    source.link_to(apply, 0, 0)
    choose.link_to(apply, 0, 1)
    apply.link_to(sink)
    graph.configure()
    for sample in chain(_frames(map(unpack, waiting[::PALETTE_SAMPLE]), rate), [None]):
        samples.push(sample)
    for frame in _frames(map(unpack, waiting), rate):
        source.push(frame)
        indexed = sink.pull()
        assert isinstance(indexed, av.VideoFrame)
        yield indexed
