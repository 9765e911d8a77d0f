from itertools import count

import pytest
import torch

from gpuspk.device import ahead, ahead_of_each, resolve_device
from gpuspk.errors import UserError
from tools.pretend_card import pretend_card


def test_decoding_ahead_keeps_the_order_and_starts_no_team_of_threads():
    threads = torch.get_num_threads()
    assert list(ahead((number, torch.get_num_threads()) for number in range(3))) == [(0, 1), (1, 1), (2, 1)]
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize("name", ["cuda:99", "gpu", "cuda:x"])
def test_a_device_that_is_not_there_is_refused(name):
    with pytest.raises(UserError, match=name):
        resolve_device(name)


@pytest.mark.parametrize("workers", [1, 3])
def test_streams_that_are_read_at_once_come_out_in_turn(workers):
    lengths = [5, 0, 1, 9, 2]
    assert [*ahead_of_each(map(range, lengths), workers, 2)] == [item for count in lengths for item in range(count)]


def test_readers_stop_with_their_taker_and_pass_on_errors():
    items = ahead_of_each([count(), count()], 2, 3)
    assert next(items) == 0
    items.close()  # would hang if a reader went on
    with pytest.raises(ZeroDivisionError):
        list(ahead_of_each([range(2), (1 // n for n in (1, 0)), count()], 2, 1))


def test_a_card_that_cannot_compute_is_passed_over_or_refused(caplog):
    with pretend_card() as card:
        card.broken = "CUDA error: no kernel image is available for execution on the device\nCompile with ..."
        assert resolve_device.__wrapped__("auto").type == "cpu" and "no kernel image" in caplog.text
        with pytest.raises(UserError, match=r"on the device\. Use device=cpu"):
            resolve_device.__wrapped__("cuda")
