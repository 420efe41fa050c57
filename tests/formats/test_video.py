import re
import struct
import sys
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from fddb360_datasets import Fddb360Error
from fddb360_datasets.formats.video import VideoWriter, frame_rate, read_video, sample_video

pytestmark = pytest.mark.filterwarnings("error::DeprecationWarning")

FRAMES = 40
KINDS = [
    ("mp4", "libx264", {"movflags": "faststart"}),
    ("mkv", "libx264", {}),
    ("webm", "libvpx", {}),
    ("avi", "mpeg4", {}),
    ("flv", "libx264", {}),
]


def record(path, codec="libx264", options=None, seconds_of_sound=0, settings=None, **metadata):
    noise = np.random.default_rng(0).integers(0, 255, (48, 64 + FRAMES, 3), np.uint8)
    with av.open(str(path), "w", options=options or {}) as container:
        container.metadata.update(metadata)
        stream = container.add_stream(codec, 10, width=64, height=48)
        for name, value in (settings or {}).items():
            setattr(stream.codec_context, name, value)
        sound = container.add_stream("aac", 8000, layout="mono") if seconds_of_sound else None
        for number in range(FRAMES):
            pixels = noise[:, number : number + 64] // 2 + np.uint8(number % 2 * 100)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
        if sound:
            silence = np.zeros((1, 8000 * seconds_of_sound), np.float32)
            frame = av.AudioFrame.from_ndarray(silence, "fltp", "mono")
            frame.sample_rate, frame.pts = 8000, 0
            container.mux(sound.encode(frame) + sound.encode())
    return path


@pytest.mark.parametrize("kind", [*KINDS, ("ts", "libx264", {}), ("avi", "libx264", {})])
def test_a_whole_video_gives_each_frame_and_its_time(tmp_path, kind):
    path, warnings = record(tmp_path / f"a.{kind[0]}", *kind[1:]), []
    times = [time for time, _ in read_video(path, warnings.append)]
    assert times == pytest.approx(np.arange(FRAMES) / 10, abs=0.002) and not warnings


@pytest.mark.parametrize(
    ("suffix", "codec"), [("mpg", "mpeg2video"), ("wmv", "wmv2"), ("h264", "libx264")]
)
def test_other_kinds_give_every_frame(tmp_path, suffix, codec):
    path, warnings = record(tmp_path / f"a.{suffix}", codec), []
    assert len([*read_video(path, warnings.append)]) == FRAMES and not warnings
    assert 0 < len([*sample_video(path, 1)]) <= len([*sample_video(path, 4)]) <= 4


@pytest.mark.parametrize("suffix", ["avi", "mkv", "mp4"])
def test_a_title_that_is_not_utf_8_does_not_matter(tmp_path, suffix):
    path = record(tmp_path / f"a.{suffix}", "mpeg4", title="cafX noir")
    assert b"cafX" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"cafX", "café".encode("latin-1")))
    assert len([*read_video(path)]) == FRAMES


def test_without_pyav_the_message_names_the_extra(tmp_path, monkeypatch):
    path = record(tmp_path / "a.mp4")
    monkeypatch.setitem(sys.modules, "av", None)
    for use in (lambda: next(read_video(path)), lambda: VideoWriter(path)):
        with pytest.raises(Fddb360Error, match=r'a\.mp4 needs PyAV.*pip install "\.\[video\]"'):
            use()


def test_a_cut_between_frames_is_seen_though_a_time_code_spans_the_whole(tmp_path):
    path = record(tmp_path / "a.mov", options={"movflags": "faststart"}, timecode="01:00:00:00")
    with av.open(str(path)) as container:
        assert container.streams.data
        start = list(container.demux(video=0))[25].pos
    path.write_bytes(path.read_bytes()[:start])
    with pytest.raises(Fddb360Error, match="is cut after frame 2"):
        list(read_video(path))


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_sound_that_outlasts_the_picture_is_no_cut(tmp_path, suffix):
    assert len([*read_video(record(tmp_path / f"a.{suffix}", seconds_of_sound=7))]) == FRAMES


@pytest.mark.parametrize("share", [0.6, 0.85])
@pytest.mark.parametrize("kind", KINDS)
def test_a_cut_video_gives_its_first_frames_and_then_names_the_place(tmp_path, kind, share):
    path = record(tmp_path / f"a.{kind[0]}", *kind[1:])
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    frames = []
    with pytest.raises(Fddb360Error, match="is cut") as caught:
        frames.extend(read_video(path))
    assert 0 < len(frames) < FRAMES
    assert f"{path} is cut after frame {len(frames)}," in str(caught.value)


@pytest.mark.parametrize("length", [0, 30, 3000])
def test_a_recording_without_its_index_is_refused(tmp_path, length):
    path = record(tmp_path / "a.mp4")
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(Fddb360Error, match=r"cannot read the video .*a\.mp4"):
        next(read_video(path))


def with_matrix(path, a, b, c, d):
    """Set the track's display matrix, which is the second identity in the file."""

    def matrix(a, b, c, d):
        return struct.pack(">9i", a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30)

    before, _, after = path.read_bytes().rpartition(matrix(1, 0, 0, 1))
    path.write_bytes(before + matrix(a, b, c, d) + after)


