"""`verify` on a long list, and `embed` on many short clips."""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import soundfile
import torch

import gpuspk
from gpuspk.cli.app import main
from gpuspk.constants import RATE
from tests.benchmarks.conftest import best_seconds

TABLE = "Verification"
MODELS = pytest.mark.parametrize("models", ["builtin", pytest.param("pretrained", marks=pytest.mark.pretrained)])


@MODELS
def test_a_million_trials(speech, tmp_path, figure, models):
    files, count = 5000, 1_000_000
    names, clips = [], torch.cat(speech).split(RATE // 2)
    for number in range(files):
        names.append(name := f"id{10000 + number // 25}/x6uYqmx31kE/{number % 25:05}.wav")
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(tmp_path / name, clips[number].numpy(), RATE)
    pairs = np.random.default_rng(0).integers(files, size=(count, 2)).tolist()
    (tmp_path / "trials").write_text("".join(f"{int(a // 25 == b // 25)} {names[a]} {names[b]}\n" for a, b in pairs))
    words = ["verify", str(tmp_path / "trials"), "-o", str(tmp_path / "out"), f"models={models}"]
    assert main(words) == 0

    work = f"A million trials over 5,000 embedded files, {models}"
    seconds = best_seconds(lambda: main(words))
    figure(work, seconds, 5, unit="s", at_most=True, note="from the list to the scores' file and the plot")
    script = [sys.executable, "-c", "from gpuspk.cli.app import main; raise SystemExit(main())", *words]
    figure(f"{work}, as a new process", best_seconds(lambda: subprocess.run(script, check=True)), unit="s")


@MODELS
@pytest.mark.parametrize("form", ["files", "arrays"])
def test_short_clips_are_embedded_nearly_as_fast_as_one_long_one(speech, tmp_path, figure, models, form):
    lengths = np.random.default_rng(0).integers(RATE, 3 * RATE, 1000).tolist()
    whole = torch.cat(speech)[: sum(lengths)]
    sounds = [(samples.numpy(), RATE) for samples in (whole, *whole.split(lengths))]
    for number, sound in enumerate(sounds if form == "files" else ()):
        soundfile.write(path := tmp_path / f"{number}.wav", *sound)
        sounds[number] = path
    embed = partial(gpuspk.embed, settings=gpuspk.load_settings(f"models={models}"))
    embed(sounds[1:50])
    long, short = (best_seconds(partial(embed, some), 2) for some in (sounds[:1], sounds[1:]))
    note = f"{len(whole) / RATE / short:,.0f}x real time"
    figure(f"`embed` of 1,000 {form} of 1 to 3 s, {models}", 100 * long / short, 70, "one long one", "%", note=note)
