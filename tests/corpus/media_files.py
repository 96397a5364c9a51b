"""Write audio and video files with FFmpeg's encoders, and decode them in one plain pass."""

import av
import numpy as np


def generate_bursts(seconds, rate, seed=0):
    """Return noise whose amplitude rises and falls five times a second."""
    times = np.arange(round(seconds * rate)) / rate
    return (np.random.default_rng(seed).normal(0, 0.1, len(times)) * np.sin(5 * np.pi * times) ** 8).astype(np.float32)


def write_media(
    path, samples, rate, codec, *, container_format=None, options=None, video_codec=None, delay=None, bit_rate=32_000
):
    """Encode (n_samples,) or (n_samples, 2). `delay` maps a packet's time to the seconds by which it is postponed."""
    channels = np.ascontiguousarray(np.atleast_2d(samples.T), np.float32)
    layout = "mono" if len(channels) == 1 else "stereo"
    with av.open(str(path), "w", format=container_format, options=options) as container:
        packets = []
        video = container.add_stream(video_codec, rate=25, width=16, height=16) if video_codec else None
        audio = container.add_stream(codec, rate=rate, layout=layout, bit_rate=bit_rate)
        frame = av.AudioFrame.from_ndarray(channels, format="fltp", layout=layout)
        frame.sample_rate = rate
        frame.pts = 0
        packets += audio.encode(frame) + audio.encode(None)
        for packet in packets if delay else ():
            packet.pts += round(delay(packet.pts * float(packet.time_base)) / float(packet.time_base))
            packet.dts = packet.pts
        if video:
            for index in range(25 * len(samples) // rate):
                picture = av.VideoFrame.from_ndarray(np.zeros((24, 16), np.uint8), format="yuv420p")
                picture.pts = index
                packets += video.encode(picture)
            packets += video.encode(None)
        container.mux(sorted(packets, key=lambda packet: packet.dts * float(packet.time_base)))
    return path


def decode_sequentially(path):
    """Return the first channel of a file whose decoder gives planar floats."""
    with av.open(str(path)) as container:
        return np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])


def remove_xing_frame(mp3_content):
    sync_word = mp3_content[:2]
    return mp3_content[mp3_content.index(sync_word, mp3_content.index(b"Xing") + 150) :]
