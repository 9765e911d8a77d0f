"""One mixture on disk: safetensors, with a format version and the settings of its features, or Kaldi's text."""

import json
from dataclasses import asdict
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from gpuspk.errors import UserError
from gpuspk.models.gmm import kaldi
from gpuspk.ops.mixture.types import Mixtures
from gpuspk.settings.mfcc import MfccSettings

FORMAT, VERSION = "gpuspk mixture", "1"
_NAMES = ("weights", "means", "variances")


def save_mixture(path: Path | str, mixture: Mixtures, features: MfccSettings | None = None, **notes: str) -> None:
    """Write one model. `features` is None for frames that gpuspk did not make; `notes` join the metadata.

    A name that ends in `.dubm` gives Kaldi's text format, which holds the parameters alone.
    """
    if Path(path).suffix.lower() == kaldi.SUFFIX:
        return kaldi.write_kaldi(Path(path), mixture)
    tensors = {name: part.cpu().contiguous() for name, part in zip(_NAMES, mixture.parameters, strict=True)}
    metadata = {"format": FORMAT, "version": VERSION, "features": json.dumps(features and asdict(features))}
    Path(path).write_bytes(save(tensors, metadata | notes))


def load_mixture(path: Path | str) -> tuple[Mixtures, MfccSettings | None, dict[str, str]]:
    """The model on the CPU, the settings of its features, and all metadata."""
    if not (file := Path(path)).is_file():
        raise UserError(f"{path}: there is no such model file. `gpuspk train` makes one.")
    try:
        mixture, features, metadata = (kaldi.read_kaldi(file), None, {}) if kaldi.is_kaldi(file) else _read(file)
        if fault := mixture.fault():
            raise ValueError(fault)
    except UserError:
        raise
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is not a whole gpuspk model ({error}). Copy or train it again.") from error
    return mixture, features, metadata


def _read(path: Path) -> tuple[Mixtures, MfccSettings | None, dict[str, str]]:
    with safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
        if metadata.get("format") != FORMAT:
            raise ValueError("it holds other tensors")
        if metadata["version"] != VERSION:
            raise UserError(f"{path} has model format {metadata['version']}, not {VERSION}. Upgrade gpuspk.")
        mixture = Mixtures(*(file.get_tensor(name).clone() for name in _NAMES))
    features = json.loads(metadata["features"])
    return mixture, features and MfccSettings(**features), metadata
