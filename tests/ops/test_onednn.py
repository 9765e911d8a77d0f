import pytest
import torch

from gpuspk.ops import onednn
from gpuspk.ops.mixture import quick, statistics
from gpuspk.ops.tiles import product
from tests.mixture_oracle import assert_sums, random_mixtures, sums

CHECKS = onednn.has_linear, onednn.has_linear_8bit
OPERATORS = ("mkldnn", "_linear_pointwise"), ("onednn", "qlinear_pointwise")
FAULTS = {
    "gone": lambda operator: None,
    "other arguments": lambda operator: lambda *arguments: operator(*arguments, "one more"),
    "other results": lambda operator: lambda *arguments: operator(*arguments) + 1,
}
pytestmark = pytest.mark.skipif(
    torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"), reason="oneDNN is not used on this CPU"
)


@pytest.fixture(params=FAULTS)
def changed_torch(request, monkeypatch):
    for space, name in OPERATORS:
        operators = getattr(torch.ops, space)
        monkeypatch.setattr(operators, name, FAULTS[request.param](getattr(operators, name)))
    for check in CHECKS:
        check.cache_clear()
    yield
    for check in CHECKS:
        check.cache_clear()


def test_this_torch_has_both_products():
    assert all(check() for check in CHECKS)


@pytest.mark.parametrize("bound", [None, 5.0])
def test_a_product_does_without(changed_torch, bound):
    left, right = torch.randn(2, 256, 256, generator=torch.Generator().manual_seed(0))
    expected = (left.double() @ right.double()).clamp(-(bound or torch.inf), bound).float()
    torch.testing.assert_close(product(left, right, bound), expected, atol=1e-3, rtol=0)
    assert not onednn.has_linear()


def test_statistics_do_without_the_screen(changed_torch, monkeypatch):
    monkeypatch.setattr(quick, "SCREEN_FROM", 0)
    mixture = random_mixtures(1024, 39, spread=2)
    frames = mixture.means.repeat(2, 1).float() + 0.5
    assert quick.is_worthwhile(frames, mixture) and quick.quick_moments(frames, mixture, None) is None
    assert_sums(statistics(frames, mixture), sums(frames, mixture))
    assert not onednn.has_linear_8bit()
