"""`gpuspk`: registers the commands, gives each the settings, and turns a user's mistake into a message.

A command is the function `command` of `cli/NAME.py`, with Typer's annotations. If it has a parameter `settings`, that
is filled from the overrides. `get_settings` takes a function that gives them, for a command that may do without torch.
It imports torch, and all that needs torch, in its body. The module's `GROUPS` chooses groups that are left unsaid.
"""

import inspect
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from gpuspk.batch.causes import explain
from gpuspk.cli.config import OVERRIDE, compose, load_settings, setting_types, to_yaml
from gpuspk.cli.options import Cfg, Config, ConfigDir, Multirun, OutDir, PrintConfig
from gpuspk.cli.progress import log_to_stderr, progress
from gpuspk.cli.terminal import plain_output
from gpuspk.errors import DeviceLost, UserError
from gpuspk.models import download
from gpuspk.settings import Settings

COMMANDS = (
    "demo",
    "enroll",
    "speakers",
    "identify",
    "search",
    "track",
    "score",
    "sweep",
    "verify",
    "papers",
    "train",
    "live",
    "review",
    "share",
    "models",
)
EPILOG = "Settings follow the arguments as KEY=VALUE, such as device=cuda:1 method=paper gmm.components=1024."
PRINTING = {"--print-config", "--cfg", "--cfg=job", "-c"}
OUTPUTS = ("out", "output")  # the parameters that -o fills; a command that has one and takes settings can run a grid


class _Command(TyperCommand):
    """Sets the overrides aside before the parser can take them for paths."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options = [p for p in self.get_params(ctx) if p.param_type_name == "option" and not p.is_flag]  # type: ignore[attr-defined]
        arity = {flag: option.nargs for option in options for flag in option.opts}
        places, at = {}, 0
        while at < len(args) and args[at] != "--":
            if not args[at].startswith("-"):
                places[at] = args[at]
            at += 1 + arity.get(args[at], 0)
        required = [parameter for parameter in self.params if parameter.required]
        needed = sum(parameter.param_type_name == "argument" for parameter in required) - len(args[at + 1 :])
        if PRINTING.intersection(args[:at]):
            needed = 0
            for parameter in required:
                parameter.required = False
        overrides = _overrides(places, needed)
        rest = [word for place, word in enumerate(args) if place not in overrides]
        return super().parse_args(ctx, [f"--override={args[place]}" for place in overrides] + rest)


def _overrides(words: dict[int, str], needed: int) -> list[int]:
    """The places of the overrides among the positional `words`, of which the command needs `needed` for itself."""
    sections = {key.partition(".")[0] for key in setting_types()}
    keys = {place: match[2] for place, word in words.items() if (match := OVERRIDE.fullmatch(word))}
    known = {place for place, key in keys.items() if key.partition(".")[0] in sections}
    present = {place for place in keys if Path(words[place][:250]).exists()}
    paths = {place for place in present if place not in known or Path(words[place]).is_file()}
    doubtful = [place for place in keys if place not in paths and (place in present or place not in known)]
    paths.update(doubtful[: max(0, needed - len(words) + len(keys) - len(paths))])
    for word in (words[place] for place in present - paths):
        raise UserError(f"{word} is both a folder and a setting. Write ./{word} for one or ++{word} for the other.")
    return [place for place in keys if place not in paths]


def _with_settings(name: str, command: Callable[..., None], groups: dict[str, str]) -> Callable[..., None]:
    """`command` with the options that make settings in place of its parameter `settings`."""
    own = dict(inspect.signature(command, eval_str=True).parameters)
    takes_settings, may_ask = (own.pop(key, None) is not None for key in ("settings", "get_settings"))
    output = next((key for key in OUTPUTS if key in own and takes_settings), None)

    def checked(settings: Settings) -> Settings:
        if not settings.executor.address:  # a cluster's GPUs may all be on other machines
            from gpuspk.device import resolve_device

            resolve_device(settings.device)
        return settings

    def run_grid(overrides: list[str], load: Callable[..., Settings], arguments: dict[str, Any]) -> None:
        from gpuspk.cli.multirun import multirun

        assert output
        path = arguments[output]
        folder, file = (path, "") if own[output].annotation == OutDir else (path.parent, path.name)

        def one(settings: Settings, subfolder: Path) -> None:
            command(**arguments | {output: subfolder / file}, settings=settings)

        multirun(name, overrides, lambda *words: checked(load(*words)), folder, one)

    def run(
        *,
        config: Config = None,
        config_dir: ConfigDir = None,
        print_config: PrintConfig = False,
        cfg: Cfg = None,
        resolve: Annotated[bool, typer.Option("--resolve", hidden=True)] = False,  # what is printed always is
        multirun: Multirun = False,
        override: Annotated[list[str] | None, typer.Option(hidden=True)] = None,
        **arguments: Any,
    ) -> None:
        loader = partial(load_settings, config=config, config_dir=config_dir, groups=groups)
        load = partial(loader, *override or ())
        if (print_config or cfg) and multirun:
            raise UserError("One config is printed at a time. Leave out -m, and give each setting one value.")
        if print_config or cfg:
            return print(to_yaml(load()), end="")
        if multirun:
            return run_grid(override or [], loader, arguments)
        if not takes_settings:
            compose(override or (), config, config_dir)  # a misspelt setting is a mistake here too
            return command(**arguments, **({"get_settings": load} if may_ask else {}))
        return command(**arguments, settings=checked(load()))

    *shared, _ = inspect.signature(run).parameters.values()
    parameters = [*own.values(), *(parameter for parameter in shared if output or parameter.name != "multirun")]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    run.__doc__ = command.__doc__
    return run


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"gpuspk {version('gpuspk')}")
        raise typer.Exit


def build_app(names: Sequence[str] = COMMANDS) -> typer.Typer:
    """The Typer app with the commands `names`."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )

    @app.callback(epilog=EPILOG)
    def gpuspk(
        version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_show_version)] = False,
    ) -> None:
        """Who spoke when in meetings, by name. Start with `gpuspk demo`."""

    for name in names:
        module = import_module(f"gpuspk.cli.{name}")
        app.command(name, cls=_Command, epilog=EPILOG)(
            _with_settings(name, module.command, getattr(module, "GROUPS", {}))
        )
    return app


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    words = [str(word) for word in (sys.argv[1:] if argv is None else argv)]
    if words[:1] in (["-m"], ["--multirun"]):  # where a Hydra app takes it
        words[:2] = words[1::-1]
    if words and words[0] not in COMMANDS and PRINTING.intersection(words):
        words.insert(0, "identify")  # the settings are printed with no command too
    log_to_stderr()
    download.progress = progress
    with plain_output():
        try:
            build_app(words[:1] if words and words[0] in COMMANDS else COMMANDS)(words, prog_name="gpuspk")
        except SystemExit as stop:
            return int(stop.code or 0)
        except (UserError, OSError) as error:
            print(f"Error: {explain(error)}", file=sys.stderr)
        except DeviceLost as error:
            print(f"Error: {error}", file=sys.stderr)
    return 1
