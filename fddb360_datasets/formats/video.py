"""Reading and writing video files, through PyAV."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from fddb360_datasets.errors import Fddb360Error

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".mts", ".m2ts"),
    *(".mpg", ".mpeg", ".wmv", ".asf", ".flv", ".3gp", ".h264", ".h265", ".hevc", ".mjpeg"),
)
WRITTEN_SUFFIXES = (".mp4", ".mov", ".mkv")
_TICKS = 90_000  # a second, in a written video


def read_video(path: Path) -> Iterator[tuple[float, np.ndarray]]:
    """Each frame's time in seconds from the first, and its RGB pixels as a player turns them.

    Raises:
        Fddb360Error: It is unreadable, damaged or cut. The frames before the fault come first.
    """
    import av

    count, start = 0, None
    try:
        # A playlist under a video's name must not reach the network.
        with av.open(
            str(path.absolute()),
            container_options={"protocol_whitelist": "file"},
            metadata_errors="ignore",
        ) as container:
            if (stream := container.streams.best("video")) is None:
                raise _DamageError("it has no video stream")
            for frame in _whole_frames(container, stream):
                seconds = count / _rate(stream) if frame.time is None else frame.time
                start = seconds if start is None else start
                yield seconds - start, _upright(frame)
                count += 1
        if not count:
            raise _DamageError("it has no frame")
    except (av.FFmpegError, _DamageError) as error:
        cause = getattr(error, "strerror", None) or error
        if count:
            raise Fddb360Error(
                f"{path} is cut or damaged after frame {count:,} ({cause}). Copy it again, or "
                "let ffmpeg save what is left."
            ) from error
        raise Fddb360Error(
            f"cannot read the video {path} ({cause}). It may be cut, or still being recorded."
        ) from error


class _DamageError(Exception):
    """What FFmpeg would hide, or pass over in silence."""


def _whole_frames(container: Any, stream: Any) -> Iterator[Any]:
    length, whose = _stated_length(container, stream)
    end = 0.0
    for packet in container.demux(whose):
        if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
            end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
        if packet.stream is not stream:
            continue
        for frame in stream.decode(None if packet.is_corrupt else packet):
            if frame.is_corrupt:
                raise _DamageError("a part of the next frame is missing")
            yield frame
        if packet.is_corrupt:
            raise _DamageError("a part of the next frame is missing")
    # Writers differ on how long the last frame lasts.
    if end < length - max(1.5 / _rate(stream), 0.3):
        raise _DamageError(f"it ends at {end:.1f} of its {length:.1f} seconds")


def _stated_length(container: Any, stream: Any) -> tuple[float, list]:
    """The seconds that the file's header states, or 0; and the streams that they are of."""
    kind = container.format.name.partition(",")[0]
    if kind in ("matroska", "flv", "asf"):
        return (container.duration or 0) / 1e6, list(container.streams)
    # FFmpeg shortens a cut AVI's duration to fit its size. For other kinds, it only estimates one.
    ticks = {"mov": stream.duration, "avi": stream.frames}.get(kind)
    return float((ticks or 0) * stream.time_base), [stream]


def _rate(stream: Any) -> float:
    return float(stream.guessed_rate or 25)


def _upright(frame: Any) -> np.ndarray:
    pixels = frame.to_ndarray(format="rgb24")
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        # A stored pixel at x, y is shown at a x + c y, b x + d y.
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        if abs(b) > abs(a):
            pixels, a, d = pixels.transpose(1, 0, 2), c, b
        pixels = pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    return np.ascontiguousarray(pixels)


class VideoWriter:
    """H.264 in the container that the path's suffix names. Frames keep their times."""

    def __init__(self, path: Path, comment: str = "") -> None:
        import av

        self._container = av.open(str(path.absolute()), "w")
        self._container.metadata["comment"] = comment
        self._stream: Any = None
        self._tick = -1

    def add(self, seconds: float, pixels: np.ndarray) -> None:
        import av

        height, width = pixels.shape[:2]
        if height % 2 or width % 2:  # colour is stored for each 2 × 2 pixels
            pixels = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
        if self._stream is None:
            options = {"preset": "veryfast", "crf": "21", "bf": "0"}
            self._stream = self._container.add_stream("libx264", options=options)
            self._stream.height, self._stream.width = pixels.shape[:2]
            self._stream.pix_fmt = "yuv420p"
            self._stream.codec_context.time_base = Fraction(1, _TICKS)
            self._stream.codec_context.colorspace = 6  # BT.601, by which PyAV converts RGB
        frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
        self._tick = max(round(seconds * _TICKS), self._tick + 1)
        frame.pts, frame.time_base = self._tick, Fraction(1, _TICKS)
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        with self._container:
            if self._stream is not None:
                self._container.mux(self._stream.encode(None))
