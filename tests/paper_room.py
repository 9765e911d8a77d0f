"""A small simulated meeting of the bundled voices, with its labels: two arrays, and people who come and go."""

import torch
import yaml

from gpuspk.constants import RATE
from gpuspk.io.audio import read_audio, write_audio
from gpuspk.io.bank import Bank
from gpuspk.io.labels.rttm import write_rttm
from gpuspk.io.tables import write_table
from gpuspk.io.timeline import Turn
from gpuspk.simulation.shoebox import impulse_responses, reverberate
from tests.archives import VOICES

SECONDS = 16.3
SEATS = torch.tensor([[2.0, 1.2, 1.2], [3.9, 2.2, 1.2], [2.4, 3.1, 1.2]])
STAYS = [(0, 12.5), (0, SECONDS), (7, SECONDS)]
TALKS = [(0, 0.0, 3.1), (1, 4.4, 8.2), (0, 9.3, 12.0), (2, 11.6, SECONDS)]  # seat, start, end
ANGLES = torch.arange(8) * torch.pi / 4
RING = torch.stack([0.12 * ANGLES.cos(), 0.12 * ANGLES.sin(), 0 * ANGLES], 1)
ARRAYS = {"T": RING + torch.tensor([2.8, 2.2, 0.8]), "A": RING[::2] + torch.tensor([1.3, 2.2, 1.0])}


def heard(signals, seats, microphones):
    generator = torch.Generator().manual_seed(0)
    responses = impulse_responses(torch.tensor([6.0, 5.0, 3.0]), torch.tensor(0.2), seats, microphones, 2048, generator)
    sound = 0.2 * reverberate(signals, responses)
    return sound + 2e-3 * torch.randn(sound.shape, generator=generator)


def room_bank(path, names=("Cori", "John", "Linda")):
    bank = Bank(path, create=True)
    for name in names:
        dry = read_audio(VOICES / name / "enroll.opus")[None, : 20 * RATE]
        bank.add(name, [(heard(dry, SEATS[:1], ARRAYS["T"][:1])[0], "enroll.opus")])
    return bank


def room_meeting(folder, name="monday", people=("Cori", "John", "Linda")):
    """Write NAME.yaml with its audio, one of its microphones as NAME-table.wav, and the labels of both in `truth`."""
    dry = torch.zeros(3, round(SECONDS * RATE))
    for seat, talk in enumerate(read_audio(VOICES / person / "talk.opus") for person in people):
        for span in (slice(round(a * RATE), round(b * RATE)) for own, a, b in TALKS if own == seat):
            dry[seat, span] = talk[span]
    sound = heard(dry, SEATS, torch.cat([*ARRAYS.values()]))
    arrays = []
    for (array, microphones), own in zip(ARRAYS.items(), sound.split([8, 4]), strict=True):
        write_audio(folder / f"{name}-{array}.wav", own, "PCM_16")
        arrays.append({"name": array, "audio": f"{name}-{array}.wav", "microphones": microphones.tolist()})
    write_audio(folder / f"{name}-table.wav", sound[0], "PCM_16")
    (folder / f"{name}.yaml").write_text(yaml.safe_dump({"arrays": arrays, "tracks": f"truth/{name}.tracks.csv"}))

    for recording in (name, f"{name}-table"):
        write_rttm(folder / f"truth/{recording}.rttm", recording, [Turn(a, b, people[seat]) for seat, a, b in TALKS])
    activity = [(start, end, seat, people[seat]) for seat, start, end in TALKS]
    write_table(folder / f"truth/{name}.activity.csv", ("start", "end", "person", "speaker"), activity)
    rows = [
        (step / 10, seat, *SEATS[seat, :2].tolist())
        for seat, (start, end) in enumerate(STAYS)
        for step in range(round(10 * start), round(10 * end) + 1)
    ]
    write_table(folder / f"truth/{name}.tracks.csv", ("time", "person", "x", "y"), rows)
    return folder / f"{name}.yaml"
