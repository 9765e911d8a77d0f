"""How to tell positions that are not in metres."""

ROOM_METRES = 60.0  # positions further apart than this are in another unit
HEIGHT_METRES = 12.0  # so are heights above this
SPACING_METRES = 3.0  # and arrays of three or more microphones no two of which are nearer than this
IN_METRES = "Positions are in metres: divide centimetres by 100, and millimetres by 1000"
