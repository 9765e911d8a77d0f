"""The demo's inputs: a bank of the bundled voices and a simulated meeting of them, as ordinary files."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

from gpuspk.errors import UserError
from gpuspk.io.bank import Bank
from gpuspk.io.meeting.simulated import VOICES, sentences, write_meeting
from gpuspk.io.paths import write_text
from gpuspk.pipelines.enroll.people import enroll
from gpuspk.settings import Settings
from gpuspk.simulation.demo import SEATS, demo_scene

log = logging.getLogger(__name__)

NAME = "demo"
FOLDERS = ("bank", "meeting", "results")
MARK = "gpuspk-demo.txt"
ABOUT = """Made by `gpuspk demo`. The voices are synthetic; the room and the laser scans are simulated.

bank/     the enrolled voices
meeting/  demo.yaml, its audio and scans, and the truth in reference/
results/  what `gpuspk identify` makes of them

A rerun keeps bank/ and meeting/ as they are, and writes the demo's results again.
"""


def prepare_demo(folder: Path, settings: Settings) -> tuple[Bank, Path]:
    """The bank and the meeting file in `folder`. What is missing is made; what is there is never replaced."""
    if not (folder / MARK).exists():
        for taken in (folder / name for name in FOLDERS if (folder / name).exists()):
            raise UserError(f"{taken} exists, and is not the demo's. Choose another folder with -o.")
        write_text(folder / MARK, ABOUT)
    if not (folder / "meeting").exists():
        log.info("Simulating a meeting of four, with three arrays and three laser scanners")
        with TemporaryDirectory(prefix=".partial-", dir=folder) as temporary:
            write_meeting(demo_scene(sentences), Path(temporary, "meeting"), NAME).parent.rename(folder / "meeting")
    bank = Bank(folder / "bank", create=True)
    for name in SEATS:
        if not bank.find(name):
            log.info("Enrolling %s", name)
            enroll(bank, [VOICES / name / "enroll.opus"], name, settings=settings)
    return bank, folder / "meeting" / f"{NAME}.yaml"
