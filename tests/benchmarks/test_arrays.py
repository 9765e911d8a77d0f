"""The default method on 58 channels, against the recording's length."""

import pytest

from gpuspk.cli.app import main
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
