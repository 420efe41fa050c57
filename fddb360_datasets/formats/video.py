"""Reading and writing video files, through PyAV, which the extra `video` installs."""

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
_TICK = Fraction(1, 90_000)  # seconds; the unit of time in a written video
_BT601 = 6  # FFmpeg's number for the colour space by which PyAV converts RGB


def _pyav(path: Path) -> Any:
    try:
        import av
    except ImportError as error:
        raise Fddb360Error(
            f"the video {path} needs PyAV ({error})",
            'Install the extra `video`: in this package\'s checkout, run `pip install ".[video]"`.',
        ) from error
    return av


def read_video(path: Path) -> Iterator[tuple[float, np.ndarray]]:
    """Yield each frame's time in seconds from the first, and its RGB pixels, turned upright.

    Raises:
        Fddb360Error: It is unreadable, damaged or cut. The frames before the fault come first.
    """
    av = _pyav(path)
    # A playlist under a video's name must not reach the network.
    options: dict[str, Any] = {"container_options": {"protocol_whitelist": "file"}}
    if int(av.__version__.partition(".")[0]) < 19:  # these refuse a title that is not UTF-8
        options["metadata_errors"] = "ignore"
    count, start = 0, None
    try:
        with av.open(str(path.absolute()), **options) as container:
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
                f"{path} is cut or damaged after frame {count:,} ({cause})",
                "Copy it again, or let ffmpeg save what is left.",
            ) from error
        raise Fddb360Error(
            f"cannot read the video {path} ({cause})", "It may be cut, or still being recorded."
        ) from error


class _DamageError(Exception):
    """Damage for which FFmpeg raises no error."""


def _whole_frames(container: Any, stream: Any) -> Iterator[Any]:
    """Yield the stream's frames, and raise at a corrupt one or at an early end."""
    length, timed_streams = _stated_length(container, stream)
    end = 0.0
    for packet in container.demux(timed_streams):
        stamp = packet.dts if packet.pts is None else packet.pts
        if stamp is not None:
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
    """Return the length in seconds that the header states, or 0, and the streams it covers."""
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
        self._av = _pyav(path)
        self._container = self._av.open(str(path.absolute()), "w")
        self._container.metadata["comment"] = comment
        self._stream: Any = None
        self._tick = -1

    def add(self, seconds: float, pixels: np.ndarray) -> None:
        """Append H × W × 3 RGB pixels, shown `seconds` after the start."""
        height, width = pixels.shape[:2]
        if height % 2 or width % 2:  # colour is stored for each 2 × 2 pixels
            pixels = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
        if self._stream is None:
            options = {"preset": "veryfast", "crf": "21", "bf": "0"}
            self._stream = self._container.add_stream("libx264", options=options)
            codec = self._stream.codec_context
            codec.height, codec.width = pixels.shape[:2]
            codec.pix_fmt, codec.colorspace, codec.time_base = "yuv420p", _BT601, _TICK
        frame = self._av.VideoFrame.from_ndarray(pixels, format="rgb24")
        self._tick = max(round(seconds / _TICK), self._tick + 1)
        frame.pts, frame.time_base = self._tick, _TICK
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        with self._container:
            if self._stream is not None:
                self._container.mux(self._stream.encode(None))
