"""One mixture on disk: safetensors, with a format version and the settings of its features."""

import json
from dataclasses import asdict
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from gpuspk.errors import UserError
from gpuspk.ops.mixture.types import Mixtures
from gpuspk.settings.mfcc import MfccSettings

FORMAT, VERSION = "gpuspk mixture", "1"
_NAMES = ("weights", "means", "variances")


def save_mixture(path: Path | str, mixture: Mixtures, features: MfccSettings | None = None, **notes: str) -> None:
    """Write one model. `features` is None for frames that gpuspk did not make; `notes` join the metadata."""
    tensors = {name: part.cpu().contiguous() for name, part in zip(_NAMES, mixture.parameters, strict=True)}
    metadata = {"format": FORMAT, "version": VERSION, "features": json.dumps(features and asdict(features))}
    Path(path).write_bytes(save(tensors, metadata | notes))


def load_mixture(path: Path | str) -> tuple[Mixtures, MfccSettings | None, dict[str, str]]:
    """The model on the CPU, the settings of its features, and all metadata."""
    if not Path(path).is_file():
        raise UserError(f"{path}: there is no such model file. `gpuspk train` makes one.")
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != FORMAT:
                raise ValueError("it holds other tensors")
            if metadata["version"] != VERSION:
                raise UserError(f"{path} has model format {metadata['version']}, not {VERSION}. Upgrade gpuspk.")
            mixture = Mixtures(*(file.get_tensor(name).clone() for name in _NAMES))
        features = json.loads(metadata["features"])
        features = features and MfccSettings(**features)
        if fault := mixture.fault():
            raise ValueError(fault)
    except UserError:
        raise
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is not a whole gpuspk model ({error}). Copy or train it again.") from error
    return mixture, features, metadata
