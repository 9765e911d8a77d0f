"""Train the built-in segmenter's network on simulated conversations.

    python tools/train_segmenter.py ../shared/data/speech/background

It learns whether one or two people talk. Its features must show who does, by their cosine with the mean feature of that
person's solo speech at other times.
"""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from training import arguments, batches, fit, make_voices, quickly

from gpuspk.models.segmentation.frames import REACH, FrameNetwork
from gpuspk.models.tdnn import relative_banks
from gpuspk.simulation.conversations import converse

ROOMS, TALKERS = 64, 4  # in a step
SHARPNESS, THRESHOLD = 12.0, 0.45  # from a cosine to the log-odds that this person talks
LEAST = 12  # frames of solo speech that a person must have at other times


def main() -> None:
    options = arguments(__doc__, variants=100, seconds=360)
    (voices, dice), network = make_voices(options), FrameNetwork()

    def simulate(rooms: int) -> tuple[Tensor, Tensor]:
        heard, talking = converse(voices[dice.integers(len(voices), rooms, TALKERS)].float(), dice.generator)
        return relative_banks(heard), talking

    examples = batches(simulate, ROOMS, dice.device)

    def losses() -> Tensor:
        banks, talking = next(examples)
        with quickly(dice.device):
            odds, features = network(banks)
        frame = torch.arange(odds.shape[1], device=dice.device)
        talking = talking.unflatten(2, (len(frame), -1)).float().mean(3).mT.round()  # (rooms, frames, talkers)
        count = talking.sum(2, keepdim=True)
        counting = binary_cross_entropy_with_logits(
            odds, torch.cat([count > 0, count > 1], 2).float(), reduction="none"
        )

        elsewhere = ((frame - frame[:, None]).abs() > REACH).float()
        solo = talking * (count == 1)
        means = (elsewhere @ (solo[..., None] * features[:, :, None]).flatten(2)).unflatten(2, (TALKERS, -1))
        cosines = (means * features[:, :, None]).sum(3) / (means.square().sum(3) + 1e-3).sqrt()
        known = (elsewhere @ solo >= LEAST) * (count > 0)
        telling = binary_cross_entropy_with_logits(SHARPNESS * (cosines - THRESHOLD), talking, known.float())
        return torch.cat([counting.mean((0, 1)), telling[None] / known.float().mean()])

    fit(network, losses, options.seconds, options.output / "segmenter.safetensors")


if __name__ == "__main__":
    main()
