"""The demo's scene."""

from gpuspk.constants import RATE
from gpuspk.simulation.scene import Actor, Scanner, Scene, Sentences, ring

SEATS = {"Cori": (2.0, 2.5), "John": (2.9, 3.5), "Linda": (4.0, 2.6), "Norman": (3.1, 1.5)}
ENTRANCES = {"Norman": ((9.0, 4.6, 0.3), (11.0, 3.9, 1.0), (12.5, 3.1, 1.5))}
# Who talks, for how many sentences, and how many seconds after the turn before
SCRIPT = (
    ("Cori", 2, 0.6),
    ("John", 2, 0.5),
    ("Linda", 2, -0.4),
    ("Norman", 2, 0.7),
    ("Cori", 1, 0.4),
    ("John", 1, 0.6),
)


def demo_scene(sentences: Sentences) -> Scene:
    """Three people sit at a table, beside a pillar of their size. A fourth comes late."""
    turns: dict[str, list[tuple[float, float]]] = {name: [] for name in SEATS}
    now, unsaid = 0.0, {name: iter(sentences(name)) for name in SEATS}
    for name, count, pause in SCRIPT:
        start = round(now + pause, 2)
        now = round(start + sum(len(next(unsaid[name])) for _ in range(count)) / RATE, 2)
        turns[name].append((start, now))
    seconds = round(now + 1)
    actors = tuple(
        Actor(name, (*ENTRANCES.get(name, [(0.0, *seat)]), (seconds, *seat)), tuple(turns[name]), 1.12 + 0.05 * index)
        for index, (name, seat) in enumerate(SEATS.items())
    )
    arrays = (ring((3.0, 2.5, 0.8), 0.12, 8), ring((1.5, 3.8, 1.0), 0.08, 4), ring((4.6, 3.8, 1.0), 0.08, 4))
    scanners = (Scanner((0.3, 0.3), 45), Scanner((5.7, 0.3), 135), Scanner((3.6, 4.8), 270))
    return Scene(seconds, actors, arrays, scanners, furniture=((0.9, 2.8, 0.0, 0.2, 0.2),))
