"""The array paper's stages and sweeps, beside the same steps from torchaudio, librosa, scikit-learn and NumPy."""

import subprocess
import sys
from dataclasses import replace
from functools import partial

import librosa
import numpy as np
import pytest
import soundfile
import torch
import torchaudio.functional as F
from sklearn.mixture import GaussianMixture

from gpuspk.constants import FRAME, RATE
from gpuspk.io.audio import read_audio
from gpuspk.io.bank import Bank
from gpuspk.io.labels.frames import frame_middles
from gpuspk.io.labels.references import load_reference
from gpuspk.io.meeting.load import load_meeting
from gpuspk.models.array.beams import LENGTH, SIZE, Beams
from gpuspk.ops.array.beamform import covariance, noise_precision, steering
from gpuspk.ops.array.fusion import array_weights
from gpuspk.ops.stft import sine_window
from gpuspk.pipelines.identify import identify
from gpuspk.pipelines.papers.array import FEATURES, speaker_models
from gpuspk.pipelines.papers.rank_fusion import trial_states
from gpuspk.pipelines.sweep.cache import cached_evidence
from gpuspk.pipelines.sweep.decisions import count_trials
from gpuspk.pipelines.sweep.tally import Tally
from gpuspk.pipelines.sweep.trials import WEIGHTS, make_trials
from gpuspk.settings import GmmSettings, Settings
from tests.fusion_oracle import all_configurations, fuse_one_trial, summed_scores
from tests.whole_stft import stft

