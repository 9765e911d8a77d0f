"""Try many decision settings on labelled recordings, from evidence that is gathered once."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import torch
import yaml
from torch import Tensor

from gpuspk.constants import UNKNOWN
from gpuspk.errors import UserError
from gpuspk.io.arguments import Pair, Paths, as_sound, path_list
from gpuspk.io.bank import Bank
from gpuspk.io.bank.given import GivenBank, open_bank
from gpuspk.io.inputs import find_inputs
from gpuspk.io.labels.references import Reference, load_references, match_references
from gpuspk.io.meeting.load import Meeting
from gpuspk.io.names import suggestion
from gpuspk.io.paths import write_text
from gpuspk.io.sources import Recording, Source, resolve_source
from gpuspk.io.tables import write_table
from gpuspk.models.pretrained import any_pretrained, model_names, settled, wanted_models
from gpuspk.pipelines.evidence import Evidence
from gpuspk.pipelines.methods import ARRAY_PAPER, MONO, choose_method
from gpuspk.pipelines.papers.rank_fusion import check_weights
from gpuspk.pipelines.score.errors import scored_spans
from gpuspk.pipelines.score.frames import scored_name
from gpuspk.pipelines.sweep.cache import cached_evidence, clustered_evidence
from gpuspk.pipelines.sweep.decisions import count_trials
from gpuspk.pipelines.sweep.folds import cross_validate, speaker_folds, winner
from gpuspk.pipelines.sweep.tally import COUNTS, Tally, figures
from gpuspk.pipelines.sweep.trials import SPLIT, WEIGHTS, Trials, make_trials, sweep_ranges, with_values
from gpuspk.settings import DECISION_SIDE, DEFAULTS, EVIDENCE_SIDE, Settings

log = logging.getLogger(__name__)

Inputs = Paths | Mapping[str, str | PathLike | Pair]
Labelled = tuple[Source, Reference]


@dataclass(frozen=True)
class Sweep:
    """Every trial's figures in percent, pooled over the recordings. Trial 0 is the settings as they stood."""

    trials: Trials
    figures: dict[str, Tensor]  # each (trials,)
    metric: str  # the figure by which `best` was chosen
    best: int
    settings: Settings  # with the best trial's values
    folds: tuple[tuple[str, ...], ...]  # recordings that share no speaker with those of another fold
    cross_validated: float | None  # `metric` with each fold decided by the others' best; None with one fold
    split_in_time: float | None  # with one fold: the same between the two halves of the recordings
    models: dict[str, str]  # that made the evidence; `settings.models` stays as it was given

    def summary(self) -> dict[str, Any]:
        """What `summary.json` holds."""
        return {
            "models": self.models,
            "metric": self.metric,
            "before": self.figures[self.metric][0].item(),
            "tuned": self.figures[self.metric][self.best].item(),
            "cross_validated": self.cross_validated,
            "split_in_time": self.split_in_time,
            "folds": self.folds,
            "trials": len(self.trials),
            "best_trial": self.best,
            "best": self.trials.chosen(self.best),
            "figures": {name: values[self.best].item() for name, values in self.figures.items()},
        }


