"""The table of docs/verification.md: `python tools/verification.py ../shared/data UBM`.

Each reader is enrolled from `speech/enrol`, and tried against pieces of every reader's `speech/talk`. In rooms, the
enrolments go through one measured room and the pieces through another, each from a place of its own.
"""

import sys
from pathlib import Path

import gpuspk
from gpuspk.constants import RATE
from gpuspk.io.audio import open_audio, read_audio
from gpuspk.simulation.shoebox import reverberate

PIECES, SECONDS = 20, 3


def responses(data, room):
    files = sorted(data.glob(f"rooms/{room}-*.flac"))
    return [response for file in files for response in next(open_audio(file).blocks(60))]


def heard(samples, places, number):
    if places:
        wet = reverberate(samples[None], places[number % len(places)][None, None])[0]
        samples = wet * samples.std() / wet.std()
    return samples, RATE


def trials_and_audio(data, rooms, first=0):
    """`first` is the second of the talk at which the pieces begin."""
    offices, lectures = (responses(data, room) if rooms else [] for room in ("office", "lecture"))
    readers, audio = sorted(path.stem for path in data.glob("speech/enrol/*.opus")), {}
    for number, reader in enumerate(readers):
        audio[reader] = heard(read_audio(data / f"speech/enrol/{reader}.opus"), offices, number)
        talk = read_audio(data / f"speech/talk/{reader}.opus")[first * RATE :]
        for index, piece in enumerate(talk.unfold(0, SECONDS * RATE, SECONDS * RATE)[:PIECES]):
            audio[f"{reader}/{index}"] = heard(piece, lectures, number + index)
    tests = [name for name in audio if "/" in name]
    return [(int(test.startswith(f"{reader}/")), reader, test) for reader in readers for test in tests], audio


def main(data, ubm):
    conditions = [trials_and_audio(data, rooms) for rooms in (False, True)]
    print(f"{len(conditions[0][0]):,} trials. EER, minDCF, Cllr and min Cllr: clean, then in rooms.")
    for models, model in (("pretrained", None), ("builtin", None), ("builtin", ubm)):
        settings = gpuspk.load_settings(f"models={models}")
        found = [gpuspk.verify(trials, None, settings, audio, model).figures for trials, audio in conditions]
        cells = [f"{figures[key]:.2f}" for figures in found for key in ("eer", "min_dcf", "cllr", "min_cllr")]
        print(f"| {found[0]['scorer']} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
