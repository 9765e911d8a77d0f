"""The default method on 58 channels, against the recording's length; and on a table array, against one channel."""

import pytest

from gpuspk.cli.app import main
from gpuspk.io.audio import write_audio
from gpuspk.io.bank import Bank
from gpuspk.io.meeting.load import load_meeting
from gpuspk.pipelines.identify import decide, gather, identify
from gpuspk.settings import Settings

TABLE = "Identifying"
CPU = Settings(device="cpu")


@pytest.fixture(scope="module")
def bank(scenes, tmp_path_factory):
    path = tmp_path_factory.mktemp("arrays") / "bank"
    assert main(["enroll", path, scenes / "enrol-nine"]) == 0
    return Bank(path)


@pytest.mark.parametrize(
    ("file", "positions", "target"), [("meeting.yaml", "raw scans", 25), ("true-tracks.yaml", "given tracks", None)]
)
def test_identify(race, figure, of_limit, scenes, bank, file, positions, target):
    path = scenes / "array-meeting" / file
    (seconds,) = race(call := lambda: identify(bank, path, CPU))
    work, speed = f"Default `identify` on `array-meeting`, from {positions}", load_meeting(path).seconds / seconds
    figure(work, speed, target, "The recording's length", limit=of_limit(call, seconds), note=f"{seconds:.1f} s")


def test_decide(race, figure, scenes, bank):
    evidence = gather(bank, scenes / "array-meeting" / "true-tracks.yaml", CPU)
    (seconds,) = race(lambda: decide(evidence, CPU), rounds=10)
    figure("Deciding `array-meeting` from its evidence", 1000 * seconds, unit="ms", table="Sweeps")


@pytest.mark.parametrize(("name", "target"), [("table-8", 2), ("table-4", None)])
def test_no_positions(meetings, pretrained, tmp_path, race, figure, name, target):
    assert main(["enroll", tmp_path / "bank", meetings / "enrol"]) == 0
    bank, path = Bank(tmp_path / "bank"), meetings / "arrays" / f"{name}.yaml"
    write_audio(one := tmp_path / "one.wav", next(load_meeting(path).blocks(180))[0][0], "PCM_16")
    assert identify(bank, path, CPU).tracks.origin
    ours, alone = race(lambda: identify(bank, path, CPU), alone=lambda: identify(bank, one, CPU))
    note = f"{180 / ours:.0f}x real time"
    figure(f"`{name}`, an array with no positions", ours / alone, target, "One channel", at_most=True, note=note)
