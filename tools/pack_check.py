"""Pack all that `check_gpu.py` needs on a bare GPU image into one file of under 60 MB.

    python -m tools.pack_check check.tar.gz

It holds the pretrained models, so `gpuspk models` must have fetched them.
"""

import argparse
import tarfile
from importlib.metadata import distribution
from pathlib import Path
from tempfile import TemporaryDirectory

from safetensors.torch import save_file

from gpuspk.models.pretrained import STAGES, model_file
from gpuspk.models.segmentation.silero import WEIGHTS
from tools.gpu_runs import CHECKOUT, DECODED, voices


def pack(path: Path) -> None:
    silero = distribution("silero-vad")
    about = [file for file in silero.files or () if file.parts[0].endswith(".dist-info")]  # with its licence
    with tarfile.open(path, "w:gz", compresslevel=1, dereference=True) as archive, TemporaryDirectory() as scratch:
        for folder in ("gpuspk", "tools"):
            archive.add(CHECKOUT / folder, folder, filter=lambda own: None if "__pycache__" in own.name else own)
        for model in STAGES.values():
            archive.add(model_file(model), f"models/{model.file}")
        for file in (WEIGHTS, *about):
            archive.add(str(silero.locate_file(file)), str(file))
        save_file({name: talk.half() for name, talk in voices().items()}, decoded := Path(scratch, DECODED.name))
        archive.add(decoded, DECODED.name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output", type=Path)
    pack(parser.parse_args().output)
