"""`gpuspk demo`."""

import shlex
from pathlib import Path

from gpuspk.cli.options import OutDir
from gpuspk.cli.table import print_table
from gpuspk.errors import UserError
from gpuspk.settings import Settings


def command(settings: Settings, out: OutDir = Path("gpuspk-demo")) -> None:
    """Enrol four synthetic voices, simulate a meeting of them and tell who spoke when. Needs no network."""
    from gpuspk.batch.archive import identify_archive
    from gpuspk.io.results import read_timeline
    from gpuspk.models.pretrained import BUILTIN, settled, wanted_models
    from gpuspk.pipelines.demo import NAME, prepare_demo
    from gpuspk.pipelines.score.errors import score
    from gpuspk.simulation.demo import SEATS

    asked, settings = settings, settled(settings, fetch=False)
    bank, meeting = prepare_demo(out, settings)
    results = out / "results"
    if failure := identify_archive(bank, [meeting], results, settings, list(SEATS), force=True).failures.get(meeting):
        raise UserError(failure)
    timeline, report = read_timeline(results / f"{NAME}.json", positions=False), results / f"{NAME}.html"
    figures = score(meeting.parent / "reference", results / f"{NAME}.rttm").figures()

    rows = [(f"{turn.start:.1f}", f"{turn.end:.1f}", turn.speaker) for turn in timeline.turns]
    print_table(("start, s", "end, s", "speaker"), rows, ">><")
    by_hand = ["gpuspk", "identify", out / "bank", meeting, "-o", results]
    if settings.models == BUILTIN:
        by_hand.append("models=builtin")
    offer = "It ran on the built-in models; `gpuspk models` downloads more accurate ones (34 MB).\n"
    print(
        f"\nIdentification error {figures['identification_error']:.1f}%, DER {figures['der']:.1f}% "
        "(no collar, overlap scored).\n"
        "The voices are synthetic and the room is simulated, so real meetings are harder.\n"
        f"{offer if wanted_models(asked) and settings.models == BUILTIN else ''}\n"
        f"The same by hand: {shlex.join(map(str, by_hand))}\n"
        f"Open the report: {report.resolve().as_uri()}"
    )