@pytest.mark.parametrize("matrix", [(0, 1, -1, 0), (-1, 0, 0, -1), (0, -1, 1, 0)])
def test_a_stored_rotation_is_honoured_as_opencv_does(tmp_path, matrix):
    with_matrix(path := record(tmp_path / "a.mp4"), *matrix)
    capture = cv2.VideoCapture(str(path))
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
    theirs, ours = capture.read()[1][..., ::-1], next(read_video(path))[1]
    assert ours.shape == theirs.shape and np.abs(ours - theirs.astype(int)).mean() < 5


def test_a_stored_mirroring_is_honoured(tmp_path):
    stored = next(read_video(path := record(tmp_path / "a.mp4")))[1]
    with_matrix(path, -1, 0, 0, 1)
    assert np.array_equal(next(read_video(path))[1], stored[:, ::-1])


@pytest.mark.parametrize("suffix", ["mp4", "mov", "mkv"])
def test_a_written_video_keeps_colours_and_uneven_times(tmp_path, suffix):
    writer, times = VideoWriter(path := tmp_path / f"a:b.{suffix}"), [0, 0.1, 0.5, 0.54]
    for time in times:
        writer.add(time, np.full((33, 47, 3), (200, 30, 90), np.uint8))
    writer.close()
    read_times, frames = zip(*read_video(path), strict=True)
    assert read_times == pytest.approx(times, abs=0.002)
    assert np.abs(np.array(frames, int) - (200, 30, 90)).max() < 6


@pytest.mark.parametrize("suffix", ["mp4", "mov", "mkv"])
@pytest.mark.parametrize("rate", [10, Fraction(30000, 1001)])
def test_a_written_video_states_its_rate(tmp_path, suffix, rate):
    writer = VideoWriter(path := tmp_path / f"a.{suffix}", rate)
    for number in range(10):
        writer.add(float(number / rate), np.zeros((32, 32, 3), np.uint8))
    writer.close()
    assert frame_rate(path) == rate
    assert cv2.VideoCapture(str(path)).get(cv2.CAP_PROP_FPS) == pytest.approx(float(rate))


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
@pytest.mark.parametrize(("ratio", "width"), [(Fraction(2), 128), (Fraction(3, 4), 48)])
def test_pixels_that_are_not_square_are_stretched(tmp_path, suffix, ratio, width):
    path = record(tmp_path / f"a.{suffix}", settings={"sample_aspect_ratio": ratio})
    frames = [*read_video(path), *sample_video(path, 2)]
    assert {pixels.shape for _, pixels in frames} == {(48, width, 3)}


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize("ticks", [[0, 1, 2, 4, 5, 6], [0, 1, 2, 3, 9, 10, 20]])
def test_a_variable_rate_is_reported_and_each_frame_comes_once(tmp_path, suffix, ticks):
    writer, warnings = VideoWriter(path := tmp_path / f"a.{suffix}", 10), []
    for tick in ticks:
        writer.add(tick / 10, np.zeros((32, 32, 3), np.uint8))
    writer.close()
    assert [round(10 * time) for time, _ in read_video(path, warnings.append)] == ticks
    assert len(warnings) == 1 and f"rate of {path} varies" in warnings[0]


@pytest.mark.parametrize("codec", ["libx264", "mpeg2video"])
def test_a_stream_that_lost_a_packet_goes_on_and_lists_the_damaged_frames(tmp_path, codec):
    path = record(tmp_path / "a.ts", codec, settings={"gop_size": 8})
    whole = {round(10 * time): pixels for time, pixels in read_video(path)}
    stream, harmed = path.read_bytes(), 0
    packets = len(stream) // 188
    for lost in range(packets // 5, packets * 4 // 5, packets // 20):
        path.write_bytes(stream[: 188 * lost] + stream[188 * (lost + 1) :])
        warnings = []
        frames = list(read_video(path, warnings.append))
        assert frames[-1][0] == pytest.approx(3.9) and len(frames) >= FRAMES - 8
        assert len(frames) == FRAMES or "frames are missing" in warnings[-1]
        listed = set()
        for first, last in re.findall(r"(?:frames|,) (\d+)(?: to (\d+))?", " ".join(warnings)):
            listed.update(range(int(first), int(last or first) + 1))
        changed = {
            number
            for number, (time, pixels) in enumerate(frames, 1)
            if not np.array_equal(pixels, whole[round(10 * time)])
        }
        assert changed <= listed and len(listed) <= 20
        harmed += bool(changed)
    assert harmed > 5


def test_samples_come_from_a_videos_whole_length(tmp_path):
    path = record(tmp_path / "a.mp4", settings={"gop_size": 4})
    whole = {round(10 * time): pixels for time, pixels in read_video(path)}
    samples = list(sample_video(path, 6))
    assert len(samples) == 6 and max(time for time, _ in samples) > 2.8
    assert all(np.array_equal(pixels, whole[round(10 * time)]) for time, pixels in samples)
