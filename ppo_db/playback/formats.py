"""Encodes RGB pictures as WebM, MP4 or GIF, one at a time, since a whole episode would fill gigabytes."""

import errno
import importlib.util
import itertools
import math
import shutil
import tempfile
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import GifImagePlugin, Image

from ppo_db.errors import UsageError
from ppo_db.quiet import without_stderr
from ppo_db.storage.atomic import replacing

_MOST_GIF_FPS = 50
"""Viewers slow down any GIF that is faster."""


def check_encoder(path: Path) -> None:
    if path.suffix.lower() == ".mp4" and not importlib.util.find_spec("av"):
        raise UsageError(
            'MP4 needs PyAV. In your ppo-db checkout, run: pip install ".[video]". Or end --out in .webm or .gif.'
        )


def encode(path: Path, pictures: Iterator[np.ndarray], size: tuple[int, int], fps: float) -> None:
    """Writes a video in the format that the path's suffix names. `size` is the pictures' width and height."""
    with replacing(path) as file:
        _ENCODERS[path.suffix.lower()](file, pictures, size, fps)


def _write_webm(file: BinaryIO, pictures: Iterator[np.ndarray], size: tuple[int, int], fps: float) -> None:
    """Encodes with VP9, the only codec that OpenCV writes and browsers also play."""
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch, "draft.webm")  # OpenCV picks the container by the suffix.
        with without_stderr():  # OpenCV warns of an unsupported codec tag, although the file is right.
            writer = cv2.VideoWriter(str(draft), cv2.VideoWriter.fourcc(*"VP90"), fps, size)
            if not writer.isOpened():
                raise OSError(errno.ENOTSUP, "OpenCV cannot start a VP9 video, as opencv-python-headless can")
            written = 0
            for picture in pictures:
                writer.write(cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))
                written += 1
            writer.release()
            # OpenCV reports no failure to write, so the frames are counted.
            if sum(iter(cv2.VideoCapture(str(draft)).grab, False)) < written:
                raise OSError(errno.EIO, f"only part of the video fitted into its draft in {Path(scratch).parent}")
        with draft.open("rb") as complete:
            shutil.copyfileobj(complete, file)


def _write_mp4(file: BinaryIO, pictures: Iterator[np.ndarray], size: tuple[int, int], fps: float) -> None:
    """Encodes with H.264, which slides and browsers play. It needs PyAV, since OpenCV's wheels lack that codec."""
    import av

    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("h264", rate=Fraction(fps).limit_denominator(1001))
        stream.width, stream.height = size
        stream.pix_fmt = "yuv420p"
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())


def _write_gif(file: BinaryIO, pictures: Iterator[np.ndarray], size: tuple[int, int], fps: float) -> None:
    """Writes frame by frame, since Pillow's `save` keeps all frames in memory. Unchanged pixels are transparent."""
    stride = math.ceil(fps / _MOST_GIF_FPS)
    file.writelines(GifImagePlugin.getheader(Image.new("P", size), info={"loop": 0})[0])
    unchanged, before = 255, None  # The last colour of each palette is transparent.
    for index, picture in enumerate(itertools.islice(pictures, 0, None, stride)):
        frame = Image.fromarray(picture).quantize(unchanged, Image.Quantize.FASTOCTREE)
        frame.putpalette([*(frame.getpalette() or []), *[0] * 768][:768])  # Pads the palette to 256 colours.
        if before is not None:
            frame.paste(unchanged, mask=Image.fromarray((picture == before).all(axis=-1)))
        start, end = (round(100 * stride * moment / fps) for moment in (index, index + 1))  # In 1/100 seconds.
        options = {"duration": 10 * (end - start), "transparency": unchanged, "disposal": 1}
        file.writelines(GifImagePlugin.getdata(frame, (0, 0), include_color_table=True, **options))
        before = picture
    file.write(b";")  # The mark that ends a GIF.


_ENCODERS = {".webm": _write_webm, ".mp4": _write_mp4, ".gif": _write_gif}
SUFFIXES = tuple(_ENCODERS)
