"""`gpuspk models`. It never imports torch."""

from gpuspk.cli.table import print_table
from gpuspk.errors import UserError


def command() -> None:
    """Show the pretrained models' files, and download those that are not there.

    They go into the folder that the environment variable GPUSPK_MODELS names, or else into your cache. A copy of that
    folder serves a machine without a network.
    """
    from gpuspk.models.pretrained import STAGES, fetch_model, folder, state

    rows, failures = [], []
    for stage, model in STAGES.items():
        found: str = state(model)
        if found != "ready":
            try:
                fetch_model(model)
                found = "downloaded"
            except UserError as error:
                failures.append(str(error))
        rows.append([stage, model.name, model.file, f"{model.size / 1e6:.1f}", found])
    print(f"In {folder()}:")
    print_table(["stage", "model", "file", "MB", "state"], rows, "<<<><")
    if failures:
        raise UserError("\n  ".join(dict.fromkeys(failures)))
