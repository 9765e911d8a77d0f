"""Random meetings round random microphone arrays, from which `train_activity.py` learns who talks."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyroomacoustics as pra
from numpy.random import Generator
from scipy import fft
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.signal import butter, lfilter

from gpuspk.constants import RATE
from gpuspk.io.audio import read_audio

SECONDS = 24
SAMPLES = SECONDS * RATE
PADDED = fft.next_fast_len(SAMPLES + RATE // 2, real=True)


@dataclass
class Scene:
    audio: list[np.ndarray]  # per array: (mics, samples)
    microphones: list[np.ndarray]  # per array: (mics, 3), as a user would measure them
    places: np.ndarray  # (people, 2), as tracked or measured
    rough: bool  # the places are roughly measured seats
    mouths: np.ndarray  # (people, 3)
    talking: np.ndarray  # (people, samples)


def direction(angle: np.ndarray) -> np.ndarray:
    return np.stack([np.cos(angle), np.sin(angle), 0 * angle], -1)


def draw_array(centre: np.ndarray, rng: Generator) -> np.ndarray:
    """A ring, a line, a scattered plate or a scattered ball."""
    count, radius = rng.choice([4, 6, 7, 8, 8, 12, 14, 16, 16]), rng.triangular(0.03, 0.15, 0.22)
    shapes = [
        direction(np.arange(count) * 2 * np.pi / count + rng.uniform(0, 7)),
        np.linspace(-1, 1, count)[:, None] * direction(rng.uniform(0, 7, 1)),
        rng.uniform(-1, 1, (count, 3)) * [1, 1, 0],
        rng.uniform(-1, 1, (count, 3)),
    ]
    return centre + radius * shapes[rng.choice(4, p=[0.45, 0.1, 0.35, 0.1])]


def draw_device(centre: np.ndarray, rng: Generator) -> np.ndarray:
    """An array as it is sold: a small ring, perhaps round one more microphone, or a short line."""
    count, radius = rng.choice([3, 4, 4, 4, 4, 6, 6, 8, 8, 8]), 0.028 * 4.5 ** rng.random()
    ring = direction(np.arange(count) * 2 * np.pi / count + rng.uniform(0, 7))
    line = np.linspace(-1, 1, rng.choice([2, 4, 4]))[:, None] * ring[:1]
    shapes = [ring * min(radius, 0.015 * count), np.vstack([0 * ring[:1], ring]) * radius, line * radius]
    return centre + shapes[rng.choice(3, p=[0.75, 0.13, 0.12])]


def draw_turns(people: int, rng: Generator) -> np.ndarray:
    """(people, samples): a conversation with interjections, or up to three people who pay each other no heed."""
    talking = np.zeros((people, SAMPLES), bool)

    def talk(person: int, start: float, length: float) -> float:
        talking[person, int(max(start, 0) * RATE) : int(max(start + length, 0) * RATE)] = True
        return start + length

    if rng.random() < 0.45:
        for person in range(min(people, 3)):
            now = rng.uniform(-2, 5)
            while now < SECONDS:
                now = talk(person, now, rng.uniform(0.5, 6)) + rng.uniform(0.5, 4)
        return talking
    now, shares = rng.uniform(-3, 5), rng.dirichlet(np.ones(people))
    while now < SECONDS:
        now = talk(rng.choice(people, p=shares), now, rng.lognormal(0.8, 0.9)) + rng.normal(0.4, 0.8)
    for _ in range(rng.integers(10)):
        talk(rng.integers(people), rng.uniform(0, SECONDS), rng.uniform(0.2, 1.2))
    return talking


def speak(voice: Path, talking: np.ndarray, rng: Generator) -> np.ndarray:
    """A reader with long pauses cut and the tone changed, at about unit level, where `talking`."""
    speech = read_audio(voice).numpy()
    power = uniform_filter1d(speech.astype(float) ** 2, 480)
    loud = power > np.percentile(power, 95) * 10 ** -rng.uniform(2.6, 3.2)
    speech = lfilter([1], [1, -rng.uniform(-0.3, 0.9)], speech[maximum_filter1d(loud, rng.integers(1600, 4800))])
    dry = np.zeros(SAMPLES)
    dry[talking] = np.resize(np.roll(speech / speech.std(), rng.integers(len(speech))), talking.sum())
    return dry * uniform_filter1d(talking.astype(float), 160) * 10 ** rng.uniform(-0.25, 0.25)


def clatter(rng: Generator) -> np.ndarray:
    """Knocks and clinks in bouts, and seconds of rustling or running water."""
    dry = np.zeros(SAMPLES + RATE)
    for start in np.repeat(rng.uniform(0, SECONDS, 6), 6) + rng.uniform(0, 2, 36):
        time = np.arange(RATE // 2) / RATE
        ringing = np.sin(2 * np.pi * rng.uniform(500, 7000, (4, 1)) * time).sum(0) * rng.integers(2)
        noise = lfilter([1], [1, -rng.uniform(-0.5, 0.95)], rng.standard_normal(len(time)))
        sound = (ringing + noise / noise.std() * rng.random()) * np.exp(-time / 10 ** rng.uniform(-2.3, -0.9))
        dry[int(start % SECONDS * RATE) :][: len(time)] += sound * 10 ** rng.uniform(-0.7, 0.3)
    for start in rng.uniform(0, SECONDS, rng.integers(4)):
        count, low = int(rng.uniform(0.3, 5) * RATE), 10 ** rng.uniform(2, 3.3)
        noise = lfilter(*butter(1, [low, min(low * rng.uniform(2, 30), 7900)], "band", fs=RATE), rng.normal(size=count))
        swell = np.exp(rng.uniform(0.2, 1.2) * rng.normal(size=count // rng.integers(200, 2000) + 2))
        sound = noise * np.interp(np.linspace(0, len(swell) - 1, count), np.arange(len(swell)), swell)
        place = dry[int(start * RATE) :][:count]
        place += sound[: len(place)] / sound.std() * 10 ** rng.uniform(-1.2, -0.1)
    return dry[:SAMPLES]


def draw_scene(voices: list[Path], rng: Generator, device: bool = False) -> Scene:
    """With `device`: one bought array, people at any distance, perhaps a fan nearby, and no outsider."""
    size = rng.uniform([5, 4.5, 2.4], [10, 8, 3.5])
    table = np.append(size[:2] / 2 + rng.uniform(-0.3, 0.3, 2), 0)
    people = rng.choice([1, 2, 3, 3, 3, 4, 4, 5, 6, 8])
    slots = max(people, rng.integers(4, 9))
    angles = (rng.permutation(slots)[:people] + rng.uniform(-0.15, 0.15, people)) * 2 * np.pi / slots
    distance = rng.uniform(0.7, size[:2].min() / 2 - 0.6) if device else rng.uniform(0.9, 1.6)
    if device and rng.random() < 0.3:  # side by side
        angles = np.arange(people) * rng.uniform(0.5, 2 * np.pi / 8)
    mouths = table + direction(angles + rng.uniform(0, 7)) * (distance + rng.uniform(-0.2, 0.2, (people, 1)))
    mouths[:, 2] = np.where(rng.random(people) < 0.1, rng.uniform(1.45, 1.7, people), rng.uniform(1.05, 1.35, people))

    def anywhere(clearance: float) -> np.ndarray:
        points = rng.uniform(0.25, size - 0.25, (200, 3))
        apart = np.linalg.norm(points[:, None, :2] - np.vstack([mouths, table])[:, :2], axis=2).min(1)
        return points[(apart > clearance).argmax()]

    arrays = [(draw_device if device else draw_array)(table + rng.uniform([-0.2, -0.2, 0.7], [0.2, 0.2, 0.9]), rng)]
    for _ in range(0 if device else rng.choice([0, 0, 0, 1, 2, 3, 3])):
        arrays.append(draw_array(np.append(anywhere(0.7)[:2], rng.uniform(0.8, 2)), rng))
    counts = [len(array) for array in arrays]
    microphones = np.concatenate(arrays) + rng.normal(
        0, rng.uniform(0.0005, 0.0015 if device else 0.003), (sum(counts), 3)
    )

    talking = draw_turns(people, rng)
    readers = rng.permutation(len(voices))
    sources = [(mouths[p], speak(voices[readers[p]], talking[p], rng)) for p in range(people) if talking[p].any()]
    noise = 10 ** (-rng.uniform(10, 32) / 20)
    for _ in range(2):
        hum = lfilter([1], [1, -rng.uniform(0.5, 0.99)], rng.standard_normal(SAMPLES))
        sources.append((anywhere(0.3), noise * hum / hum.std()))
    if device and rng.random() < 0.25:
        fan = lfilter([1], [1, -rng.uniform(0.5, 0.95)], rng.standard_normal(SAMPLES))
        beside = arrays[0].mean(0) + rng.uniform(0.4, 1.2) * direction(np.array(rng.uniform(0, 7)))
        sources.append((beside, 10 ** (-rng.uniform(11, 24) / 20) * fan / fan.std()))
    outsider = np.append(anywhere(1.0)[:2], 1.4)
    bearings = np.angle((np.vstack([outsider, mouths]) - arrays[0].mean(0)) @ [1, 1j, 0])
    behind = np.cos(bearings[1:] - bearings[0]).max() > 0.87  # right behind someone, no array can tell
    if rng.random() < 0.5 and not (behind or device):
        sources.append((outsider, speak(voices[readers[-1]], draw_turns(3, rng)[0], rng)))
    if rng.random() < 0.5:
        at_seat = mouths[0] + rng.uniform([-0.15, -0.15, -0.45], [0.15, 0.15, 0])
        sources.append((at_seat if rng.random() < 0.7 else anywhere(0.5), clatter(rng)))

    absorption, order = pra.inverse_sabine(rng.uniform(0.25, 0.7), size)
    walls = ("east", "west", "north", "south", "ceiling", "floor")
    materials = {wall: pra.Material(min(0.95, absorption * rng.uniform(0.6, 1.4))) for wall in walls}
    pra.random.seed(*rng.integers(2**31, size=2).tolist())
    room = pra.ShoeBox(size, fs=RATE, materials=materials, max_order=min(order, 20), use_rand_ism=True)
    room.add_microphone_array(microphones.T)
    for position, _ in sources:
        room.add_source(position)
    room.compute_rir()
    delay = pra.constants.get("frac_delay_length") // 2
    mix = np.zeros((len(microphones), PADDED // 2 + 1), np.complex64)
    for index, (position, dry) in enumerate(sources):
        responses = np.stack([np.pad(own[index], (0, RATE))[: RATE // 2] for own in room.rir]).astype(np.float32)
        arrival = np.linalg.norm(microphones - position, axis=1, keepdims=True) / room.c * RATE + delay
        facing = np.repeat(10 ** rng.uniform(-0.15, 0.2, len(counts)), counts)[:, None]  # toward an array, or away
        responses *= np.where(np.arange(RATE // 2) < arrival + 24, facing, 1)
        mix += fft.rfft(responses, PADDED) * fft.rfft(dry.astype(np.float32), PADDED)
    audio = fft.irfft(mix)[:, delay : delay + SAMPLES]
    audio += audio.std() * 10 ** rng.uniform(-2.6, -1.4) * rng.standard_normal(audio.shape, np.float32)
    if rng.random() < 0.1:  # recorded at 8 kHz
        audio = fft.irfft(fft.rfft(audio)[:, : SAMPLES // 4], SAMPLES)
    audio *= 0.02 / audio.std() * 10 ** rng.uniform(-0.08, 0.08, (len(audio), 1))

    rough = bool(rng.random() < 0.3)
    error = direction(rng.uniform(0, 7, people)) * rng.uniform(0, 0.42 if rough else 0.2, (people, 1))
    return Scene(np.split(audio, np.cumsum(counts)[:-1]), arrays, (mouths + error)[:, :2], rough, mouths, talking)
