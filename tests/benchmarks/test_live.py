"""`gpuspk live` with 20 enrolled speakers, through a real WebSocket on loopback, fed as the page feeds it."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import groupby
from pathlib import Path

import httpx2
import numpy as np
import pytest
import soxr
import torch
from websockets.sync.client import connect

from gpuspk.cli.app import main
from gpuspk.constants import RATE
from gpuspk.io.audio import read_audio
from gpuspk.io.bank import Bank
from gpuspk.io.labels.rttm import read_rttm
from gpuspk.pipelines.online import Listener
from gpuspk.settings import Settings
from tests.live.serving import served

TABLE = "Live"
DELAY, SHARE = {"pretrained": 1.2, "builtin": 1.0}, {"pretrained": 15, "builtin": 3}
DEVICE_RATE, BLOCK = 48_000, 0.2  # as in the page's worklet

pytestmark = pytest.mark.skipif(not Path("/proc/self/stat").exists(), reason="reads the server's use from /proc")


@pytest.fixture(scope="module")
def bank(scenes, tmp_path_factory):
    path = tmp_path_factory.mktemp("live") / "bank"
    assert main(["enroll", path, scenes / "enrol-same-day", "--noise", scenes / "noise.wav"]) == 0
    return path


@pytest.fixture(scope="module", params=["pretrained", "builtin"])
def models(request):
    return request.param


@pytest.fixture(scope="module")
def server(bank, models, pretrained_folder):
    with served(bank, f"models={models}", GPUSPK_MODELS=str(pretrained_folder)) as server:
        yield server


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def megabytes(process):
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def blocks(path, seconds=BLOCK):
    samples, size = soxr.resample(read_audio(path).numpy(), RATE, DEVICE_RATE), round(seconds * DEVICE_RATE)
    return [samples[first : first + size].tobytes() for first in range(0, len(samples) - size + 1, size)]


@contextmanager
def stream(address):
    """Yields a function that sends a block and returns the answer."""
    with connect(f"{address.replace('http', 'ws')}ws/listen?rate={DEVICE_RATE}", proxy=None) as socket:
        socket.recv()

        def exchange(block):
            socket.send(block)
            return json.loads(socket.recv())

        yield exchange


def in_real_time(address, audio, seconds=BLOCK):
    """The seconds by which each answer came after its block was due."""
    with stream(address) as exchange:
        start, lags = time.perf_counter(), []
        for index, block in enumerate(audio):
            time.sleep(max(0, start + index * seconds - time.perf_counter()))
            exchange(block)
            lags.append(time.perf_counter() - start - index * seconds)
    return lags


def changes(turns):
    """(start, end, speaker) wherever someone other than the last solo speaker talks alone for a second or more."""
    times = np.arange(0, max(turn.end for turn in turns), 0.01)
    talking = ({turn.speaker for turn in turns if turn.start <= time < turn.end} for time in times)
    last, start = None, 0
    for speakers, run in groupby(talking):
        end = start + 0.01 * len(list(run))
        if len(speakers) == 1 and speakers != last:
            last = speakers
            if end - start >= 1:
                yield start, end, *speakers
        start = end


def test_time_to_the_new_name(benchmark, figure, models, server, scenes):
    """Audio time until the answer that brings the name, plus that answer's round trip. A miss counts as infinite."""
    delays = {"now": [], "decisions": []}

    def run():
        for name in ("single-1", "single-2", "single-3"):
            shown = {"now": [], "decisions": []}  # (when it arrived, the time it speaks of, the name)
            with stream(server[1]) as exchange:
                for index, block in enumerate(blocks(scenes / f"{name}.wav"), 1):
                    sent = time.perf_counter()
                    answer = exchange(block)
                    arrived = index * BLOCK + time.perf_counter() - sent
                    shown["now"] += [(arrived, now["end"], now["speaker"]) for now in [answer["now"]] if now]
                    shown["decisions"] += [(arrived, final["end"], final["speaker"]) for final in answer["decisions"]]
            for start, end, speaker in changes(read_rttm(scenes / "truth" / f"{name}.rttm")[name]):
                for kind, rows in shown.items():
                    named = (arrived for arrived, about, who in rows if start < about <= end and who == speaker)
                    delays[kind].append(next(named, np.inf) - start)

    benchmark.pedantic(run, rounds=1)
    count, missed = len(delays["now"]), int(np.isinf(delays["now"]).sum())
    note = f"{count} changes, {missed} never named; to the final decision: {np.median(delays['decisions']):.2f} s"
    work = f"Median time from a change of speaker to the name shown, {models}"
    figure(work, np.median(delays["now"]), DELAY[models], "the paper: 1.5 s", "s", at_most=True, note=note)


