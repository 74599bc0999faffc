"""FFmpeg through PyAV, for M4A and whatever else libsndfile refuses. PyAV is imported only then."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO

from earmark.audio.chunks import Chunk, filled
from earmark.audio.gaps import CUT_SHORT, Gap
from earmark.errors import UnreadableAudio

TIMED_FORMATS = {"mp4", "matroska", "ogg"}  # in others, FFmpeg only counts the packets that it finds
JITTER_SECONDS = 0.25  # a smaller jump in the timestamps is no gap, unless a packet was lost
RUN_UP_SECONDS = 1


def _container(file: BinaryIO) -> Any:
    try:
        import av
    except ImportError:  # Kaggle's image
        raise UnreadableAudio("libsndfile cannot read it, and PyAV is not installed") from None

    try:
        # No protocols: a playlist posing as audio must not open other files or addresses.
        container = av.open(file, "r", options={"protocol_whitelist": "none"})
    except (av.FFmpegError, ValueError):
        raise UnreadableAudio("it is not audio, or is damaged") from None
    if container.streams.audio and container.streams.audio[0].codec_context is not None:
        return container
    reason = "no decoder knows its encoding" if container.streams.audio else "it is not audio, or is damaged"
    container.close()
    raise UnreadableAudio(reason)


def _origin(stream: Any) -> float:
    return float((stream.start_time or 0) * (stream.time_base or 0))


def _declared_seconds(container: Any) -> float | None:
    """An MP4's length by its index. Other formats only guess."""
    stream = container.streams.audio[0]
    return float(stream.duration * stream.time_base) if stream.duration and "mp4" in container.format.name else None


def indexed_seconds(file: BinaryIO) -> float | None:
    """The length of an MP4 whose last packets are really there; else None."""
    with _container(file) as container:
        import av

        stream = container.streams.audio[0]
        if (seconds := _declared_seconds(container)) is None:
            return None
        end = _origin(stream) + seconds
        with suppress(av.FFmpegError):
            container.seek(max(0, int((end - RUN_UP_SECONDS) / stream.time_base)), stream=stream)
            packets = (packet for packet in container.demux(stream) if packet.size and packet.pts is not None)
            if any((p.pts + (p.duration or 0)) * stream.time_base > end - 0.01 for p in packets):
                return seconds
    return None


def _frames(container: Any) -> Iterator[tuple[Chunk | None, float | None]]:
    """Each frame and the time of its start. For a packet that is lost, None and the time of its end."""
    import av

    stream, shape = container.streams.audio[0], None
    origin = _origin(stream)
    try:
        for packet in container.demux(stream):
            try:
                frames = packet.decode()
            except av.FFmpegError:  # one bad packet must not lose the hours after it
                ticks = None if packet.pts is None else packet.pts + (packet.duration or 0)
                yield None, None if ticks is None else float(ticks * stream.time_base) - origin
                continue
            for frame in frames:
                if shape != (shape := (frame.format.name, frame.layout.name, frame.sample_rate)):
                    to_float = av.AudioResampler(format="flt")
                for block in to_float.resample(frame):
                    chunk = Chunk(block.to_ndarray().reshape(block.samples, -1), block.sample_rate)
                    yield chunk, None if block.time is None else block.time - origin
    except (av.FFmpegError, IndexError, ValueError):
        yield None, None


def with_ffmpeg(file: BinaryIO, start: float) -> Iterator[Chunk | Gap]:
    """The samples from `start` seconds on, with silence for the packets that are lost."""
    with _container(file) as container:
        import av

        timed = bool(TIMED_FORMATS.intersection(container.format.name.split(",")))
        length = (container.duration or 0) / av.time_base or float("inf")
        position: float | None = 0.0
        if start > RUN_UP_SECONDS and timed:
            with suppress(av.FFmpegError):
                container.seek(int((_origin(container.streams.audio[0]) + start - RUN_UP_SECONDS) * av.time_base))
                position = None
        rate, drift, lost, lost_until = 0, 0.0, False, None
        for chunk, time in _frames(container):
            if position is None:
                position = min(start, start if time is None else time) if chunk is None else time or 0.0
            if chunk is None:
                lost, lost_until = True, time
                continue
            jump = 0.0 if time is None or time > length else time - drift - position
            if lost or (timed and jump > JITTER_SECONDS):
                gap = Gap(max(0.0, jump), "exact" if timed and jump > 0 else "estimated", position)
                yield from filled(gap, chunk.rate, start)
                position = gap.stop
            rate, lost, drift = chunk.rate, False, drift if time is None else time - position
            if (early := round((start - position) * rate)) < len(chunk.channels):
                yield Chunk(chunk.channels[max(0, early) :], rate)
            position += len(chunk.channels) / rate
        if lost and not rate and not start:
            raise UnreadableAudio("it is not audio, or is damaged")
        if position is None:
            return
        declared, rate = _declared_seconds(container), rate or container.streams.audio[0].codec_context.sample_rate
        if lost and timed and lost_until and position < lost_until <= length + JITTER_SECONDS:
            yield from filled(Gap(lost_until - position, start=position), rate, start)
            position = lost_until
        elif lost and not declared:
            yield CUT_SHORT._replace(start=position)
        if declared and position + drift < declared - JITTER_SECONDS:
            yield CUT_SHORT._replace(start=position)
