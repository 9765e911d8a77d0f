"""13 cepstra from 26 filters, 25 ms every 10 ms, against librosa and torchaudio."""

import pytest
import torch
from torchaudio.transforms import MFCC

from gpuspk.constants import RATE
from gpuspk.ops.mfcc import MfccSettings, mfcc

librosa = pytest.importorskip("librosa")

TABLE = "Identifying"
SETTINGS = MfccSettings(energy="c0", deltas=0)
FRAMING = {"n_fft": 512, "win_length": 400, "hop_length": 160, "n_mels": 26, "center": False}


@pytest.mark.parametrize(("work", "clips", "seconds"), [("an hour", 1, 3600), ("1,000 clips of 3 s", 1000, 3)])
def test_mfcc(race, figure, of_limit, speech, work, clips, seconds):
    """Each takes the clips as one batch, and the peers also one by one."""
    samples = torch.cat(speech)[: clips * seconds * RATE].view(clips, -1)
    transform = MFCC(RATE, 13, log_mels=True, melkwargs=FRAMING)
    peers = {
        "torchaudio": lambda: transform(samples),
        "librosa": lambda: librosa.feature.mfcc(y=samples.numpy(), sr=RATE, n_mfcc=13, **FRAMING),
    }
    if clips > 1:
        peers["torchaudio by clip"] = lambda: [transform(clip) for clip in samples]
        peers["librosa by clip"] = lambda: [
            librosa.feature.mfcc(y=y, sr=RATE, n_mfcc=13, **FRAMING) for y in samples.numpy()
        ]
    ours, *others = race(call := lambda: mfcc(samples, SETTINGS), rounds=5, **peers)
    note = f"{clips * seconds / ours:,.0f}x real time; the fastest peer was {list(peers)[others.index(min(others))]}"
    against = "the faster of librosa and torchaudio"
    figure(f"MFCCs of {work}", min(others) / ours, 2, against, limit=of_limit(call, ours), note=note)
