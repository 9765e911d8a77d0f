import pytest
import torch

from gpuspk.models.array.activity import CUES, Activity, shipped_network

CPU = torch.device("cpu")


@pytest.mark.parametrize("length", [25, 75, 400])
def test_spans_with_their_revisions_equal_the_whole(length):
    torch.manual_seed(0)
    cues, present = 3 * torch.rand(3, CUES, 500), (torch.rand(3, 20) < 0.8).repeat_interleave(25, 1)
    activity, found = Activity(3, CPU), torch.zeros(3, 500)
    for start in range(0, 500, length):
        end = min(start + length, 500)
        odds = activity.push(cues[..., start:end], present[:, start:end])
        found[:, end - odds.shape[1] : end] = odds
    whole = shipped_network(CPU)(cues[None], present[None])[0]
    torch.testing.assert_close(found, whole.masked_fill(~present, -torch.inf), atol=1e-3, rtol=1e-4)


def test_neither_the_order_of_people_nor_an_empty_slot_matters():
    torch.manual_seed(0)
    cues, present = 3 * torch.rand(1, 4, CUES, 100), (torch.arange(4) < 3)[None, :, None].expand(1, 4, 100)
    network, order = shipped_network(CPU), [2, 0, 1]
    torch.testing.assert_close(
        network(cues, present)[:, order], network(cues[:, order], present[:, order]), atol=1e-3, rtol=1e-4
    )
