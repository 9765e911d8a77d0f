"""Start a `@hydra.main` function on Python 3.14 and later."""

from argparse import Action, ArgumentParser
from collections.abc import Callable
from typing import Any
from unittest.mock import patch


def launch(main: Callable[[], object]) -> None:
    """Hydra 1.3 gives argparse a lazy object as one option's help, where argparse now insists on a string."""
    plain = ArgumentParser.add_argument

    def add_argument(parser: ArgumentParser, *names: str, **options: Any) -> Action:
        if options.get("help") is not None:
            options["help"] = str(options["help"])
        return plain(parser, *names, **options)

    with patch.object(ArgumentParser, "add_argument", add_argument):
        main()
