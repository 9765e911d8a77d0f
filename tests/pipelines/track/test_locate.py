from dataclasses import replace

import numpy as np
import pytest
import torch

from gpuspk.errors import UserError
from gpuspk.io.meeting.load import Laser, Meeting, load_meeting
from gpuspk.io.meeting.scans import open_scans
from gpuspk.io.meeting.simulated import write_meeting
from gpuspk.models.tracking.particles import LEAD, LOOK, SPAN, ParticleFilters
from gpuspk.ops.laser.occupancy import BEARINGS, Body
from gpuspk.pipelines.track.locate import SPANS, locate, track
from gpuspk.pipelines.track.survey import Survey
from gpuspk.settings import Settings
from gpuspk.settings.tracker import TrackerSettings
from gpuspk.simulation.scene import Scanner, Scene, ring
from tests.walkers import CORNERS, PILLAR, grade, sitter, walker
from tools.fake_cuda import Calls

SETTINGS = Settings(device="cpu")
SEATED = Scene(15, (sitter(2, 3, 15), sitter(3.6, 1.6, 15)), scanners=CORNERS, furniture=(PILLAR,))
TRADE = (
    walker((0, 2, 3), (3, 2, 3), (5, 3, 3.2), (7, 4, 2), (14, 4, 2)),
    walker((0, 4, 2), (3, 4, 2), (5, 3, 1.8), (7, 2, 3), (14, 2, 3)),
    walker((2, 3, 0.3), (5, 1, 1.8), (9, 1, 1.8), (11.5, 3, 0.3)),
)
ACROSS = (Scanner((0.2, 2.5), 0, rate=20),)
HALL = (Scanner((0.3, 0.3), 45, 5.5, 359, 360, 0.03), Scanner((11.7, 0.3), 135, 40, 270, 1081), Scanner((6, 8.8), 270))
SCENES = {
    "seated throughout beside a pillar": SEATED,
    "a trade of seats while one comes and goes": Scene(14, TRADE, scanners=CORNERS, furniture=(PILLAR,)),
    "children": Scene(14, tuple(replace(own, torso=(0.09, 0.14)) for own in TRADE), scanners=CORNERS),
    "large people": Scene(14, tuple(replace(own, torso=(0.2, 0.29)) for own in TRADE), scanners=CORNERS),
    "a hall with unlike scanners": Scene(14, TRADE, scanners=HALL, room=(12, 9, 3)),
    "shoulder to shoulder": Scene(12, (sitter(2.75, 1, 12), sitter(3.25, 1, 12)), scanners=CORNERS),
    "passing closely": Scene(
        8, (walker((0, 1, 2.3), (8, 5, 2.3)), walker((0, 5, 2.75), (8, 1, 2.75))), scanners=CORNERS
    ),
    "through one another": Scene(4, (walker((0, 1, 2), (4, 5, 3)), walker((0, 1, 3), (4, 5, 2))), scanners=CORNERS),
    "walking behind a board": Scene(
        5, (walker((0, 4, 0.5), (5, 4.2, 4.5)),), scanners=ACROSS, furniture=((2.5, 2.5, 0, 0.03, 0.5),)
    ),
    "hidden for long by someone standing": Scene(
        24,
        (sitter(4.5, 2.5, 24), walker((0, 2, 1), (5, 2, 1), (7, 2, 2.5), (16, 2, 2.5), (18, 2, 4), (24, 2, 4))),
        scanners=ACROSS,
    ),
}


def simulated(scene, folder):
    return load_meeting(write_meeting(scene, folder))


def edit_ranges(meeting, change):
    for laser in meeting.lasers:
        scans = dict(np.load(laser.scans))
        np.savez(laser.scans, **scans | {"ranges": change(scans["ranges"], np.random.default_rng(0))})


@pytest.mark.parametrize("name", SCENES)
def test_everyone_keeps_one_label_near_their_centre(name, tmp_path, caplog):
    scene = SCENES[name]
    tracks = track(simulated(scene, tmp_path), SETTINGS)
    centimetres, count, switches = grade(tracks, scene.places, scene.seconds)
    assert (len(tracks.people), switches) == (len(scene.actors), 0)
    assert centimetres < (5 if len(scene.scanners) > 1 else 8) and count >= 95
    assert "sees people where" not in caplog.text


def test_one_who_enters_as_another_leaves_is_someone_else(tmp_path):
    scene = Scene(8, (walker((0, 3, 3), (3, 3, 0.3)), walker((5, 3, 0.3), (8, 3, 3))), scanners=CORNERS)
    assert len(track(simulated(scene, tmp_path), SETTINGS).people) == 2


def flicker_at_edges(ranges, rng):
    beside = np.roll(ranges, 1, 1)
    mixed = np.isfinite(ranges + beside) & (np.abs(np.nan_to_num(ranges) - np.nan_to_num(beside)) > 0.3)
    return np.where(
        mixed, ranges + rng.random(ranges.shape) * np.where(mixed, np.nan_to_num(beside) - ranges, 0), ranges
    )


