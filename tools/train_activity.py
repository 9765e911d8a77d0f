"""Train the network that decides who talks at an array, on simulated meetings of the background readers.

python tools/train_activity.py speech=../shared/data/speech/background
"""

import logging
from dataclasses import dataclass
from pathlib import Path

import hydra
import numpy as np
import torch
from hydra.core.config_store import ConfigStore
from hydra_launch import launch
from omegaconf import MISSING
from safetensors.torch import save_file
from simulate_rooms import SECONDS, Scene, draw_scene
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, pad

from gpuspk.constants import FRAME, RATE
from gpuspk.io.paths import files_under, is_audio
from gpuspk.models.array.activity import ActivityNetwork
from gpuspk.models.array.features import SpatialFeatureStream
from gpuspk.ops.array.spatial import HOP
from gpuspk.settings.spatial import SpatialSettings

log = logging.getLogger(__name__)
CROP = 400  # frames of one meeting in a step
BATCH = 6  # meetings in a step
Example = tuple[
    Tensor, Tensor, Tensor
]  # `SpatialFeatures.cues`, `SpatialFeatures.present`, and who talks (people, frames)


@dataclass
class Training:
    speech: Path = MISSING  # a folder of recordings of one person each
    out: Path = Path("gpuspk/data/activity.safetensors")
    meetings: int = 400
    steps: int = 3000
    seed: int = 0


def examples(scene: Scene) -> list[Example]:
    """The meeting as all its arrays hear it, and as the first does alone."""
    settings, found = SpatialSettings(), []
    places = pad(torch.tensor(scene.places).float(), (0, 1), value=settings.mouth_height)
    places = places.expand(1, round(settings.span_seconds / FRAME), -1, -1)
    audio = [torch.tensor(array).float().split(round(settings.span_seconds * RATE), 1) for array in scene.audio]
    for count in sorted({1, len(audio)}):
        microphones = [torch.tensor(array).float() for array in scene.microphones[:count]]
        stream = SpatialFeatureStream(
            microphones, len(scene.places), settings.seat_reach if scene.rough else settings.track_reach
        )
        spans = [stream.push(blocks, places)[0] for blocks in zip(*audio[:count], strict=True)]
        cues, present = torch.cat([span.cues for span in spans], 2), torch.cat([span.present for span in spans], 1)
        found.append((cues.half(), present, torch.tensor(scene.talking[:, HOP // 2 :: HOP])))
    return found


def fit(data: list[Example], steps: int) -> ActivityNetwork:
    """Each step takes crops of meetings with equally many people."""
    network = ActivityNetwork()
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, total_steps=steps, pct_start=0.1)
    people, losses = torch.tensor([len(cues) for cues, *_ in data]), []
    for step in range(1, steps + 1):
        picked = torch.multinomial((people == people[torch.randint(len(data), ())]).float(), BATCH, True).tolist()
        starts = torch.randint(SECONDS * RATE // HOP - CROP, (BATCH,)).tolist()
        crops = [[part[..., at : at + CROP] for part in data[index]] for index, at in zip(picked, starts, strict=True)]
        cues, present, talking = map(torch.stack, zip(*crops, strict=True))
        loss = binary_cross_entropy_with_logits(network(cues.float(), present)[:, :-1], talking.float())
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
        if step % 500 == 0:
            log.info("step %d: loss %.4f", step, np.mean(losses[-500:]))
    return network


ConfigStore.instance().store("training", Training)


@hydra.main(config_name="training", version_base="1.3")
def main(training: Training) -> None:
    torch.manual_seed(training.seed)
    voices = sorted(filter(is_audio, files_under(training.speech)))
    scenes = (draw_scene(voices, np.random.default_rng([training.seed, index])) for index in range(training.meetings))
    data = [example for scene in scenes for example in examples(scene)]
    save_file(fit(data, training.steps).state_dict(), training.out)


if __name__ == "__main__":
    launch(main)
