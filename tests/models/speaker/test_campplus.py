"""The folded network against CAM++ as its paper draws it, layer by layer in float64."""

import pytest
import torch
from torch.nn.functional import batch_norm, conv1d, conv2d, cosine_similarity

from gpuspk.models.pretrained import CAMPPLUS
from gpuspk.models.speaker.campplus import CamPlusPlus
from gpuspk.ops.fbank import fbank
from tests.talk import voice


def plain(weights, banks):
    weights = {name: value.double() for name, value in weights.items()}

    def norm(x, name):
        parts = (weights.get(f"{name}.{part}") for part in ("running_mean", "running_var", "weight", "bias"))
        return batch_norm(x, *parts)

    def activate(x, name):
        return norm(x, f"{name}.batchnorm").relu()

    def over_time(x, name, **options):
        return conv1d(x, weights[f"{name}.weight"], weights.get(f"{name}.bias"), **options)

    def over_image(x, name, then, stride=1, padding=1):
        return norm(conv2d(x, weights[f"{name}.weight"], None, (stride, 1), padding), then)

    def residual(x, name, stride):
        y = over_image(x, f"{name}.conv1", f"{name}.bn1", stride).relu()
        skip = x if stride == 1 else over_image(x, f"{name}.shortcut.0", f"{name}.shortcut.1", stride, 0)
        return (over_image(y, f"{name}.conv2", f"{name}.bn2") + skip).relu()

    def masked(x, name, dilation):
        x = activate(over_time(activate(x, f"{name}.nonlinear1"), f"{name}.linear1"), f"{name}.nonlinear2")
        segments = torch.cat([part.mean(2, keepdim=True).expand_as(part) for part in x.split(100, 2)], 2)
        context = over_time(x.mean(2, keepdim=True) + segments, f"{name}.cam_layer.linear1").relu()
        mask = over_time(context, f"{name}.cam_layer.linear2").sigmoid()
        return mask * over_time(x, f"{name}.cam_layer.linear_local", padding=dilation, dilation=dilation)

    x = over_image(banks.double().mT[:, None], "head.conv1", "head.bn1").relu()
    for layer in ("head.layer1", "head.layer2"):
        x = residual(residual(x, f"{layer}.0", 2), f"{layer}.1", 1)
    x = over_image(x, "head.conv2", "head.bn2", 2).relu().flatten(1, 2)
    x = activate(over_time(x, "xvector.tdnn.linear", stride=2, padding=2), "xvector.tdnn.nonlinear")
    for block, layers, dilation in [(1, 12, 1), (2, 24, 2), (3, 16, 2)]:
        for layer in range(1, layers + 1):
            x = torch.cat([x, masked(x, f"xvector.block{block}.tdnnd{layer}", dilation)], 1)
        x = over_time(activate(x, f"xvector.transit{block}.nonlinear"), f"xvector.transit{block}.linear")
    x = activate(x, "xvector.out_nonlinear")
    pooled = torch.cat([x.mean(2), x.std(2)], 1)[..., None]
    return norm(over_time(pooled, "xvector.dense.linear"), "xvector.dense.nonlinear.batchnorm")[..., 0].float()


def banks_of(frames, *names):
    banks = fbank(2**15 * torch.stack([voice(name, "talk")[: 160 * frames + 240] for name in names]))
    return banks - banks.mean(1, keepdim=True)


@pytest.fixture(scope="module")
def weights(pretrained_folder):
    return torch.load(pretrained_folder / CAMPPLUS.file, "cpu", weights_only=True)


@pytest.fixture(scope="module")
def network(pretrained_folder):
    return CamPlusPlus.load(pretrained_folder / CAMPPLUS.file)


@pytest.mark.parametrize("frames", [50, 200, 451], ids=["short", "one segment", "a partial third segment"])
def test_it_agrees_with_the_unfolded_network(network, weights, frames):
    banks = banks_of(frames, "Cori")
    torch.testing.assert_close(network(banks), plain(weights, banks), atol=2e-4, rtol=0)


def test_a_batch_equals_one_by_one_and_is_left_as_it_was(network):
    banks = banks_of(100, "Cori", "John", "Linda")
    given = banks.clone()
    torch.testing.assert_close(network(given), torch.cat([*map(network, given.split(1))]), atol=2e-4, rtol=0)
    assert given.equal(banks)


def test_bfloat16_keeps_the_direction(network, weights):
    banks = banks_of(100, "Norman")
    assert cosine_similarity(CamPlusPlus(weights).bfloat16()(banks), network(banks)) > 0.995