FAULTS = {
    "a tenth of the echoes lost as 0": lambda r, rng: np.where(rng.random(r.shape) < 0.1, 0, r),
    "a tenth lost as the limit": lambda r, rng: np.where(rng.random(r.shape) < 0.1, 30.0, r),
    "open space for walls": lambda r, rng: np.where(r > 5.2, np.nan, r),
    "warming up": lambda r, rng: r + np.linspace(0, 0.03, len(r))[:, None],
    "noise that neighbouring beams share": lambda r, rng: (
        r + rng.normal(0, 0.012, (len(r), r.shape[1] // 8 + 1)).repeat(8, 1)[:, : r.shape[1]]
    ),
    "mixed echoes at edges": flicker_at_edges,
}


@pytest.mark.filterwarnings("ignore:invalid value", "ignore:overflow")
@pytest.mark.parametrize("fault", FAULTS)
def test_a_scanner_s_faults_neither_hide_people_nor_wake_the_pillar(fault, tmp_path):
    meeting = simulated(SEATED, tmp_path)
    edit_ranges(meeting, FAULTS[fault])
    centimetres, count, _ = grade(track(meeting, SETTINGS), SEATED.places, SEATED.seconds)
    assert centimetres < 5 and count >= 98


def test_an_empty_room_reveals_someone_who_never_moves(tmp_path):
    scene = replace(SEATED, seconds=4, actors=(sitter(2, 3, 4, sway=0),))
    meeting, empty = simulated(scene, tmp_path), simulated(replace(scene, actors=(), seed=1), tmp_path / "empty")
    assert track(meeting, SETTINGS).people == ()
    lasers = tuple(replace(own, empty_room=bare.scans) for own, bare in zip(meeting.lasers, empty.lasers, strict=True))
    assert grade(track(replace(meeting, lasers=lasers), SETTINGS), scene.places, 4).count == 100


def test_only_people_inside_the_area_count(tmp_path):
    notched = ((1, 1), (3, 1), (3, 2.5), (5, 2.5), (5, 4), (1, 4))
    tracks = track(replace(simulated(SEATED, tmp_path), area=notched), SETTINGS)
    torch.testing.assert_close(tracks.at([7.0])[0, :, :2], torch.tensor([[2.0, 3.0]]), atol=0.06, rtol=0)


def test_a_wrong_heading_is_named_and_outvoted(tmp_path, caplog):
    scene = replace(SEATED, scanners=(*CORNERS, Scanner((5.7, 0.3), 135), Scanner((0.3, 4.7), 315)))
    meeting = simulated(scene, tmp_path)
    lasers = (*meeting.lasers[:3], replace(meeting.lasers[3], heading_degrees=335))
    assert grade(track(replace(meeting, lasers=lasers), SETTINGS), scene.places, scene.seconds).count >= 98
    assert caplog.text.count("sees people where") == 1 and "laser 3" in caplog.text and "left out" in caplog.text


def test_the_seed_alone_decides_and_blocks_do_not(tmp_path, monkeypatch):
    meeting = simulated(Scene(14, TRADE, scanners=CORNERS), tmp_path)
    first = track(meeting, SETTINGS).positions[:, :2]
    assert not torch.equal(first, track(meeting, replace(SETTINGS, seed=1)).positions[:, :2])
    assert torch.equal(first, track(meeting, SETTINGS).positions[:, :2])
    monkeypatch.setitem(SPANS, "cpu", 1)
    torch.testing.assert_close(track(meeting, SETTINGS).positions[:, :2], first, atol=0.03, rtol=0)


def test_locate_refuses_scans_without_people_or_beside_the_audio(tmp_path):
    meeting = simulated(Scene(2, (), (ring((3, 2, 1), 0.1, 2),), CORNERS), tmp_path)
    with pytest.raises(UserError, match="see nobody"):
        locate(meeting, SETTINGS)
    with pytest.raises(UserError, match="share no time"):
        locate(replace(meeting, arrays=(replace(meeting.arrays[0], offset=50.0),)), SETTINGS)


@pytest.mark.parametrize("wrong", [{"particles": 0}, {"sees": "heads"}, {"sway": 0}, {"hidden_seconds": -1}])
def test_settings_are_checked(wrong):
    with pytest.raises(UserError, match=f"tracker.{next(iter(wrong))}"):
        TrackerSettings(**wrong)


@pytest.mark.skipif(torch.cuda.is_available(), reason="fakes would stay in the caches of a real GPU")
def test_a_step_on_cuda_never_waits_and_does_not_grow_with_spans_people_scanners_or_particles():
    def calls(spans, slots, scanners, particles):
        cuda = torch.device("cuda")
        with Calls():
            filters = ParticleFilters(torch.zeros(scanners, 2, device=cuda), Body.torso(0.2, cuda), particles, 0)
            views = torch.zeros(LEAD + LOOK, spans, scanners, BEARINGS, device=cuda)
            found = torch.zeros((LEAD + SPAN) // LOOK, spans, 2, slots, device=cuda)
        with Calls() as made:
            assert filters.run(views, found)[0].is_cuda and not made.uploads
        return made.counts

    assert calls(2, 2, 2, 32) == calls(9, 7, 4, 256)


def test_the_real_bag_has_three_walkers_and_nobody_on_the_walls(shared, tmp_path):
    path = shared / "data/laser/stationary.bag"
    meeting = Meeting("bag", tmp_path, (), lasers=(Laser(path, None, (0, 0), 0),))
    survey, scans = Survey(meeting, SETTINGS), open_scans(path)
    tracks = track(meeting, SETTINGS, survey)
    ranges = next(scans.read([np.arange(len(scans.times))]))
    walls = torch.polar(ranges.nanmedian(0).values, torch.tensor(scans.angles).float())[
        ranges.isnan().float().mean(0) < 0.1
    ]
    places = torch.view_as_complex(tracks.at(torch.arange(10, 110, 0.2))[..., :2].contiguous())
    assert ((places[..., None] - walls).abs() < 0.2).sum() == 0
    assert ((places.real.isfinite() & (places.imag < 3.5)).sum(1) == 3).float().mean() > 0.95