def sweep(
    bank: GivenBank,
    inputs: Inputs,
    reference: str | PathLike,
    out_dir: str | PathLike,
    settings: Settings = DEFAULTS,
    attendees: Sequence[str] | None = None,
    uem: str | PathLike | None = None,
    collar: float = 0.0,
    skip_overlap: bool = False,
    mapper: Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]] = map,
) -> Sweep:
    """Run `settings.sweep`, and write `trials.csv`, `best.yaml` and `summary.json` into `out_dir`.

    Args:
        inputs: recordings, meeting files and folders of them; or a dict of paths or `(samples, rate)` by file id.
        reference, uem, collar, skip_overlap: as for `score`.
        mapper: like `map`, which is called with one item for each recording.
    """
    bank, labelled = open_bank(bank), find_labels(inputs, Path(reference), Path(uem) if uem else None, settings)
    sources, references = zip(*labelled.values(), strict=True)
    scored_spans(references[0], collar, skip_overlap)  # refuses a bad collar before the work
    trials, metric = _plan(sources, settings), _metric(labelled.values(), settings)
    folds = speaker_folds(references, settings.sweep.folds)
    cache = Path(settings.sweep.cache or Path(out_dir, "evidence"))
    chosen = settled(settings)  # once, for every worker
    if wanted_models(settings) and not wanted_models(chosen):
        _check_fallback(Path(out_dir))

    def count(some: Trials) -> Tensor:
        """(folds, trials, counts). One fold is split into the halves of its recordings."""
        work = partial(count_recording, bank, cache, some, chosen, attendees, collar, skip_overlap)
        counts = torch.zeros(max(max(folds) + 1, 2), len(some), len(COUNTS), dtype=torch.float64)
        for fold, halves in zip(folds, mapper(work, [*labelled.values()]), strict=True):
            counts[fold if max(folds) else slice(2)] += halves.sum(0) if max(folds) else halves
        return counts

    if strangers := sorted({name for own in labelled.values() for name in _strangers(bank, attendees, *own)}):
        log.warning("Not enrolled or not attendees, so `unknown` is right for them: %s", ", ".join(strangers))
        metric = f"open_set_{metric}"
    counts = count(trials)
    held_out, total = cross_validate(counts, metric, trials), counts.sum(0)
    if not total[0, 0]:
        raise UserError(f"{reference} has no speech left to score. Check its turns, the UEM and the collar.")
    undone = trials.undone(winner(total, metric, trials))
    if settings.method == "default" and not settings.sweep.grid and 2 < len(undone) < len(trials) / 2:
        # The labels may say nothing about a setting, which must then not keep the value that it drew by chance.
        total[-len(undone) :] = count(undone).sum(0)
        for key, values in undone.values.items():
            trials.values[key][-len(undone) :] = values
    found = {name: values for name, values in figures(total).items() if values[0].isfinite()}
    found = {name: values for name, values in found.items() if strangers or not name.startswith("open_set")}
    best = winner(total, metric, trials)
    result = Sweep(
        trials,
        found,
        metric,
        best,
        with_values(settings, trials.chosen(best)),
        tuple(tuple(n for n, own in zip(labelled, folds, strict=True) if own == fold) for fold in sorted(set(folds))),
        held_out if max(folds) else None,
        None if max(folds) else held_out,
        model_names(chosen),
    )
    _write(result, Path(out_dir))
    return result


def count_recording(
    bank: Bank,
    cache: Path,
    trials: Trials,
    settings: Settings,
    attendees: Sequence[str] | None,
    collar: float,
    skip_overlap: bool,
    labelled: Labelled,
) -> Tensor:
    """Each trial's counts in the two halves of one recording: (2, trials, counts)."""
    source, reference = labelled

    def count(evidence: Evidence, some: Trials) -> Tensor:
        return count_trials(evidence, Tally(evidence, reference, collar, skip_overlap), some, settings)

    if SPLIT not in trials.values or not isinstance(source, Recording) or settings.online:
        return count(cached_evidence(cache, bank, source, settings, attendees), trials)
    splits, groups = trials.values[SPLIT].unique(return_inverse=True)
    variants = [with_values(settings, {SPLIT: split}) for split in splits.tolist()]
    counts = torch.zeros(2, len(trials), len(COUNTS), dtype=torch.float64)
    for group, evidence in enumerate(clustered_evidence(cache, bank, source, variants, attendees)):
        counts[:, groups == group] = count(evidence, trials[groups == group])
    return counts


def find_labels(
    inputs: Inputs, reference: Path, uem: Path | None = None, settings: Settings = DEFAULTS
) -> dict[str, Labelled]:
    """The inputs that have a reference, by their keys. The others are left out, with a warning."""
    if isinstance(inputs, Mapping):
        named = {name: resolve_source(as_sound(path), settings.channels) for name, path in inputs.items()}
    else:
        named = {item.key: item.readable() for item in find_inputs(path_list(inputs), settings.channels)}
    references = load_references(reference, uem)
    labelled = {name: (named[name], found) for name, found in match_references(references, named).items()}
    if not labelled:
        name = next(iter(named), "")
        raise UserError(f"{reference} has no labels with the file id {name!r}. {suggestion(name, references)}")
    if len(labelled) < len(named):
        log.warning("Left out, having no labels in %s: %s.", reference, ", ".join(sorted({*named} - {*labelled})))
    return labelled


