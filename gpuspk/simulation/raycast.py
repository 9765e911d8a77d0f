"""What a laser scanner would measure in a rectangular room with elliptical things in it."""

import torch
from torch import Tensor


def cast(origin: Tensor, bearings: Tensor, room: Tensor, ellipses: Tensor) -> Tensor:
    """The distance along each ray to the first thing that it meets.

    Args:
        origin: (2,), inside the room, which spans 0 to `room` (2,).
        bearings: (beams,) radians in the room's frame.
        ellipses: (times, things, 5): x, y, facing, half depth, half width. NaN where a thing is absent.

    Returns:
        (times, beams).
    """
    rays = torch.stack([bearings.cos(), bearings.sin()], -1)
    walls = (torch.where(rays > 0, room - origin, origin) / rays.abs()).amin(-1)
    x, y, facing, depth, width = ellipses[..., None].unbind(-2)
    # In the frame where the ellipse is the unit circle, solve |start + range · step| = 1.
    step_x, step_y = (bearings - facing).cos() / depth, (bearings - facing).sin() / width
    start_x = ((origin[0] - x) * facing.cos() + (origin[1] - y) * facing.sin()) / depth
    start_y = ((origin[1] - y) * facing.cos() - (origin[0] - x) * facing.sin()) / width
    speed = step_x**2 + step_y**2
    inside = speed - (start_x * step_y - start_y * step_x) ** 2
    hit = (-(start_x * step_x + start_y * step_y) - inside.clamp(min=0).sqrt()) / speed
    return torch.where((inside > 0) & (hit > 0), hit, torch.inf).amin(-2).minimum(walls)
