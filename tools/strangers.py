"""How often a stranger gets a name, and how often someone enrolled gets their own: a table of docs/accuracy.md.

    python tools/strangers.py pretrained|builtin MEETINGS...

Each folder comes from make_meetings.py. Its meetings are diarized whole, and cut into clips of 30 s. Everyone who talks
alone for 2 s is then tried against random banks with and without them, and gets the label that covers most of that
speech. The distractors are background readers who are not in the cohort.
"""

import argparse
import random
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

import torch
from labelled import Enrolment, Labelled, clips, enrolment, label, recordings
from train_backend import HELD_OUT

from gpuspk import Settings
from gpuspk.constants import RATE
from gpuspk.models.diarization.diarizer import Diarizer
from gpuspk.models.segmentation.segmenter import STEP
from gpuspk.models.speaker.scoring import Voices
from gpuspk.pipelines.naming import contested, voice_names
from gpuspk.pipelines.stages import load_diarizer
from gpuspk.settings import DEFAULTS

BACKGROUND = Path(__file__).resolve().parents[2] / "shared" / "data" / "speech" / "background"
LEAST = 2 * RATE // STEP  # frames
BANKS = {"1": 1, "4": 4, "20": 20, "20 and 100 distractors": 120}
DRAWS = 3  # banks of each size for each person


def trials(recording: Labelled, known: Enrolment, people: int, diarizer: Diarizer) -> Iterator[tuple[str, str, bool]]:
    """The bank, the question and its answer. The first `people` of `known` are drawn before any distractor."""
    found = recording.diarized(diarizer)
    for name, solo in zip(recording.names, recording.talking.T & (recording.talking.sum(1) == 1), strict=True):
        if solo.sum() < LEAST:
            continue
        voices, own = found.talkers[solo, 0].long(), [k for k, other in enumerate(known.names) if other == name]

        def named(bank: list[int], voices: torch.Tensor = voices) -> int:
            identity = contested(diarizer.embedder.scoring.identity(found.voices, known.voices.at(bank)))
            return int(voice_names(identity, DEFAULTS.naming.unknown_threshold)[voices].mode().values)

        for kind, size in [*BANKS.items()] * DRAWS:
            others = [
                k for k in (*random.sample(range(people), people), *range(people, len(known.names))) if k not in own
            ]
            yield kind, "strangers named", named(others[:size]) >= 0
            if own:
                yield kind, "enrolled found", named(own + others[: size - 1]) == 0


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", choices=("pretrained", "builtin"))
    parser.add_argument("folders", type=Path, nargs="+")
    options, answers = parser.parse_args(), defaultdict(list)
    settings = Settings(models=options.models, device="cpu")
    diarizer, distractors = load_diarizer(settings), enrolment(sorted(BACKGROUND.iterdir())[:HELD_OUT], settings)
    random.seed(0)
    for root in options.folders:
        people = enrolment([root / "enrol"], settings)
        known = Enrolment(people.names + distractors.names, Voices.joined([people.voices, distractors.voices]))
        for path in recordings(root):
            whole = label(path, root / "truth", diarizer)
            for recording in (whole, *clips(whole, root / "truth", diarizer)):
                for bank, question, answer in trials(recording, known, len(people.names), diarizer):
                    answers["Whole meetings" if recording is whole else "30 s clips", question, bank].append(answer)
    for key, values in sorted(answers.items()):
        print(
            f"{', '.join(key):60} {100 * mean(values):5.1f}  ({len(values)} trials of {len(values) // DRAWS} talkers)"
        )


if __name__ == "__main__":
    main()
