"""One mixture in the text form of Kaldi's DiagGmm, as `gmm-global-copy --binary=false` reads and writes it."""

import math
import re
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gpuspk.errors import UserError
from gpuspk.ops.mixture.types import NEVER, Mixtures

SUFFIX = ".dubm"  # what Kaldi's recipes call a diagonal UBM
_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*(\0B)?<(DiagGMM|FullGMM|TransitionModel)(?:Begin)?>")


def is_kaldi(path: Path) -> bool:
    """Whether the file holds a model of Kaldi's, of whatever kind."""
    with path.open("rb") as file:
        return bool(_START.match(file.read(256)))


def write_kaldi(path: Path, mixture: Mixtures) -> None:
    weights, means, variances = (part.double().cpu() for part in mixture.parameters)
    constants = weights.log() - 0.5 * ((2 * math.pi * variances).log() + means * means / variances).sum(1)
    parts = {
        "GCONSTS": constants.clamp_min(NEVER),
        "WEIGHTS": weights,
        "MEANS_INVVARS": means / variances,
        "INV_VARS": 1 / variances,
    }
    body = "".join(f"<{name}>  [{_text(values)}]\n" for name, values in parts.items())
    path.write_bytes(f"<DiagGMM> \n{body}</DiagGMM> \n".encode())


def read_kaldi(path: Path) -> Mixtures:
    """The constants are made again from the rest, as Kaldi does. Raises ValueError for a damaged file."""
    content = path.read_bytes()
    start = _START.match(content)
    if not start or start[2] != b"DiagGMM":
        raise UserError(f"{path} is not one diagonal mixture. Kaldi's fgmm-global-to-gmm makes one of a full one.")
    if start[1]:
        raise UserError(f"{path} is in Kaldi's binary form. Convert it with gmm-global-copy --binary=false.")
    text = content.decode()
    if not re.search(r"</DiagGMM>|<DiagGMMEnd>", text):
        raise ValueError("its end is missing")
    parts = dict(re.findall(r"<(\w+)>\s*\[([^\]]*)\]", text))
    weights, scaled, precisions = (_numbers(parts[name]) for name in ("WEIGHTS", "MEANS_INVVARS", "INV_VARS"))
    if scaled.shape != precisions.shape:
        raise ValueError("its matrices differ in shape")
    return Mixtures(weights.flatten(), scaled / precisions, 1 / precisions)


def _text(values: Tensor) -> str:
    rows = [" ".join(map(repr, row)) for row in torch.atleast_2d(values).tolist()]
    return f" {rows[0]} " if values.ndim == 1 else "".join(f"\n  {row} " for row in rows)


def _numbers(text: str) -> Tensor:
    return torch.from_numpy(np.array([row.split() for row in text.splitlines() if row.strip()], float))
