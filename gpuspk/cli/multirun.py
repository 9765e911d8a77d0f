"""`-m`: one run of a command for each combination of the values that the overrides list."""

import hashlib
import logging
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice, product
from pathlib import Path
from tempfile import TemporaryDirectory

from gpuspk.batch.causes import explain
from gpuspk.cli.config import OVERRIDE, TEXT, setting_types, to_yaml
from gpuspk.cli.terminal import visible
from gpuspk.errors import UserError
from gpuspk.io.paths import write_text
from gpuspk.settings import Settings

log = logging.getLogger(__name__)

MOST_RUNS = 1000
LONGEST_NAME = 120  # bytes


def multirun(
    name: str,
    overrides: Sequence[str],
    load: Callable[..., Settings],
    folder: Path,
    run: Callable[[Settings, Path], None],
) -> None:
    """`run(settings, subfolder)` for each point of the grid. One that fails does not stop the rest.

    Args:
        name: of the command, after which each run's log is called.
        load: makes settings of overrides. All are made before the first run.
    """
    import yaml

    runs = {subfolder: (words, load(*words)) for subfolder, words in grid(overrides).items()}
    folder.mkdir(parents=True, exist_ok=True)
    failures = []
    with TemporaryDirectory(prefix=".evidence-", dir=folder) as shared:
        for number, (subfolder, (words, settings)) in enumerate(runs.items(), 1):
            own = folder / subfolder
            write_text(own / ".hydra" / "config.yaml", to_yaml(settings))
            write_text(own / ".hydra" / "overrides.yaml", yaml.safe_dump(words, allow_unicode=True))
            with _logging_to(own / f"{name}.log"):
                log.info("Run %d of %d, in %s", number, len(runs), own)
                try:
                    run(replace(settings, sweep=replace(settings.sweep, cache=settings.sweep.cache or shared)), own)
                except UserError as error:
                    log.error("%s", explain(error))
                    failures.append(subfolder)
    if failures:
        raise UserError(f"{len(failures)} of {len(runs)} runs failed, as their logs tell: {'; '.join(failures[:10])}")


def grid(overrides: Sequence[str]) -> dict[str, list[str]]:
    """The overrides of each run, by its subfolder, which is named after those that vary."""
    axes = [*map(_choices, overrides)]
    if math.prod(map(len, axes)) > MOST_RUNS:
        raise UserError(f"The grid has more than {MOST_RUNS:,} runs. List fewer values, or use `gpuspk sweep`.")
    return {
        _subfolder([word.lstrip("+") for word, axis in zip(words, axes, strict=True) if len(axis) > 1]): [*words]
        for words in product(*axes)
    }


def _choices(override: str) -> list[str]:
    """One override for each value. Text is only cut at commas, since it may be a name or a path."""
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException

    match = OVERRIDE.fullmatch(override)
    assert match
    _, key, value = match.groups()
    if setting_types().get(key) in TEXT:
        listed = re.sub(r"^choice\((.*)\)$", r"\1", value)
        values = [part.strip().replace("\\,", ",") for part in re.split(r"(?<!\\),", listed)]
    else:
        try:
            parsed = OverridesParser.create().parse_override(f"{key}={value}")
            if not parsed.is_sweep_override():
                return [override]
            values = [*map(str, islice(parsed.sweep_string_iterator(), MOST_RUNS + 1))]
        except HydraException, ValueError, ArithmeticError:
            values = []
    if not values:
        raise UserError(f"{override} lists no values. Write them as 0.2,0.9 or as range(0,1,0.25).")
    return [*dict.fromkeys(f"{key}={own}" for own in values)]


def _subfolder(words: Sequence[str]) -> str:
    """A name that any file system takes, and that differs whenever the words do."""
    plain = ",".join(words) or "run"
    name = re.sub(r"[^\w.,=+\[\]-]", "_", plain).encode()[:LONGEST_NAME].decode(errors="ignore").rstrip(".")
    return name if name == plain else f"{name}-{hashlib.sha256(ascii(plain).encode()).hexdigest()[:8]}"


class _Lines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return "\n".join(map(visible, super().format(record).split("\n")))


@contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    handler, logger = logging.FileHandler(path, encoding="utf-8", errors="replace"), logging.getLogger("gpuspk")
    handler.setFormatter(_Lines("[%(asctime)s][%(name)s][%(levelname)s] - %(message)s"))
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        handler.close()
