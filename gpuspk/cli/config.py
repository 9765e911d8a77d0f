"""Fill the frozen `Settings` from Hydra overrides, config groups and a saved config."""

import os
import re
import shutil
from collections.abc import Iterable, Mapping
from contextlib import chdir, nullcontext
from dataclasses import asdict, is_dataclass
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_type_hints

from gpuspk.errors import UserError
from gpuspk.settings import Settings

OVERRIDE = re.compile(r"(\+{0,2})([A-Za-z_][\w.-]*)=(.*)", re.DOTALL)
TEXT = (str, str | None, Path, Path | None)  # such settings are taken as typed, since they may be names or paths
VALUES = "Write a number such as 0.5, true, false, null or a list such as [1,2]."
GRID = "For a run with each of several values, add -m."


def load_settings(
    *overrides: str,
    config: str | Path | None = None,
    config_dir: str | Path | None = None,
    groups: Mapping[str, str] | None = None,
) -> Settings:
    """The settings that a command would use, as in `load_settings("method=paper", "gmm.components=1024")`.

    Later wins: the defaults, the YAML file `config`, chosen groups, single values. `config_dir` holds the user's own
    groups as `GROUP/OPTION.yaml`. Where the device is a GPU and no sizes were chosen, they are those of `sizes=gpu`.
    `groups` chooses others that are left unsaid.
    """
    settings = compose(overrides, config, config_dir, **groups or {})
    return compose(overrides, config, config_dir, **groups or {}, sizes="gpu") if _on_gpu(settings.device) else settings


def compose(
    overrides: Iterable[str], config: str | Path | None, config_dir: str | Path | None, **fallback: str
) -> Settings:
    """`load_settings` without a look at the hardware. `fallback` chooses the groups that the user left unsaid."""
    if not (overrides or config or config_dir or fallback):
        return Settings()  # spares the import of Hydra
    import gpuspk.conf

    groups: dict[str, dict[str, Path]] = {}
    for folder in filter(None, (gpuspk.conf.__path__[0], config_dir)):
        for file in sorted(Path(folder).absolute().glob("*/*")):
            if file.suffix.lower() in (".yaml", ".yml"):
                groups.setdefault(file.parent.name, {})[file.stem] = file

    saved = _read(Path(config)) if config else {}
    chosen = {key: option for key, option in fallback.items() if key not in saved}
    chosen |= {key: saved.pop(key) for key in groups if isinstance(saved.get(key), str)}
    values, texts = [], {}
    for override in overrides:
        if not (match := OVERRIDE.fullmatch(override)):
            raise UserError(f"{override} is not a setting. Write KEY=VALUE, such as gmm.components=1024.")
        _, key, value = match.groups()
        if key in groups:
            chosen[key] = value
            saved.pop(key, None)
            continue
        _check_key(key, f"{override}: ")
        if setting_types().get(key) in TEXT:
            texts[key] = None if value == "null" else value
        elif "," in value and not value.lstrip().startswith(("[", "{", "${")):
            raise UserError(f"{key}={value} cannot be read. {VALUES} {GRID}")
        else:
            values.append(f"++{key}={value}")
    for key, choice in chosen.items():
        if choice not in groups[key]:
            grid = f" {GRID}" * ("," in choice)
            raise UserError(f"{key}={choice} is not a choice of {key}. Use {' or '.join(groups[key])}.{grid}")

    saved = {k: v for k, v in saved.items() if v is not None or k in setting_types()}  # less headings with no keys
    tree = _hydra(Path(gpuspk.conf.__path__[0], "config.yaml"), groups, saved, chosen, values)
    tree = {k: v for k, v in tree.items() if v is not None or k in setting_types()}
    for key, text in texts.items():
        section, _, leaf = key.rpartition(".")
        if isinstance(branch := tree.setdefault(section, {}) if section else tree, dict):  # else it is refused below
            branch[leaf] = text
    return _validate(tree, ", ".join(str(source) for source in (config, config_dir) if source))


def to_yaml(settings: Settings) -> str:
    """The settings as a file that `config` reads back."""
    import yaml
    from pydantic import TypeAdapter

    tree = TypeAdapter(Settings).dump_python(settings, mode="json")
    text = yaml.safe_dump(tree, sort_keys=False, allow_unicode=True)
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)  # text that would else be taken for an interpolation


@cache
def setting_types(section: Any = Settings, prefix: str = "") -> dict[str, Any]:
    """The type of every setting, by its dotted key."""
    types: dict[str, Any] = {}
    for name, kind in get_type_hints(section).items():
        types |= setting_types(kind, f"{prefix}{name}.") if is_dataclass(kind) else {prefix + name: kind}  # type: ignore[arg-type]
    return types


