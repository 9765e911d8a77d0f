"""`gpuspk train`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from gpuspk.cli.options import existing
from gpuspk.cli.progress import progress
from gpuspk.io.arguments import without_specifier
from gpuspk.settings import Settings

log = logging.getLogger(__name__)


def command(
    inputs: Annotated[
        list[Path],
        typer.Argument(
            metavar="INPUT",
            help="Audio or a wav.scp; or features, as .npy, HTK, or Kaldi's ark and scp; or folders of them.",
            callback=lambda paths: existing([*map(without_specifier, paths or ())]),
        ),
    ],
    output: Annotated[
        Path,
        typer.Option(
            "-o", "--output", metavar="MODEL", help="The file to write; a .dubm is Kaldi's text.", dir_okay=False
        ),
    ],
    settings: Settings,
) -> None:
    """Train a Gaussian mixture on a corpus of any size.

    A run that was stopped goes on where it was. A model of audio can be used as voice.background=MODEL.
    """
    from gpuspk.batch.executor import executor
    from gpuspk.pipelines.train import train_model

    with executor(settings) as mapper, progress("Training") as advance:
        train_model(inputs, output, settings, mapper, advance)
    log.info("The model is %s", output)
