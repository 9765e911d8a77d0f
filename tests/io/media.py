"""Small recordings for tests."""

from fractions import Fraction

import av
import numpy as np
import soundfile


def tone(seconds=3.0, rate=16000, hertz=440.0):
    """A tone that swells, so that a shift by whole periods shows too."""
    times = np.arange(round(seconds * rate)) / rate
    return (0.3 * np.sin(2 * np.pi * hertz * times) * np.sin(np.pi * times / 1.3) ** 2).astype(np.float32)


def noise(*shape, seed=0):
    """Samples that 16 bits hold exactly."""
    return (np.random.default_rng(seed).integers(-3000, 3001, shape) / 2**15).astype(np.float32)


def save(path, samples, rate=16000, **options):
    """(n,) or (channels, n), through libsndfile."""
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples.T, rate, **options)
    return path


def encode(path, codec, tracks, rate=48000, starts=None, skip=(), options=None, title=None):
    """One stream per (n,) or (2, n) track, through FFmpeg. The seconds within `skip` get no packets."""
    with av.open(str(path), "w", options=options) as file:
        tracks = [np.atleast_2d(track) for track in tracks]
        streams = [file.add_stream(codec, rate, layout=("mono", "stereo")[len(track) - 1]) for track in tracks]
        for tagged in (file, *streams) if title else ():
            tagged.metadata["title"] = title
        for stream, track, start in zip(streams, tracks, starts or [0] * len(tracks), strict=True):
            for first in range(0, track.shape[1], 960):
                if not (skip and skip[0] <= first / rate < skip[1]):
                    piece, layout = track[:, first : first + 960].copy(), stream.codec_context.layout
                    frame = av.AudioFrame.from_ndarray(piece, "fltp", layout.name)
                    frame.rate, frame.time_base, frame.pts = rate, Fraction(1, rate), first + round(start * rate)
                    file.mux(stream.encode(frame))
            file.mux(stream.encode(None))
    return path


def snr(found, wanted):
    """In decibels, over the length of `wanted`."""
    error = np.asarray(found)[..., : wanted.shape[-1]] - wanted
    return 10 * np.log10(np.square(wanted).sum() / (np.square(error).sum() + 1e-20))