def _on_gpu(device: str) -> bool:
    if device != "auto":
        return device.startswith("cuda")
    from gpuspk.device import resolve_device

    return resolve_device(device).type == "cuda"


def _read(path: Path) -> dict[str, Any]:
    """Values stay text until `_validate` knows their types."""
    from gpuspk.io.yaml_file import read_yaml

    saved = read_yaml(path) or {}
    if not isinstance(saved, dict):
        raise UserError(f"{path} holds no settings. Write `key: value` lines, as --print-config shows them.")
    return saved


def _hydra(
    primary: Path, groups: dict[str, dict[str, Path]], saved: dict[str, Any], chosen: dict[str, str], values: list[str]
) -> dict[str, Any]:
    """All settings as plain dictionaries, composed by the defaults list in `primary`."""
    import hydra
    import yaml
    from hydra.core.config_store import ConfigStore
    from hydra.core.global_hydra import GlobalHydra
    from hydra.errors import HydraException, OverrideParseException
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    listed = [
        name for entry in yaml.safe_load(primary.read_bytes())["defaults"] if isinstance(entry, dict) for name in entry
    ]
    spelt = {name.partition("@")[0]: name for name in listed}
    choices = [f"{spelt.get(group, f'+{group}')}='{choice}'" for group, choice in chosen.items()]
    callers = GlobalHydra.instance().hydra  # set when the caller is a Hydra app itself
    GlobalHydra.instance().clear()
    try:
        # Hydra parses the names of its config folder and of the working one, so it gets a plainly named folder.
        with TemporaryDirectory() as folder, chdir(folder) if "${" in str(Path.cwd()) else nullcontext():
            ConfigStore.instance().store("gpuspk_defaults", asdict(Settings()))
            ConfigStore.instance().store("gpuspk_saved", saved)
            shutil.copyfile(primary, Path(folder, primary.name))
            for group, files in groups.items():
                Path(folder, group).mkdir()
                for file in files.values():
                    shutil.copyfile(file, Path(folder, group, f"{file.stem}.yaml"))
            with hydra.initialize_config_dir(folder, version_base="1.3"):
                tree = hydra.compose(primary.stem, choices + values)
        return OmegaConf.to_container(tree, resolve=True)  # type: ignore[return-value]
    except OverrideParseException as error:
        raise UserError(f"{error.override.lstrip('+')} cannot be read. {VALUES}") from error
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
        problem = str(error.__cause__ or error).partition("Config search path")[0].strip()
        problem = problem.replace(f"{Path(folder).resolve()}{os.sep}", "")  # leaves GROUP/CHOICE.yaml
        raise UserError(f"The settings cannot be put together. Mend this: {problem}") from error
    finally:
        GlobalHydra.instance().hydra = callers


def _check_key(key: str, where: str) -> None:
    known = setting_types()
    if key in known or any(name.startswith(f"{key}.") or key.startswith(f"{name}.") for name in known):
        return
    if key.startswith("hydra."):
        raise UserError(
            f"{where}Hydra's own settings are not taken. -o names the folder, and executor=ray shares work."
        )
    close = [name for name in known if name.endswith(f".{key}")] or get_close_matches(key, known, 1)
    remedy = f"Did you mean {' or '.join(close)}?" if close else "--print-config lists them."
    raise UserError(f"{where}there is no setting {key}. {remedy}")


def _check_keys(tree: Mapping[str, Any], where: str, prefix: str = "") -> None:
    for key, value in tree.items():
        if "." in str(key):
            raise UserError(f"{where}write {key} as nested keys, as --print-config shows them.")
        _check_key(f"{prefix}{key}", where)
        if isinstance(value, Mapping) and f"{prefix}{key}" not in setting_types():
            _check_keys(value, where, f"{prefix}{key}.")


def _validate(tree: dict[str, Any], files: str) -> Settings:
    from pydantic import TypeAdapter, ValidationError

    _check_keys(tree, f"{files}: " if files else "")
    try:
        return TypeAdapter(Settings).validate_python(tree)
    except ValidationError as error:
        first = error.errors()[0]
        if isinstance(cause := first.get("ctx", {}).get("error"), UserError):
            raise cause from None
        key = ".".join(map(str, first["loc"]))
        if any(name.startswith(f"{key}.") for name in setting_types()):
            raise UserError(
                f"{key} is a section. Set one of its keys, which --print-config lists, "
                f"or give the --config-dir that holds {key}/{first['input']}.yaml."
            ) from None
        remedy = "Write a list, in square brackets" if first["type"] == "tuple_type" else first["msg"]
        raise UserError(f"{key}={first['input']} does not fit. {remedy}.") from None
