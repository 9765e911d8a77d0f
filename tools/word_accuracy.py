"""The share of transcribed words outside overlap that carry the right name.

python tools/word_accuracy.py TRUTH_DIR OUT_DIR
"""

import json
import sys
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from gpuspk.io.labels.rttm import read_rttm
from gpuspk.io.transcripts.speakers import Voices, edges


def count_words(truth: Path, named: Path) -> tuple[int, int, int]:
    """Of the words during which no two people talk at once: those with the right name, those that have it once the
    labels are mapped to people in the best way, and all. A word in silence is wrong.
    """
    (turns,) = read_rttm(truth).values()
    words = [word for segment in json.loads(named.read_bytes())["segments"] for word in segment["words"]]
    starts, ends = edges((word["start"], word["end"]) for word in words)
    voices = Voices(turns)
    seconds = voices.seconds(starts - 0.01, ends + 0.01)
    overlapped = seconds.sum(0) > 0
    for at in np.flatnonzero(overlapped):
        times = np.linspace(starts[at], ends[at], 20)
        overlapped[at] = sum((turn.start <= times) & (times < turn.end) for turn in turns).max() > 1
    given = np.array([word.get("speaker", "") for word in words])[counted := seconds.any(0) & ~overlapped]
    talkers = seconds.argmax(0)[counted]
    table = np.array([np.bincount(talkers[given == label], minlength=len(seconds)) for label in {*given} - {""}])
    mapped = table[linear_sum_assignment(table, maximize=True)].sum()
    return int((voices.names[talkers] == given).sum()), int(mapped), int((~overlapped).sum())


if __name__ == "__main__":
    truth, out = map(Path, sys.argv[1:])
    for named in sorted(out.glob("*.named.json")):
        right, mapped, total = count_words(truth / named.name.replace(".named.json", ".rttm"), named)
        print(f"{named.name}: of {total} words, {right / total:.1%} right, {mapped / total:.1%} with labels mapped")
