"""The files of the pretrained models: where they lie, and whether a run uses them or the built-in models."""

import hashlib
import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Literal

from gpuspk.errors import UserError
from gpuspk.models.download import download
from gpuspk.settings import Settings

log = logging.getLogger(__name__)

BUILTIN = "builtin"  # the name of either built-in model in results
FOLDER_VARIABLE = "GPUSPK_MODELS"


class ModelsMissing(UserError):
    """`models=pretrained` cannot be followed on this machine."""


@dataclass(frozen=True)
class Model:
    """One file of weights, pinned by its hash."""

    name: str  # in results
    file: str
    size: int
    sha256: str
    hub: str
    variables: tuple[str, ...]  # by which the hub's own client is pointed at a mirror; the first that is set wins
    route: str

    @property
    def url(self) -> str:
        hub = next(filter(None, (os.environ.get(name, "").strip() for name in self.variables)), self.hub)
        return f"{'' if '://' in hub else 'https://'}{hub.rstrip('/')}/{self.route}"


SEGMENTATION = Model(
    name="segmentation-3.0",
    file="segmentation-3.0.onnx",
    size=5_986_908,
    sha256="057ee564753071c0b09b5b611648b50ac188d50846bff5f01e9f7bbf1591ea25",
    hub="https://huggingface.co",
    variables=("HF_ENDPOINT",),
    route="onnx-community/pyannote-segmentation-3.0/resolve/733a93b6473d019a773298e08cefa686894b1854/onnx/model.onnx",
)
CAMPPLUS = Model(
    name="campplus",
    file="campplus_cn_en_common.pt",
    size=28_044_640,
    sha256="92f29b94e6948786a26778c9e302525d185bb08c8b9f5252ed98776902840199",
    hub="https://www.modelscope.cn",
    variables=("MODELSCOPE_ENDPOINT", "MODELSCOPE_DOMAIN"),
    route="api/v1/models/iic/speech_campplus_sv_zh_en_16k-common_advanced/repo"
    "?Revision=v1.0.0&FilePath=campplus_cn_en_common.pt",
)
STAGES = {"segmenter": SEGMENTATION, "embedder": CAMPPLUS}

_failed: dict[tuple[Path, str], str] = {}  # why a download failed, by file and URL: a process tries each once


def uses_pretrained(settings: Settings) -> bool:
    """Whether the pretrained models are wanted and their files can be had. It downloads them if it may.

    Raises:
        ModelsMissing: under `models=pretrained`, where `models=auto` warns once and returns False.
    """
    wanted = wanted_models(settings).values()
    try:
        for model in wanted:
            model_file(model, patient=settings.models == "pretrained")
    except UserError as error:
        if settings.models == "pretrained":
            raise ModelsMissing(str(error)) from error
        if not switched_off():
            _warn_once(f"Going on with the built-in models, which are less accurate. {error}")
        return False
    return bool(wanted)


def model_names(settings: Settings) -> dict[str, str]:
    """The segmenter and the embedder that `settings` come to on this machine. The papers' methods have neither."""
    if settings.method == "paper":
        return {}
    used = wanted_models(settings) if uses_pretrained(settings) else {}
    return {stage: used[stage].name if stage in used else BUILTIN for stage in STAGES} | _chosen(settings)


def any_pretrained(names: Mapping[str, str]) -> bool:
    """Whether a pretrained model is among `names`, as `model_names` gives them."""
    return any(names.get(stage) == model.name for stage, model in STAGES.items())


def wanted_models(settings: Settings) -> dict[str, Model]:
    """The pretrained models that `settings` ask for, by stage."""
    if settings.models == BUILTIN or settings.method == "paper":
        return {}
    return {stage: model for stage, model in STAGES.items() if stage not in _chosen(settings)}


def _chosen(settings: Settings) -> dict[str, str]:
    """The names of the stages that the `voice` settings take out of the hands of `models`."""
    voice = settings.voice
    names = {
        "segmenter": BUILTIN if settings.online else voice.segmenter,
        "embedder": BUILTIN if voice.background else voice.embedder,
    }
    return {stage: name for stage, name in names.items() if name}


