import pytest
import torch

from gpuspk.constants import RATE
from gpuspk.errors import UserError
from gpuspk.io.meeting.devices import DEVICES, find_device
from gpuspk.io.sources import resolve_source
from gpuspk.settings.channels import ChannelSettings


def test_the_respeaker_is_the_square_that_its_makers_give():
    corners = torch.tensor([[1, 1, 0], [-1, 1, 0], [-1, -1, 0], [1, -1, 0]])
    torch.testing.assert_close(torch.tensor(find_device(" ReSpeaker-4 ")[0]), 0.02285 * corners)


@pytest.mark.parametrize("radius", ["0.05", ".05", "0,05", "0.05m", "5cm", "50 mm"])
def test_a_radius_as_people_type_it(radius):
    assert find_device(f"circle:4:{radius}")[0][1] == pytest.approx((0, 0.05, 0))


@pytest.mark.parametrize("name", ["circle:1:0.05", "circle:4:5", "circle:4:0", "circle:4", "respeaker4"])
def test_a_mistaken_name_is_refused(name):
    with pytest.raises(UserError, match="--array"):
        find_device(name)


@pytest.mark.parametrize("name", DEVICES)
def test_a_file_with_more_channels_gives_one_for_each_microphone(name):
    microphones, layouts = DEVICES[name]
    for count in len(microphones), *layouts:
        meeting = resolve_source((torch.zeros(count, RATE), RATE), ChannelSettings(array=name))
        assert meeting.audio[0].channels == len(microphones)
