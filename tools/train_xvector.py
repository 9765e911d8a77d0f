"""Train the built-in x-vector network: distil the pretrained embedder into it.

    python tools/train_xvector.py ../shared/data/speech/background

The teacher hears each voice clean. The student hears two seconds or less of it through a random room, noise and
channel, and must give the teacher's embedding, and one that is nearer to it than to those of the other voices.
"""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize
from training import arguments, batches, fit, make_voices, quickly

from gpuspk.models.speaker.embedder import SEGMENT
from gpuspk.models.speaker.pretrained import CamPlusPlusEmbedder
from gpuspk.models.speaker.xvector import XVector
from gpuspk.models.tdnn import relative_banks
from gpuspk.ops.fbank import BANKS
from gpuspk.simulation.augmentation import degrade

EXAMPLES = 512  # in a step
SHARES = 5 / 32, 8 / 32  # of them that come by telephone, and that do so or are clean; the rest come through a room
SHARPNESS = 16.0  # of the softmax over the voices of a step
MASKED = 10  # the most banks that are hidden from the student


def main() -> None:
    options = arguments(__doc__, variants=160, seconds=360)
    voices, dice = make_voices(options)
    segments, teacher = voices.unflatten(1, (-1, SEGMENT)), CamPlusPlusEmbedder(dice.device)
    embeddings = torch.cat([teacher([*some.flatten(0, 1).float()]) for some in segments.split(512)])
    embeddings = embeddings.unflatten(0, segments.shape[:2]) - embeddings.mean(0)
    targets = normalize(normalize(embeddings, dim=2) + normalize(embeddings.mean(1, keepdim=True), dim=2), dim=2)
    segments, targets, student = segments.flatten(0, 1), targets.flatten(0, 1), XVector()
    bank = torch.arange(BANKS, device=dice.device)

    def simulate(count: int) -> tuple[Tensor, Tensor]:
        drawn = dice.integers(len(segments), count)
        telephone, clean, room = segments[drawn].float().tensor_split([int(share * count) for share in SHARES])
        heard = [degrade(telephone, dice.generator, telephone=True), clean, degrade(room, dice.generator)]
        return relative_banks(torch.cat(heard)), drawn

    examples = batches(simulate, EXAMPLES, dice.device)

    def losses() -> Tensor:
        banks, drawn = next(examples)
        count = len(drawn)
        hidden = (bank - dice.uniform(0, BANKS, count, 1, 1)).abs() < dice.uniform(-MASKED, MASKED, count, 1, 1) / 2
        shortened = banks.shape[1] // 2 * (float(torch.rand(())) < 0.2)
        with quickly(dice.device):
            found = student(banks.masked_fill(hidden, 0)[:, shortened:])
        cosines = normalize(found.float()) @ targets[drawn].T
        contrast = cross_entropy(SHARPNESS * cosines, torch.arange(count, device=dice.device))
        return torch.stack([1 - cosines.diagonal().mean(), contrast / SHARPNESS])

    fit(student, losses, options.seconds, options.output / "xvector.safetensors")


if __name__ == "__main__":
    main()
