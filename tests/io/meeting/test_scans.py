import io
import sys
from zipfile import ZipFile

import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from gpuspk.errors import UserError
from gpuspk.io.meeting.scans import on_one_clock, open_scans

EPOCH = 1_700_000_000
TIMES, ANGLES = np.arange(300) / 20, np.linspace(-1, 1, 21)
RANGES = np.random.default_rng(0).uniform(1, 5, (300, 21)).astype(np.float32)
RANGES[:, 0] = 9  # the scanner's limit
WANTED = np.where(RANGES < 9, RANGES, np.nan)
LASER_SCAN = "sensor_msgs/msg/LaserScan"


def npz(folder, save=np.savez, **changes):
    arrays = {"times": TIMES, "angles": ANGLES, "ranges": RANGES} | changes
    save(folder / "scans.npz", **{key: value for key, value in arrays.items() if value is not None})
    return folder / "scans.npz"


def bag(path, topics=("/scan",), start=EPOCH, stamps=True, shift=0, storage="SQLITE3"):
    """ROS 1 if the name ends in .bag. Every other scan begins `shift` beams later."""
    first = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if first else Stores.LATEST)
    scan, header, stamp = (
        store.types[name] for name in (LASER_SCAN, "std_msgs/msg/Header", "builtin_interfaces/msg/Time")
    )
    plugin = rosbag2.StoragePlugin[storage]
    with rosbag1.Writer(path) if first else rosbag2.Writer(path, version=8, storage_plugin=plugin) as writer:
        writer.add_connection("/note", "std_msgs/msg/String", typestore=store)
        for topic in topics:
            connection = writer.add_connection(topic, LASER_SCAN, typestore=store)
            for row, ranges in enumerate(RANGES):
                now, skip = start * 10**9 + row * 50_000_000, row % 2 * shift
                head = header(*[row] * first, stamp(*divmod(now * stamps, 10**9)), "laser")
                message = scan(head, ANGLES[skip], 1, 0.1, 0, 0.05, 0.1, 8, ranges[skip:], np.empty(0, np.float32))
                raw = (store.serialize_ros1 if first else store.serialize_cdr)(message, LASER_SCAN)
                writer.write(connection, now + stamps * (row % 3) * 10**7, raw)
    return path


def whole(scans):
    return np.concatenate(list(scans.read(np.array_split(np.arange(len(scans.times)), 7))))


SHUFFLE = np.random.default_rng(0).permutation(np.arange(310) % 300)


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"save": np.savez_compressed},
        {"ranges": np.asfortranarray(RANGES)},
        {"ranges": RANGES.astype(">f8"), "times": TIMES[:, None]},
        {"times": TIMES[SHUFFLE], "ranges": RANGES[SHUFFLE]},
        {"times": TIMES + EPOCH},
        *({"ranges": np.where(RANGES == 9, lost, RANGES)} for lost in (0, np.inf, -np.inf, np.nan, -1, 0.003, 65535)),
    ],
)
def test_every_form_of_npz_gives_the_same_scans(form, tmp_path):
    ranges = form.get("ranges", RANGES)
    (scans,) = on_one_clock([open_scans(npz(tmp_path, **form))])
    np.testing.assert_allclose(scans.times, TIMES, atol=1e-6)
    found = whole(scans)
    assert np.isnan(found[:, 0]).all() and np.isnan(found[:, 1:]).sum() <= 7 * (np.nanmax(ranges) != 9)
    np.testing.assert_array_equal(np.where(np.isnan(found), WANTED, found), WANTED)


def test_groups_may_overlap_and_skip(tmp_path):
    groups = [np.array([0, 0, 5]), np.array([4, 5, 290]), np.array([290])]
    for group, ranges in zip(groups, open_scans(npz(tmp_path)).read(groups), strict=True):
        np.testing.assert_array_equal(ranges, WANTED[group])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"angles": None, "theta": ANGLES}, "no `angles`, only: times, ranges, theta"),
        ({"ranges": RANGES.T}, r"300 times.*shape \(21, 300\)"),
        ({"ranges": RANGES.astype(object)}, "type object"),
        ({"angles": np.degrees(ANGLES)}, "radians, not degrees"),
        ({"ranges": (RANGES * 1000).astype(np.uint16)}, "millimetres by 1000"),
        ({"ranges": RANGES * 100}, "centimetres by 100"),
        ({"times": TIMES * 1000}, "a scan every 50 s"),
        ({"times": (TIMES + EPOCH).astype(np.float32)}, "float64"),
        ({"times": TIMES + 1e5 * (TIMES > 9)}, "clock jumped"),
        ({"times": TIMES * np.nan}, "not finite"),
        ({"times": TIMES[:0], "ranges": RANGES[:0]}, "0 different times"),
    ],
)
def test_a_wrong_npz_is_explained(change, message, tmp_path):
    with pytest.raises(UserError, match=rf"scans\.npz.*{message}"):
        open_scans(npz(tmp_path, **change))


