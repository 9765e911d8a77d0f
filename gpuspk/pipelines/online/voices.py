"""Who is talking in a meeting in progress: one of the voices heard so far, someone else enrolled, or a newcomer.

The voices are clustered and named as in a whole recording. In between, the UBM follows who of them talks.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from gpuspk.constants import RATE, UNKNOWN
from gpuspk.device import resolve_device
from gpuspk.io.bank import Bank
from gpuspk.io.bank.manifest import Speaker
from gpuspk.io.stamps import code_stamp
from gpuspk.models.diarization.clustering import Clustering
from gpuspk.models.diarization.online import OnlineClustering
from gpuspk.models.speaker.bands import BothBands
from gpuspk.models.speaker.scoring import reliability
from gpuspk.ops.decode import posteriors
from gpuspk.pipelines.enroll.voices import enrolled_voices, speech_of
from gpuspk.pipelines.naming import contested, name_chances, voice_names
from gpuspk.pipelines.stages import load_embedder
from gpuspk.settings import Settings

CONTEXT = 8  # chunks that bear on a decision
CANDIDATES = 6  # models that are decoded
SHARPNESS, EXPECTED = 7.0, 0.007  # a chunk of n frames scores SHARPNESS √n (cosine - EXPECTED √n · reliability)
SWITCH, SWITCH_AFTER_PAUSE = 0.02, 0.3  # chance per chunk that the talker is drawn anew
ABSENT, NEWCOMER = 0.3, 0.1  # prior weight of all enrolled people not yet heard, and of a stranger; a heard voice has 1
ESTABLISHED = 2.0  # seconds from which a heard voice has a model of its own
REFRESH, REFRESH_IN_DOUBT = 50, 5  # chunks after which the voices are clustered anew, and chunks of an unfamiliar voice
FIRST_IMPRESSION = 0.8  # the chance that a name is right while it rests on the last few chunks alone

Talker = str | int  # a name, or the id of a voice, which gets its number when it is first shown


@dataclass
class Guess:
    """Who talks in a chunk. It is revised while the next chunks are heard."""

    talker: Talker = UNKNOWN
    chance: float = 0.0


class OnlineVoices:
    def __init__(self, settings: Settings) -> None:
        self._settings, self.device = settings, resolve_device(settings.device)
        self.embedder = load_embedder(settings)
        self.ubm = BothBands(self.device, settings.voice.background)
        clustering = Clustering(self.embedder.scoring.calibration, settings.voice.split)
        self._heard = OnlineClustering(self.embedder, clustering, self.ubm)
        self._numbers: dict[int, int] = {}  # the N of each `unknown-N` given out so far
        self._recent: deque[tuple[Guess, Tensor, Tensor, float]] = deque(maxlen=CONTEXT)

    def use(self, bank: Bank, speakers: Sequence[Speaker]) -> None:
        """Listen for these people from now on."""
        self._names = [speaker.name for speaker in speakers]
        self._known = enrolled_voices(bank, speakers, self.embedder, self._settings)
        key = f"statistics {self.ubm.wide.key} {code_stamp()}"
        sums = [bank.derived(key, [speaker], partial(self._statistics, bank, speaker))["sums"] for speaker in speakers]
        self._known_sums = torch.stack(sums).to(self.device) if sums else self.ubm.silence(0)
        self._known_models = self.ubm.supervectors(self._known_sums)
        self._refresh()

    def push(self, samples: Tensor, weights: Tensor, resumed: bool) -> Guess:
        """Take a chunk of speech, and whether a pause came before it."""
        sums = self.ubm.sums(samples[None], weights[None])[0]
        self._heard.add(samples, sums, resumed)
        self._since += 1
        if self._since >= REFRESH or self._doubts >= REFRESH_IN_DOUBT:
            self._refresh()
        direction = self.ubm.directions(sums)
        self._recent.append((Guess(), direction, weights.sum().sqrt(), SWITCH_AFTER_PAUSE if resumed else SWITCH))
        guesses, directions, sizes, switch = zip(*self._recent, strict=True)
        roots = torch.stack(sizes)[:, None]
        scores = SHARPNESS * roots * (torch.stack(directions) @ self._models.T - roots * self._expected)
        lead = (scores.flip(0).cumsum(0).amax(0) + self._prior.log()).topk(min(CANDIDATES, len(self._prior))).indices
        chances = posteriors(scores[:, lead], scores.new_tensor(switch), self._prior[lead])
        chance, talker = (chances @ self._sureness[lead]).max(1)
        self._doubts += int(lead[chances[-1].argmax()]) >= self._established
        for guess, index, value in zip(guesses, talker.tolist(), chance.tolist(), strict=True):
            guess.talker, guess.chance = self._talkers[index], min(value, 1.0)
        return guesses[-1]

    def label(self, talker: Talker, final: bool) -> str:
        """Only a final decision gives out a number, so that looking at provisional ones changes nothing."""
        if isinstance(talker, str):
            return talker
        if final:
            self._numbers.setdefault(talker, len(self._numbers) + 1)
        return f"{UNKNOWN}-{self._numbers[talker]}" if talker in self._numbers else UNKNOWN

    def voiceprints(self) -> dict[str, list[float]]:
        """Of the voices that have been given a number."""
        embeddings = zip(self._heard.ids, self._heard.voices.voiceprints.tolist(), strict=True)
        return {self.label(voice, False): row for voice, row in embeddings if voice in self._numbers}

    def _statistics(self, bank: Bank, speaker: Speaker) -> dict[str, Tensor]:
        speech = (part for clip in speaker.clips for part in speech_of(bank.audio(clip), self.device).split(60 * RATE))
        return {"sums": sum((self.ubm.sums(part[None]) for part in speech), self.ubm.silence(1))[0]}

    def _refresh(self) -> None:
        """Name the voices heard, and line up the models: those voices, the enrolled people, a newcomer."""
        self._since = self._doubts = 0
        self._heard.refresh()
        kept, people = (self._heard.voices.seconds >= ESTABLISHED).nonzero()[:, 0], len(self._names)
        identity = contested(self.embedder.scoring.identity(self._heard.voices.at(kept), self._known))
        speakers = voice_names(identity, self._settings.naming.unknown_threshold)
        pairs = zip(kept.tolist(), speakers.tolist(), strict=True)
        talkers: list[Talker] = [self._names[name] if name >= 0 else self._heard.ids[voice] for voice, name in pairs]
        talkers += [*self._names, UNKNOWN]
        self._talkers, self._established = [*dict.fromkeys(talkers)], len(kept)
        index = {talker: number for number, talker in enumerate(self._talkers)}
        sure = pad(name_chances(identity, speakers), (0, people + 1), value=FIRST_IMPRESSION)
        self._sureness = one_hot(kept.new_tensor([index[talker] for talker in talkers])) * sure[:, None]
        heard = self.ubm.supervectors(self._heard.sums[kept])
        self._models = pad(torch.cat([heard, self._known_models]), (0, 0, 0, 1))
        usual = reliability(self._known.seconds, self.embedder.scoring.calibration.settled)
        usual = pad(usual, (len(kept), 0), value=1.0)  # the shared room lifts every heard voice
        self._expected = EXPECTED * pad(usual, (0, 1))
        prior = heard.new_tensor([1.0] * len(kept) + [ABSENT / max(people, 4)] * people + [NEWCOMER])
        self._prior = prior / prior.sum()
