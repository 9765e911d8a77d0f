"""Every setting and its default, as frozen dataclasses that need neither torch nor Hydra."""

from dataclasses import dataclass, field

from gpuspk.errors import UserError
from gpuspk.settings.batch import ExecutorSettings
from gpuspk.settings.channels import SEPARATE, ChannelSettings
from gpuspk.settings.gmm import GmmSettings
from gpuspk.settings.live import LiveSettings
from gpuspk.settings.mfcc import MfccSettings as MfccSettings
from gpuspk.settings.paper import PaperDecision, PaperSettings
from gpuspk.settings.spatial import ActivityDecision, SpatialSettings
from gpuspk.settings.sweep import SweepSettings
from gpuspk.settings.tracker import TrackerSettings
from gpuspk.settings.transcribe import TranscribeSettings
from gpuspk.settings.verify import VerifySettings
from gpuspk.settings.voice import NamingDecision, VoiceSettings

METHODS = ("default", "paper")
MODELS = ("auto", "pretrained", "builtin")


@dataclass(frozen=True)
class Sizes:
    """How much is held at once. Sizes move scores by rounding only."""

    block_seconds: float = 30.0  # of one microphone
    array_block_seconds: float = 4.0  # of all arrays together

    def __post_init__(self) -> None:
        if not all(0.1 <= seconds <= 3600 for seconds in (self.block_seconds, self.array_block_seconds)):
            raise UserError("sizes.block_seconds and sizes.array_block_seconds must lie between 0.1 and 3600.")


@dataclass(frozen=True)
class Settings:
    """All settings. A section belongs to one side: making evidence, deciding from it, or neither."""

    device: str = "auto"  # auto, cpu, cuda or cuda:N
    method: str = "default"  # default, the best that gpuspk can do, or paper
    models: str = "auto"  # pretrained, builtin, or auto: pretrained if their files can be had
    online: bool = False  # decide from past audio and at most a second ahead
    seed: int = 0  # of everything that is drawn at random
    sizes: Sizes = field(default_factory=Sizes)

    channels: ChannelSettings = field(default_factory=ChannelSettings)
    gmm: GmmSettings = field(default_factory=GmmSettings)
    paper: PaperSettings = field(default_factory=PaperSettings)
    voice: VoiceSettings = field(default_factory=VoiceSettings)
    spatial: SpatialSettings = field(default_factory=SpatialSettings)
    tracker: TrackerSettings = field(default_factory=TrackerSettings)

    vote: PaperDecision = field(default_factory=PaperDecision)
    naming: NamingDecision = field(default_factory=NamingDecision)
    activity: ActivityDecision = field(default_factory=ActivityDecision)

    sweep: SweepSettings = field(default_factory=SweepSettings)
    verify: VerifySettings = field(default_factory=VerifySettings)
    live: LiveSettings = field(default_factory=LiveSettings)
    transcribe: TranscribeSettings = field(default_factory=TranscribeSettings)
    executor: ExecutorSettings = field(default_factory=ExecutorSettings)

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise UserError(f"method={self.method} is not a method. Use {' or '.join(METHODS)}.")
        if self.models not in MODELS:
            raise UserError(
                f"models={self.models} is not a choice. Use {' or '.join(MODELS)}. A folder goes in GPUSPK_MODELS."
            )
        if (self.channels.mode == SEPARATE or self.channels.names) and (self.online or self.method == "paper"):
            raise UserError("online=true and method=paper hear the channels mixed. Leave that out to separate them.")
        if abs(self.seed) >= 2**62:
            raise UserError(f"seed={self.seed} is too large. Use at most 18 digits.")


DEFAULTS = Settings()
EVIDENCE_SIDE = ("method", "models", "online", "seed", "channels", "gmm", "paper", "voice", "spatial", "tracker")
DECISION_SIDE = ("vote", "naming", "activity")
