"""Train the network that decides who talks at an array, on simulated meetings of the background readers.

python tools/train_activity.py speech=../shared/data/speech/background
python tools/train_activity.py speech=../shared/data/speech/background found=true meetings=300 steps=2000
"""

import logging
from dataclasses import dataclass, replace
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
from torch.nn.functional import binary_cross_entropy_with_logits, normalize, pad

from gpuspk.constants import FRAME, RATE
from gpuspk.io.meeting.load import Array, Meeting
from gpuspk.io.paths import files_under, is_audio
from gpuspk.models.array.activity import WEIGHTS, ActivityNetwork, shipped_network
from gpuspk.models.array.directions import APART
from gpuspk.models.array.features import SpatialFeatureStream
from gpuspk.ops.array.doa import separation
from gpuspk.ops.array.spatial import HOP
from gpuspk.pipelines.array.scan import Scan
from gpuspk.pipelines.array.spans import Spans
from gpuspk.settings import Settings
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
    found: bool = False  # adapt the shipped network to bought arrays, and to seats that were found by ear
    out: Path = Path("gpuspk/data")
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


def found_examples(scene: Scene) -> list[Example]:
    """The seats that are found, false ones too, and any mouth that was missed. Talk belongs to its nearest seat."""
    microphones, audio = torch.tensor(scene.microphones[0]).float(), torch.tensor(scene.audio[0]).float()
    meeting = Meeting("", Path(), (Array("", microphones, "lcmv", 0.0, (), samples=(audio, RATE)),))
    seats = Scan(meeting, settings := Settings(device="cpu")).seats()
    mouths, directions = normalize(torch.tensor(scene.mouths).float() - microphones.mean(0)), seats.directions[0]
    for mouth in mouths.split(1):
        if (separation(mouth, directions, microphones) > APART).all():
            directions = torch.cat([directions, mouth])
    talking = torch.zeros(len(directions), SECONDS * RATE // HOP)
    nearest = separation(mouths, directions, microphones).argmin(1)
    talking.index_add_(0, nearest, torch.tensor(scene.talking[:, HOP // 2 :: HOP]).float())
    spans = [
        span.features for span in Spans(meeting, replace(seats, directions=directions[None]).as_tracks(), settings)
    ]
    cues, present = torch.cat([span.cues for span in spans], 2), torch.cat([span.present for span in spans], 1)
    return [(cues.half(), present, talking > 0)]


def fit(network: ActivityNetwork, data: list[Example], steps: int, rate: float) -> ActivityNetwork:
    """Each step takes crops of meetings with equally many people."""
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, total_steps=steps, pct_start=0.1)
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
    draws = (np.random.default_rng([training.seed, index]) for index in range(training.meetings))
    scenes = (draw_scene(voices, rng, training.found) for rng in draws)
    data = [example for scene in scenes for example in (found_examples if training.found else examples)(scene)]
    network = ActivityNetwork()
    if training.found:
        network.load_state_dict(shipped_network(torch.device("cpu")).state_dict())
    fit(network, data, training.steps, 1.5e-3 if training.found else 4e-3)
    save_file(network.state_dict(), training.out / WEIGHTS[training.found])


if __name__ == "__main__":
    launch(main)
