import pytest
import torch

from gpuspk.constants import RATE
from gpuspk.models.pretrained import SEGMENTATION
from gpuspk.models.segmentation.pyannet import HOP, POWERSET, REACH, PyanNet
from tests.talk import conversation, hiss, voice


@pytest.fixture(scope="module")
def network(pretrained_folder):
    return PyanNet.load(pretrained_folder / SEGMENTATION.file)


@pytest.fixture(scope="module")
def waves():
    """Two people in turn, two at once from the fifth second on, and faint noise with an offset."""
    turns = conversation(("Cori", 4), ("John", 4))[0][: 10 * RATE]
    together = voice("Linda", "talk")[: 10 * RATE].clone()
    together[5 * RATE :] += voice("Norman", "talk")[: 5 * RATE]
    return torch.stack([turns, together, hiss(10 * RATE) + 0.01])


@pytest.mark.parametrize("length", [10 * RATE, 3 * RATE + 7])
def test_it_agrees_with_onnx_runtime(network, waves, pretrained_folder, length):
    onnxruntime = pytest.importorskip("onnxruntime")
    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(pretrained_folder / SEGMENTATION.file, providers=["CPUExecutionProvider"])
    (expected,) = session.run(None, {session.get_inputs()[0].name: waves[:, None, :length].numpy()})
    found = network(waves[:, :length])
    assert found.shape == (3, (length - REACH) // HOP + 1, len(POWERSET))
    torch.testing.assert_close(found, torch.from_numpy(expected), atol=2e-3, rtol=0)


def test_a_batch_equals_one_by_one_and_is_left_as_it_was(network, waves):
    given = waves.clone()
    torch.testing.assert_close(network(given), torch.cat([*map(network, given.split(1))]), atol=1e-3, rtol=0)
    assert given.equal(waves)


def test_the_classes_count_the_talkers(network, waves):
    talkers = torch.tensor([*map(len, POWERSET)])[network(waves).argmax(-1)]
    alone, together = talkers[1].chunk(2)
    assert (alone.mode().values, together.mode().values, talkers[2].max()) == (1, 2, 0)


def test_half_precision_in_the_recurrent_layers_changes_hardly_a_frame(network, waves, pretrained_folder):
    halved = PyanNet.load(pretrained_folder / SEGMENTATION.file)
    halved.lstm.half()
    some = waves[1:2, 3 * RATE : 7 * RATE]
    assert (halved(some).exp() - network(some).exp()).abs().mean() < 2e-3
