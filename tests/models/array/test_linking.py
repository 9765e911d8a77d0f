import pytest
import torch

from gpuspk.models.array.linking import link_voices
from gpuspk.models.calibration import EmbedderCalibration
from gpuspk.models.diarization.clustering import Clustering
from gpuspk.models.speaker.scoring import Voices

CLUSTERING = Clustering(EmbedderCalibration(1.6, (0, 0, 0, 0), (27, -23, 6), 2))


@pytest.mark.parametrize(
    ("cosine", "apart", "seconds", "at_once", "people"),
    [
        pytest.param(0.8, 1.5, 30, 0, 1, id="one who changed seats"),
        pytest.param(0.2, 0.0, 30, 0, 2, id="two at one seat"),
        pytest.param(0.6, 0.0, 30, 0, 1, id="in doubt, at one seat"),
        pytest.param(0.6, 1.5, 30, 0, 2, id="in doubt, at two"),
        pytest.param(0.95, 0.8, 4, 4, 2, id="two at once, whose beams leak"),
        pytest.param(0.95, 0.8, 30, 29, 1, id="one and their echo"),
    ],
)
def test_direction_and_voice_are_joined(cosine, apart, seconds, at_once, people):
    voices = Voices.of(torch.tensor([[1, 0], [cosine, (1 - cosine**2) ** 0.5]]), torch.full((2,), float(seconds)))
    other = 1 - torch.eye(2)
    labels = link_voices(CLUSTERING, voices, apart * other, seconds * torch.eye(2) + at_once * other)
    assert len(labels.unique()) == people
