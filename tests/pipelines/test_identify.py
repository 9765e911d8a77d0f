import pytest

from gpuspk.errors import UserError
from gpuspk.io.meeting import file
from gpuspk.io.meeting.load import load_meeting
from gpuspk.pipelines.evidence import ArrayEvidence, ArrayPaperEvidence, LivePaperEvidence, MonoEvidence
from gpuspk.pipelines.identify import decide, gather, identify, identify_many
from gpuspk.pipelines.sweep.search import sweep
from gpuspk.settings import GmmSettings, Settings, SweepSettings
from tests.paper_room import room_bank, room_meeting

CPU = Settings(device="cpu")


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    room_meeting(folder := tmp_path_factory.mktemp("room"))
    return folder


@pytest.fixture(scope="module")
def bank(room):
    return room_bank(room / "bank", ["Cori", "John"])


@pytest.mark.parametrize(
    ("method", "name", "kind"),
    [
        ("default", "monday-table.wav", MonoEvidence),
        ("default", "monday.yaml", ArrayEvidence),
        ("paper", "monday-table.wav", LivePaperEvidence),
        ("paper", "monday.yaml", ArrayPaperEvidence),
    ],
)
def test_evidence_is_decided_by_the_method_that_gathered_it(bank, room, method, name, kind):
    settings = Settings(device="cpu", method=method, gmm=GmmSettings(components=4))
    evidence = gather(bank, str(room / name), settings)
    assert type(evidence) is kind
    assert decide(evidence).turns == identify(bank, room / name, settings).turns


def test_results_and_errors_of_mixed_inputs_keep_their_order(bank, room):
    (room / "broken.yaml").write_text("sets: 3")
    given = [room / "absent.wav", room / "monday-table.wav", room / "broken.yaml", load_meeting(room / "monday.yaml")]
    absent, table, broken, meeting = identify_many(bank, given, CPU)
    assert isinstance(absent, UserError) and "absent.wav" in str(absent)
    assert isinstance(broken, UserError) and "broken.yaml" in str(broken)
    assert (table.name, meeting.name) == ("monday-table", "monday")


def test_a_sweep_reads_a_meeting_file_once(bank, room, tmp_path, monkeypatch):
    read, reader = [], file.read_meeting_file
    monkeypatch.setattr(file, "read_meeting_file", lambda path: read.append(path) or reader(path))
    sweep(bank, room / "monday.yaml", room / "truth", tmp_path, Settings(device="cpu", sweep=SweepSettings(trials=4)))
    assert read == [room / "monday.yaml"]
