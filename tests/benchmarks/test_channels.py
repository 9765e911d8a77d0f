"""A channel per person, against one of those channels."""

import pytest

import gpuspk
from gpuspk.settings import Settings
from gpuspk.settings.channels import ChannelSettings

TABLE = "Identifying"


@pytest.mark.parametrize(("name", "count", "target"), [("call", 2, 2), ("podcast", 3, None)])
def test_separate_channels(meetings, pretrained, tmp_path, race, figure, name, count, target):
    gpuspk.enroll(bank := gpuspk.Bank(tmp_path, create=True), meetings / "enrol")

    def run(keep=None):
        settings = Settings(device="cpu", channels=ChannelSettings(keep=keep))
        return lambda: gpuspk.identify(bank, meetings / f"channels/{name}.wav", settings)

    assert len({turn.channel for turn in run()().turns}) == count
    ours, *alone = race(run(), **{str(channel): run((channel,)) for channel in range(count)})
    note = f"{240 / ours:.0f}x real time"
    figure(
        f"`{name}`, {count} separate channels",
        ours / min(alone),
        target,
        "Its quickest channel",
        at_most=True,
        note=note,
    )