@pytest.mark.parametrize("seconds", [BLOCK, 0.1])
def test_the_cost_of_one_stream(benchmark, figure, of_limit, bank, models, server, scenes, seconds, pretrained):
    """In real time, where caches go cold between blocks; audio pushed as fast as it is taken costs about half."""
    audio = blocks(scenes / "single-4.wav", seconds)[round(60 / seconds) : round(80 / seconds)]
    before = cpu_seconds(server[0])
    benchmark.pedantic(in_real_time, (server[1], audio, seconds), rounds=1)
    share = 100 * (cpu_seconds(server[0]) - before) / (len(audio) * seconds)
    work = (
        f"One stream's share of a core, {models}, in blocks of {seconds} s{' as the page sends' * (seconds == BLOCK)}"
    )
    listener = Listener(Bank(bank), Settings(models=models))
    heard = read_audio(scenes / "single-4.wav")[60 * RATE : 80 * RATE]
    limit = of_limit(lambda: listener.push(heard), share / 100 * len(audio) * seconds / torch.get_num_threads())
    figure(
        work, share, SHARE[models], "the paper: under 10%", "%", True, limit, "the whole server, 48 kHz in real time"
    )


def test_ten_streams_keep_up(benchmark, figure, models, server, scenes):
    audio, before = blocks(scenes / "single-5.wav"), cpu_seconds(server[0])
    parts = [audio[100 * index :][:60] for index in range(1, 11)]
    with ThreadPoolExecutor(len(parts)) as clients:
        lags = benchmark.pedantic(lambda: [*clients.map(in_real_time, [server[1]] * len(parts), parts)], rounds=1)
    note = f"{(cpu_seconds(server[0]) - before) / (60 * BLOCK):.0%} of a core; the target is one block"
    work = f"Ten streams at once, {models}, 99th percentile of the wait for an answer"
    figure(work, np.percentile(lags, 99), BLOCK, unit="s", at_most=True, note=note)


@pytest.mark.parametrize("models", ["builtin"], indirect=True)
def test_three_hours_leave_memory_flat(benchmark, figure, server, scenes):
    """In blocks of a second, as fast as they are taken. The scene has a stranger, whose speech the server holds."""
    audio, sizes = blocks(scenes / "stranger.wav", 1), []

    def run():
        with stream(server[1]) as exchange:
            for index in range(3 * 3600):
                exchange(audio[index % len(audio)])
                sizes.append(megabytes(server[0]))

    benchmark.pedantic(run, rounds=1)
    early, whole = max(sizes[: len(sizes) // 10]), max(sizes)
    work = "Growth of the server's memory from 18 minutes to three hours"
    figure(work, 100 * (whole / early - 1), 5, unit="%", at_most=True, note=f"{early:.0f} to {whole:.0f} MB")


def test_a_rename_among_a_thousand_people(benchmark, figure, scenes, tmp_path):
    """With ten meetings in progress, and the built-in models, whose voices are the larger."""
    talk, crowd = read_audio(scenes / "single-1.wav"), Bank(tmp_path / "bank", create=True)
    crowd.add_many((f"Person {k}", [(talk[(50 + k) * RATE // 5 :][:RATE], "a scene")], None) for k in range(1000))
    audio, sizes = blocks(scenes / "single-2.wav", 1)[:20], []
    with served(crowd.path, "models=builtin") as (process, address), ExitStack() as meetings:
        for _ in range(10):
            [*map(meetings.enter_context(stream(address)), audio)]
            sizes.append(megabytes(process))
        names, person = iter("abcde"), f"{address}api/speakers/{crowd.speakers[0].id}"
        with httpx2.Client(trust_env=False) as client:
            benchmark.pedantic(lambda: client.patch(person, json={"name": next(names)}).raise_for_status(), rounds=5)
    note = f"a further meeting takes {(sizes[-1] - sizes[0]) / 9:.1f} MB"
    figure("A rename with 1,000 enrolled", benchmark.stats["median"], 0.5, unit="s", at_most=True, note=note)