def _plan(sources: Sequence[Source], settings: Settings) -> Trials:
    """Trials of the settings that the methods of `sources` decide with."""
    arrays = {source: len(source.audio) for source in sources if isinstance(source, Meeting)}
    for meeting, count in arrays.items():
        if choose_method(meeting, settings) is ARRAY_PAPER:
            check_weights(settings.vote.weights, count, meeting.path)
    variable = [*sweep_ranges(settings)]
    if len(counts := {*arrays.values()}) == 1 and counts != {1}:  # one list of weights must fit every meeting
        variable.append(WEIGHTS)
    methods = [choose_method(source, settings) for source in sources]
    keys = dict.fromkeys(key for method in methods for key in variable if key.startswith(method.deciding))
    return make_trials(settings, [*keys] + [SPLIT] * (MONO in methods), max(arrays.values(), default=0))


def _metric(labelled: Iterable[Labelled], settings: Settings) -> str:
    unplaced = [source.path for source, labels in labelled if not isinstance(source, Meeting) or labels.tracks is None]
    if settings.sweep.metric == "detection" and unplaced:
        raise UserError(
            f"sweep.metric=detection needs meeting files whose references have NAME.tracks.csv and NAME.activity.csv, "
            f"and {unplaced[0]} is not one. Use sweep.metric=identification_error."
        )
    return "identification_error" if unplaced or settings.sweep.metric == "identification_error" else "detection"


def _strangers(bank: Bank, attendees: Sequence[str] | None, source: Source, reference: Reference) -> set[str]:
    """The labelled people who cannot be named: those not enrolled, and those not among the attendees."""
    attendees = source.attendees if attendees is None else attendees
    known = {UNKNOWN, *(scored_name(speaker.name) for speaker in bank.select(attendees))}
    return {turn.speaker for turn in reference.turns if scored_name(turn.speaker) not in known}


def _check_fallback(out_dir: Path) -> None:
    """Refuse to replace a sweep of the pretrained models with one of the built-in models that stand in for them."""
    earlier = False
    with suppress(OSError, ValueError, AttributeError):
        earlier = any_pretrained(json.loads((out_dir / "summary.json").read_bytes()).get("models", {}))
    if earlier:
        raise UserError(
            f"{out_dir} holds a sweep of the pretrained models, which cannot be had now. Get them with "
            "`gpuspk models`, choose another -o folder, or give models=builtin to replace it."
        )


def _write(result: Sweep, out_dir: Path) -> None:
    columns = result.trials.values | {name: values.round(decimals=4) + 0 for name, values in result.figures.items()}
    header = ["trial"]
    for name, values in columns.items():
        header += [name] if values.ndim == 1 else [f"{name}.{index}" for index in range(values.shape[1])]

    def rows() -> Iterator[list[Any]]:
        for some in torch.arange(len(result.trials)).split(2**14):
            table = torch.column_stack([values[some] for values in columns.values()]).tolist()
            yield from (
                [trial, *(x if x == x else "" for x in row)] for trial, row in zip(some.tolist(), table, strict=True)
            )

    write_table(out_dir / "trials.csv", header, rows())
    tree = json.loads(json.dumps(asdict(result.settings), default=str))
    models = ", ".join(f"the {stage} {name}" for stage, name in result.models.items())
    write_text(
        out_dir / "best.yaml",
        (models and f"# Tuned with {models}\n")
        + yaml.safe_dump({key: tree[key] for key in EVIDENCE_SIDE + DECISION_SIDE}, sort_keys=False),
    )
    write_text(out_dir / "summary.json", json.dumps(result.summary(), indent=2, ensure_ascii=False) + "\n")
