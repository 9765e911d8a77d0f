"""A user of the live page."""

import soundfile
import soxr

from gpuspk.constants import RATE


def play(folder, samples):
    soundfile.write(folder / "microphone.wav", soxr.resample(samples.numpy(), RATE, 48_000), 48_000, "PCM_16")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)