def settled(settings: Settings, fetch: bool = True) -> Settings:
    """`settings` with `models=auto` decided, so that every file and every worker of a run uses the same models.

    Without `fetch`, only files that are there already count, and their absence is no cause for a warning.
    """
    if not fetch and (absent := [model for model in wanted_models(settings).values() if state(model) != "ready"]):
        if settings.models == "pretrained":
            raise ModelsMissing(_not_there(absent[0]))
        return replace(settings, models=BUILTIN)
    return replace(settings, models="pretrained" if uses_pretrained(settings) else BUILTIN)


def model_file(model: Model, patient: bool = True) -> Path:
    """The file, checked by its hash. One that the cache lacks is downloaded; GPUSPK_MODELS is only read."""
    path = folder() / model.file
    if state(model) == "ready":
        return path
    if named_folder():
        raise UserError(_not_there(model))
    if (path, model.url) not in _failed:
        try:
            return fetch_model(model, patient)
        except UserError as error:
            _failed[path, model.url] = str(error)
    raise UserError(_failed[path, model.url])


def fetch_model(model: Model, patient: bool = True) -> Path:
    """Download the file into `folder()`, unless the right one is there. The user's own wrong one is set aside."""
    if switched_off() or _names_a_file():
        raise UserError(_not_there(model))
    path = folder() / model.file
    try:
        download(
            model.url,
            path,
            model.size,
            model.sha256,
            is_there=lambda: state(model) == "ready",
            patient=patient,
            keep=bool(named_folder()),
        )
    except UserError as error:
        raise UserError(
            f"{model.file} cannot be downloaded: {error}. Try again with `gpuspk models`, or run that on a machine "
            f"with a network and name a copy of its folder in {FOLDER_VARIABLE}. models=builtin needs neither."
        ) from error
    return path


def named_folder() -> Path | None:
    """The folder that GPUSPK_MODELS names."""
    named = os.environ.get(FOLDER_VARIABLE, "").strip()
    return Path(os.path.expanduser(named)).absolute() if named else None  # noqa: PTH111, as Path's raises on ~nobody


def switched_off() -> bool:
    """Whether GPUSPK_MODELS is the null device, which says that this machine is to do without."""
    return named_folder() == Path(os.devnull).absolute()


def folder() -> Path:
    """Where the files are looked for."""
    if named := named_folder():
        return named
    try:
        from platformdirs import user_cache_path
    except ImportError as error:
        raise UserError(f"platformdirs is not installed. Name a folder of models in {FOLDER_VARIABLE}.") from error
    return user_cache_path("gpuspk", appauthor=False) / "models"


def state(model: Model) -> Literal["ready", "missing", "wrong", "unreadable"]:
    """What `folder()` has of `model`. A file is hashed once, until it changes."""
    path = folder() / model.file
    try:
        status = path.stat()
        version = status.st_ino, status.st_mtime_ns, status.st_ctime_ns
        right = status.st_size == model.size and _sha256(path, *version) == model.sha256
    except (FileNotFoundError, NotADirectoryError):
        return "missing"
    except OSError:
        return "unreadable"
    return "ready" if right else "wrong"


@cache
def _sha256(path: Path, *version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _names_a_file() -> bool:
    return os.path.isfile(named_folder() or "")  # noqa: PTH113, as Path's raises within a closed folder in 3.12


def _not_there(model: Model) -> str:
    path = folder() / model.file
    if switched_off():
        return f"{FOLDER_VARIABLE}={os.devnull} switches the pretrained models off. Unset it, or name their folder."
    if _names_a_file():
        return f"{FOLDER_VARIABLE} names the file {folder()}. Name the folder that holds both models."
    if (found := state(model)) == "unreadable":
        return f"{path} cannot be read. Check its permissions."
    cause = "is missing" if found == "missing" else "is damaged, or is another file: its SHA-256 differs"
    check = f", or check {FOLDER_VARIABLE}" if named_folder() else ""
    return f"{path} {cause}. Run `gpuspk models` to download it{check}. models=builtin needs no download."


@cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)
