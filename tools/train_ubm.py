"""Train the shipped universal background model, and find the directions in which rooms and kinds of voices shift it.

python tools/train_ubm.py ../shared/data/speech/background
"""

import torch
from safetensors.torch import save_file
from torch import Tensor
from training import arguments, make_voices

from gpuspk.models.gmm.em import train
from gpuspk.models.gmm.file import save_mixture
from gpuspk.models.speaker.frames import cepstra
from gpuspk.models.speaker.ubm import MIXTURE, VARIABILITY
from gpuspk.ops.mixture.supervectors import adapted_shifts, voice_sums
from gpuspk.settings.gmm import GmmSettings
from gpuspk.settings.voice import FEATURES
from gpuspk.simulation.augmentation import degrade

COMPONENTS = 64
RANK = 192  # directions of variability that are discounted
ROOMS = 6  # per voice, beside its clean recording
ROOM_WEIGHT = 2.0  # of the differences between rooms against those between voices, when choosing these directions


def main() -> None:
    options = arguments(__doc__, variants=8)
    voices, dice = make_voices(options, accent=0.0)

    def heard(clean: Tensor) -> Tensor:
        """(voices, ROOMS + 1, frames, dims)"""
        recordings = clean, *(degrade(clean, dice.generator) for _ in range(ROOMS))
        return torch.stack([cepstra(waves, FEATURES) for waves in recordings], 1)

    speech = [heard(some.float()) for some in voices.split(64)]
    sample = torch.cat([frames.flatten(0, 2)[::17] for frames in speech])
    mixture = train([sample], GmmSettings(COMPONENTS, iterations=40, variance_floor=0.05))[0]
    sums = torch.cat([voice_sums(frames, torch.ones_like(frames[..., 0]), mixture) for frames in speech])
    shifts = adapted_shifts(sums, mixture.weights.float())
    between = shifts.mean(1, keepdim=True)
    spread = (between + ROOM_WEIGHT**0.5 * (shifts - between)).flatten(0, 1)
    _, sizes, directions = torch.svd_lowrank(spread, 2 * RANK, niter=4)
    variability = directions[:, :RANK] * ((sizes[:RANK] / sizes[RANK]) ** 2 - 1).sqrt()
    save_mixture(options.output / MIXTURE, mixture.to(torch.device("cpu")), FEATURES)
    save_file({"variability": variability.cpu().half().contiguous()}, options.output / VARIABILITY)


if __name__ == "__main__":
    main()