TABLE = "Identifying"
PAPER = Settings(device="cpu", method="paper")
FREQUENCIES = torch.fft.rfftfreq(SIZE, 1 / RATE)
FRAMING = {"pad": 0, "window": sine_window(SIZE), "n_fft": SIZE, "hop_length": SIZE // 2, "win_length": SIZE}
HOPS = 2 * LENGTH // SIZE


def enrolled(folder, path):
    bank = Bank(path, create=True)
    for file in sorted(folder.glob("*.wav")):
        bank.add(file.stem, [(read_audio(file), file.name)])
    return bank


@pytest.fixture(scope="module")
def bank(scenes, tmp_path_factory):
    return enrolled(scenes / "enrol-nine", tmp_path_factory.mktemp("bank"))


@pytest.fixture(scope="module")
def trio(scenes):
    return load_meeting(scenes / "array-trio/true-tracks.yaml")


def mouths_of(meeting):
    return meeting.given_tracks().at(frame_middles(meeting.seconds)).nan_to_num(PAPER.paper.mouth_height)


def torchaudio_streams(samples, microphones, mouths, noise=None):
    """Delay-and-sum streams, or MVDR streams given the noise covariance, with new weights every half second."""
    spectra = F.spectrogram(samples, power=None, normalized=False, pad_mode="constant", **FRAMING)
    spectra = spectra[..., :-1].unflatten(2, (-1, HOPS)).movedim(2, 0)  # (frames, mics, bins, hops)
    vectors = steering(mouths, microphones, FREQUENCIES).movedim(2, 0)  # (people, frames, bins, mics)
    streams = torch.stack([F.apply_beamforming(own / len(microphones), spectra) for own in vectors])
    if noise is not None:
        power = streams.abs().square().mean(-1)
        sources = power[..., None, None] * vectors[..., None] * vectors[..., None, :].conj()
        everything = noise + sources.sum(0)
        pairs = zip(vectors, sources, strict=True)
        weights = (F.mvdr_weights_rtf(own, everything - source, diagonal_loading=False) for own, source in pairs)
        streams = torch.stack([F.apply_beamforming(own, spectra) for own in weights])
    return F.inverse_spectrogram(streams.transpose(1, 2).flatten(2), None, normalized=False, **FRAMING)


def loaded_covariance(samples):
    noise = covariance(stft(samples, SIZE)).cfloat()
    return noise + PAPER.paper.loading * noise.diagonal(dim1=1, dim2=2).mean(1)[:, None, None] * torch.eye(len(samples))


def test_stft_lcmv_and_streams(trio, race, figure, of_limit):
    samples, microphones, mouths = next(trio.audio[0].blocks(30)), trio.arrays[0].microphones, mouths_of(trio)[:60]
    noise, block = loaded_covariance(samples[:, : 5 * RATE]), round(PAPER.sizes.array_block_seconds / FRAME)

    def ours():
        beams = Beams(microphones, noise_precision(noise))
        return torch.cat([*map(beams.push, samples.split(block * LENGTH, 1), mouths.split(block), strict=True)], 1)

    def peer():
        return torchaudio_streams(samples, microphones, mouths, noise)

    expected = peer()
    assert (ours() - expected).norm() < 1e-3 * expected.norm()
    own, theirs = race(ours, rounds=5, torchaudio=peer)
    work = "STFT, LCMV and streams, 16 microphones, 3 people"
    figure(work, theirs / own, 3, "torchaudio's MVDR", limit=of_limit(ours, own))


def librosa_features(streams):
    cepstra = librosa.feature.mfcc(y=streams, sr=RATE, n_mfcc=13, n_fft=512, win_length=400, hop_length=160, n_mels=26)
    return np.concatenate([cepstra, *(librosa.feature.delta(cepstra, width=5, order=n) for n in (1, 2))], 1).swapaxes(
        1, 2
    )


def sklearn_model(weights, means, variances):
    model = GaussianMixture(len(weights), covariance_type="diag")
    model.weights_, model.means_, model.precisions_cholesky_ = weights.numpy(), means.numpy(), variances.rsqrt().numpy()
    return model


def peer_identify(meeting, models, table):
    """The same steps on whole recordings, with the same trained models. It is told where the silence is."""
    mouths, scores = mouths_of(meeting), []
    for array in meeting.arrays:
        samples = torch.from_numpy(soundfile.read(array.paths[0], dtype="float32")[0].T)
        noise = loaded_covariance(samples[:, : 5 * RATE]) if array.beamformer == "lcmv" else None
        streams = torchaudio_streams(samples, array.microphones, mouths, noise).numpy()
        features = librosa_features(np.pad(streams, ((0, 0), (0, SIZE // 2 - 1))))
        quiet = GaussianMixture(PAPER.paper.noise_components, covariance_type="diag")
        quiet.fit(features[:, :500].reshape(-1, 39))
        every = np.stack([model.score_samples(features.reshape(-1, 39)) for model in (quiet, *models)], -1)
        every = every.reshape(len(features), len(mouths), -1, every.shape[-1]).mean(2)
        scores.append(np.delete(every, 1, -1) - every[..., 1:2])
    centres = torch.stack([array.microphones[:, :2].mean(0) for array in meeting.arrays])
    sums = summed_scores(np.stack(scores).transpose(2, 0, 1, 3), table)
    return fuse_one_trial(sums, table, PAPER.vote.penalty, array_weights(mouths[..., :2], centres).T)


def test_identify(bank, trio, race, figure, of_limit):
    settings = replace(PAPER, gmm=GmmSettings(components=1024))
    models = [*map(sklearn_model, *speaker_models(bank, bank.speakers, FEATURES, settings).parameters, strict=True)]
    table = all_configurations(3, 9)
    librosa_features(np.zeros((1, RATE), np.float32))  # loads its parts
    ours, peer = partial(identify, bank, trio.path, settings), partial(peer_identify, trio, models, table)
    own, theirs = race(ours, peers=peer)
    work, peers = "`identify method=paper` on `array-trio`, 1024 mixtures", "torchaudio, librosa, scikit-learn, NumPy"
    figure(work, theirs / own, 8, peers, limit=of_limit(ours, own), note=f"{own:.2f} s")


def test_the_live_paper(scenes, tmp_path, race, figure, of_limit):
    bank = enrolled(scenes / "enrol-same-day", tmp_path)
    seconds = identify(bank, scenes / "single-1.wav", PAPER).duration
    (own,) = race(ours := partial(identify, bank, scenes / "single-1.wav", PAPER))
    against = "real time; the target is the paper's"
    figure("The live paper, 20 speakers", 100 * own / seconds, 10, against, "%", True, of_limit(ours, own))


@pytest.mark.parametrize(("scene", "people", "checked"), [("array-trio", 3, 100), ("array-meeting", 4, 10)])
def test_ten_thousand_trials(scenes, bank, race, figure, of_limit, scene, people, checked):
    evidence = cached_evidence(bank.path / "evidence", bank, load_meeting(scenes / scene / "true-tracks.yaml"), PAPER)
    full = evidence.tracks.at(frame_middles(evidence.duration))[..., 0].isfinite().all(1)
    trials, table = make_trials(PAPER, ["vote.penalty", WEIGHTS], 4), all_configurations(people, 9)
    tally = Tally(evidence, load_reference(scenes / "truth", scene), 0.0, False)
    scores = torch.cat([-evidence.speech[..., None], evidence.voices], -1).transpose(0, 1)
    sums, looped = summed_scores(scores[full], table), {}

    def loop():
        for trial in range(checked):
            penalty, weights = trials.chosen(trial).values()
            looped[trial] = table[fuse_one_trial(sums, table, penalty, weights or evidence.weights.T[full])]

    own, theirs = race(ours := partial(count_trials, evidence, tally, trials, PAPER), rounds=2, numpy=loop)
    penalties, weights = trials[torch.arange(checked)].values.values()
    order, states = penalties.argsort(), torch.zeros(len(full), checked, people, dtype=torch.long)
    for rows in (order[weights[order, 0].isnan()], order[weights[order, 0].isfinite()]):
        drawn = weights[rows] if weights[rows].isfinite().all() else None
        for frames, found in trial_states(evidence, penalties[rows], drawn):
            states[frames[:, None], rows] = found.permute(2, 1, 0).long()
    assert np.array_equal(states[full], np.stack([*looped.values()], 1))
    note = f"{own:.2g} s with scoring; the loop's rate is from {checked} trials, with identical decisions"
    ratio, limit = theirs / checked * len(trials) / own, of_limit(ours, own)
    figure(f"10,000 trials on `{scene}`", ratio, 50, "a NumPy loop", limit=limit, note=note, table="Sweeps")


def test_a_million_trials(scenes, bank, trio, figure, tmp_path):
    arguments = ["sweep", bank.path, trio.path, "--reference", scenes / "truth", "-o", tmp_path]
    arguments += ["method=paper", "device=cpu", "sweep.trials=1000000"]
    script = (
        "import sys; from gpuspk.cli.app import main; assert main(sys.argv[1:]) == 0; "
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, check=True)
    peak = int(done.stdout.split()[-1]) / 2**20
    figure("A million trials on `array-trio`, peak memory", peak, 2, "", "GB", True, table="Sweeps")
