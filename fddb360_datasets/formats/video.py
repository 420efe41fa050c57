"""Reading and writing video files, through PyAV, which the extra `video` installs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from fddb360_datasets import limits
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


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """The video stream of a file."""
    av = _pyav(path)
    # A playlist under a video's name must not reach the network.
    options: dict[str, Any] = {"container_options": {"protocol_whitelist": "file"}}
    if int(av.__version__.partition(".")[0]) < 19:  # these refuse a title that is not UTF-8
        options["metadata_errors"] = "ignore"
    try:
        with av.open(str(path.absolute()), **options) as container:
            if (stream := container.streams.best("video")) is None:
                raise Fddb360Error(f"cannot read the video {path} (it has no video stream)")
            yield stream
    except av.FFmpegError as error:
        raise Fddb360Error(
            f"cannot read the video {path} ({error.strerror})",
            "It may be cut, or still being recorded.",
        ) from error


def read_video(
    path: Path, warn: Callable[[str], object] = str
) -> Iterator[tuple[float, np.ndarray]]:
    """Yield each frame's time in seconds from the first, and its RGB pixels as a player shows them.

    At the end, `warn` is told which frames were damaged, and whether the rate varied.

    Raises:
        Fddb360Error: It is unreadable, or shorter than it states. Its frames come first.
    """
    damaged: list[list[int]] = []  # the first and last numbers of each stretch
    number, start, drift, varies = 0, 0.0, 0.0, False
    with _opened(path) as stream:
        rate = float(_rate(stream))
        for number, (frame, is_damaged) in enumerate(_decoded(path, stream), 1):
            # AVI stores no times, and FFmpeg guesses them in the order of decoding.
            stamp = frame.dts if stream.container.format.name == "avi" else frame.pts
            if stamp is not None:
                time = float(stamp * stream.time_base)
                start = time if number == 1 else start
                drift = (time - start) * rate - (number - 1)  # in frames, against an even rate
                varies |= abs(drift) > 1.5  # MPEG's times may be a frame out for a moment
            if is_damaged and damaged and damaged[-1][1] == number - 1:
                damaged[-1][1] = number
            elif is_damaged:
                damaged.append([number, number])
            yield (number - 1 + drift) / rate, _as_shown(frame, stream)
    if not number:
        raise Fddb360Error(f"cannot read the video {path} (it has no frame)")
    if damaged:
        spans = (f"{first}" if first == last else f"{first} to {last}" for first, last in damaged)
        warn(f"{path} is damaged in frames {', '.join(spans)}")
    if varies or abs(drift) > 0.5:
        warn(
            f"The frame rate of {path} varies, or frames are missing. They are numbered as they "
            "are decoded, as by `ffmpeg -fps_mode passthrough`"
        )


def _decoded(path: Path, stream: Any) -> Iterator[tuple[Any, bool]]:
    """Yield each frame, and whether it may be damaged. Damage lasts until the next key frame."""
    length, timed_streams = _stated_length(stream.container, stream)
    end, count, is_damaged = 0.0, 0, False
    follows_corrupt, last_corrupt = False, None
    for packet in stream.container.demux(timed_streams):
        stamp = packet.dts if packet.pts is None else packet.pts
        if stamp is not None:
            end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
        if packet.stream is not stream:
            continue
        # FFmpeg may flag the packet before the one that lost a part.
        if packet.is_corrupt or follows_corrupt:
            is_damaged, last_corrupt = True, packet.pts
        follows_corrupt = packet.is_corrupt
        try:
            frames = stream.decode(packet)
        except _pyav(path).FFmpegError:
            frames, is_damaged = [], True
        for frame in frames:
            if frame.key_frame and (last_corrupt is None or (frame.pts or 0) > last_corrupt):
                is_damaged = False
            is_damaged |= frame.is_corrupt
            count += 1
            yield frame, is_damaged
    # Writers differ on how long the last frame lasts.
    if end < length - max(1.5 / _rate(stream), 0.3):
        raise Fddb360Error(
            f"{path} is cut after frame {count:,}, at {end:.1f} of its {length:.1f} seconds",
            "Copy it again, or let ffmpeg save what is left.",
        )


def sample_video(path: Path, count: int) -> Iterator[tuple[float, np.ndarray]]:
    """Yield up to `count` frames as `read_video` does, without decoding the whole video.

    Half are key frames from all its length. The rest are every tenth from its start, since a short
    clip may have one key frame, and a bare stream such as `.h264` has no length.
    """
    with _opened(path) as stream:
        container, times = stream.container, set()
        stream.codec_context.skip_frame = "NONKEY"
        keys = (count + 1) // 2 if container.duration else 0
        start = container.start_time or 0  # in microseconds, as the duration is
        for place in range(keys):
            container.seek(start + round((place + 0.5) / keys * container.duration))
            frame = next(container.decode(stream), None)
            if frame and frame.time not in times:
                times.add(frame.time)
                yield (frame.time or 0) - start / 1e6, _as_shown(frame, stream)
    yield from islice(read_video(path), 0, 10 * (count - len(times)), 10)


def frame_rate(path: Path) -> Fraction:
    """The frames a second that the video states."""
    with _opened(path) as stream:
        return _rate(stream)


def _stated_length(container: Any, stream: Any) -> tuple[float, list]:
    """Return the length in seconds that the header states, or 0, and the streams it covers."""
    kind = container.format.name.partition(",")[0]
    if kind in ("matroska", "flv", "asf"):
        return (container.duration or 0) / 1e6, list(container.streams)
    # FFmpeg shortens a cut AVI's duration to fit its size. For other kinds, it only estimates one.
    ticks = {"mov": stream.duration, "avi": stream.frames}.get(kind)
    return float((ticks or 0) * stream.time_base), [stream]


def _rate(stream: Any) -> Fraction:
    return Fraction(stream.guessed_rate or 25)


def _as_shown(frame: Any, stream: Any) -> np.ndarray:
    """The frame's RGB pixels, stretched until they are square, and turned upright."""
    width = max(round(frame.width * (stream.sample_aspect_ratio or 1)), 1)
    pixels = frame.to_ndarray(format="rgb24", width=min(width, limits.FRAME_SIDE))
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        # A stored pixel at x, y is shown at a x + c y, b x + d y.
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        if abs(b) > abs(a):
            pixels, a, d = pixels.transpose(1, 0, 2), c, b
        pixels = pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    return np.ascontiguousarray(pixels)


class VideoWriter:
    """H.264 in the container that the path's suffix names. Frames keep their times."""

    def __init__(self, path: Path, rate: Fraction | int = 25, comment: str = "") -> None:
        self._av = _pyav(path)
        self._container = self._av.open(str(path.absolute()), "w")
        self._container.metadata["comment"] = comment
        self._stream: Any = None
        self._rate, self._tick = rate, -1

    def add(self, seconds: float, pixels: np.ndarray) -> None:
        """Append H × W × 3 RGB pixels, shown `seconds` after the start."""
        height, width = pixels.shape[:2]
        if height % 2 or width % 2:  # colour is stored for each 2 × 2 pixels
            pixels = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
        if self._stream is None:
            options = {"preset": "veryfast", "crf": "21", "bf": "0"}
            self._stream = self._container.add_stream("libx264", self._rate, options=options)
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