@pytest.mark.parametrize("key", ["times", "angles", "ranges"])
@pytest.mark.parametrize(
    ("shape", "kind"),
    [((10**12,), "<f8"), ((10**12, 21), "<f4"), ((2**70,), "<f8"), ((-1,), "<f8"), ((9,), "S99999999")],
)
def test_a_header_that_claims_more_than_the_file_holds_is_refused(key, shape, kind, tmp_path):
    np.lib.format.write_array_header_1_0(header := io.BytesIO(), {"shape": shape, "descr": kind, "fortran_order": True})
    with ZipFile(npz(tmp_path, **{key: None}), "a") as archive:
        archive.writestr(f"{key}.npy", header.getvalue() + bytes(800))
    with pytest.raises(UserError, match=rf"scans\.npz.*`{key}`"):
        open_scans(tmp_path / "scans.npz")


def test_the_limit_on_scans(tmp_path, monkeypatch):
    monkeypatch.setattr("gpuspk.limits.SCANS", 299)
    with pytest.raises(UserError, match="limit is 299 scans"):
        open_scans(npz(tmp_path))


@pytest.mark.parametrize("name", ["scans.npz", "scans.bag", "scans.mcap"])
def test_a_missing_or_cut_file_is_explained(name, tmp_path):
    with pytest.raises(UserError, match="no such file"):
        open_scans(tmp_path / name)
    whole_file = bag(tmp_path / "whole.bag") if name.endswith("bag") else npz(tmp_path)
    (tmp_path / name).write_bytes(whole_file.read_bytes()[:9000])
    with pytest.raises(UserError, match="cannot be read as"):
        open_scans(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "inner", "options"),
    [
        ("one.bag", "", {}),
        ("one.bag", "", {"stamps": False}),
        ("one.bag", "", {"shift": 1}),
        ("two", "", {}),
        ("two", "two.db3", {}),
        ("two", "two.mcap", {"storage": "MCAP"}),
    ],
)
def test_bags_give_the_scans_from_time_0(name, inner, options, tmp_path):
    (scans,) = on_one_clock([open_scans(bag(tmp_path / name, **options) / inner)])
    np.testing.assert_allclose(scans.times, TIMES, atol=1e-6)
    np.testing.assert_allclose(scans.angles, ANGLES, atol=1e-6)
    found = whole(scans)
    assert np.isnan(found[:, 1:]).sum() <= 7
    np.testing.assert_array_equal(np.where(np.isnan(found), WANTED, found), WANTED)


def test_a_missing_or_ambiguous_topic_lists_the_topics(tmp_path):
    path = bag(tmp_path / "two.bag", ("/front", "/rear"))
    assert len(open_scans(path, "rear").times) == 300
    for topic in (None, "/scan", "/note"):
        with pytest.raises(UserError, match=r"/front.*/note \(std_msgs/msg/String\).*/rear"):
            open_scans(path, topic)


def test_stamps_count_from_the_earliest_scan_or_from_the_epoch(tmp_path):
    early, late, apart = (open_scans(bag(tmp_path / f"{s}.bag", start=EPOCH + s)) for s in (0, 2, 500))
    assert [scans.times[0] for scans in on_one_clock([late, early, open_scans(npz(tmp_path))])] == [2, 0, 0]
    assert [scans.times[0] for scans in on_one_clock([late, early], EPOCH - 3)] == [5, 3]
    with pytest.raises(UserError, match="shares no time"):
        on_one_clock([early, apart])
    with pytest.raises(UserError, match="Check `epoch`"):
        on_one_clock([early], 0)


def test_without_rosbags_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rosbags.highlevel", None)
    with pytest.raises(UserError, match=r"pip install rosbags"):
        open_scans(bag(tmp_path / "one.bag"))
