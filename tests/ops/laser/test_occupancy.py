import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuspk.ops.laser.occupancy import BEARINGS, DOUBT, STEP, Body, inside, occupancy, sightings, usual_width
from gpuspk.simulation.raycast import cast

BODY, ORIGIN, ROOM = Body.torso(0.18, torch.device("cpu")), torch.tensor([[5.0, 5.0]]), torch.tensor([10.0, 10.0])


def view(*places, radius=0.18):
    """(1, 1, BEARINGS) of round bodies."""
    bodies = torch.tensor([[(*place, 0, radius, radius) for place in places]])
    ranges = cast(ORIGIN[0], torch.arange(BEARINGS) * STEP, ROOM, bodies)
    return torch.where(ranges < 4.9, ranges, -ranges)[None]


def plain_occupancy(x, y, ranges):
    distance, bearing, total = math.hypot(x - 5, y - 5), math.atan2(y - 5, x - 5), 0.0
    for side, ahead, hit, solid in BODY.rays.T.tolist():
        echo = ranges[round((bearing + side / distance) / STEP) % BEARINGS]
        total += hit * max(0, 1 - ((echo - distance + ahead) / BODY.tolerance) ** 2)
        total -= solid * min(max(10 * (abs(echo) - distance), 0), 1)
    return max(total, -DOUBT)


def test_occupancy_is_its_formula():
    places, views = (
        torch.tensor([[7.0], [5.0]]) + 0.15 * torch.randn(2, 60, generator=torch.manual_seed(0)),
        view((7, 5)),
    )
    wanted = [plain_occupancy(x, y, views.flatten().tolist()) for x, y in places.T.tolist()]
    assert occupancy(places[None], views, ORIGIN, BODY).flatten().tolist() == pytest.approx(wanted, abs=1e-4)


def test_a_body_counts_for_a_place_empty_space_against_and_shadow_not_at_all():
    places = torch.tensor([[[7.0, 6.0, 8.0, 5.0], [5.0, 5.0, 5.0, 5.0]]])
    body, empty, shadow, scanner = occupancy(places, view((7, 5)), ORIGIN, BODY).flatten().tolist()
    assert body > 0.6 and empty == pytest.approx(-DOUBT) and shadow == pytest.approx(0, abs=1e-6) and scanner <= 0


@given(st.floats(-math.pi, math.pi), st.floats(0.8, 4.5))
def test_a_body_is_sighted_once_and_at_its_centre_from_any_side(bearing, distance):
    centre = ORIGIN[0] + distance * torch.tensor([math.cos(bearing), math.sin(bearing)])
    found = sightings(view(centre.tolist()), ORIGIN, BODY, 0.35)
    assert found.shape == (1, 2, 1) and (found[0, :, 0] - centre).norm() < 0.08


def test_a_pole_is_nobody():
    assert sightings(view((7, 5), radius=0.04), ORIGIN, BODY, 0.35).shape == (1, 2, 0)


def test_lost_echoes_do_not_make_a_torso_look_like_legs():
    views = view((5, 7))
    views[..., ::7] = 0
    assert usual_width(views) == pytest.approx(0.33, abs=0.04)


def test_inside_a_polygon_with_a_notch_in_either_order():
    polygon = torch.tensor([[0, 0], [2, 0], [2, 1], [1, 1], [1, 2], [0, 2.0]])
    points = torch.tensor([[0.5, 1.5], [1.5, 1.5], [1.5, 0.5], [-1, 1], [torch.nan, 0]])
    assert inside(points, polygon).tolist() == inside(points, polygon.flip(0)).tolist() == [1, 0, 1, 0, 0]
