import runpy
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from hydra import compose, initialize
from hydra.core.global_hydra import GlobalHydra

from gpuspk.cli.config import load_settings, setting_types, to_yaml
from gpuspk.errors import UserError
from gpuspk.settings import Settings, Sizes


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def test_the_default_groups_are_the_dataclasses_defaults():
    assert load_settings("method=default", "sizes=cpu", "executor=local") == Settings()


def test_overrides_work_as_typed():
    settings = load_settings("device=cuda:1", "method=paper", "gmm.components=1024", "online=true", "++seed=3")
    assert (settings.device, settings.method, settings.online, settings.seed) == ("cuda:1", "paper", True, 3)
    assert settings.gmm == replace(Settings().gmm, components=1024)


def test_a_value_may_refer_to_any_other(tmp_path):
    assert load_settings("gmm.iterations=${gmm.components}").gmm.iterations == Settings().gmm.components
    saved = write(tmp_path / "mine.yaml", "gmm:\n  iterations: ${gmm.components}\n")
    assert load_settings("gmm.components=7", config=saved).gmm.iterations == 7
    with pytest.raises(UserError, match=r"gmm\.componets"):
        load_settings("gmm.iterations=${gmm.componets}")
    odd = load_settings("live.recordings=a${b\\${c}")
    assert load_settings(config=write(saved, to_yaml(odd))) == odd


def test_text_settings_are_not_parsed():
    assert load_settings("executor=ray", "executor.address=a(${b},=é").executor.address == "a(${b},=é"


def test_blocks_are_larger_on_a_gpu_unless_sizes_are_chosen(monkeypatch):
    monkeypatch.setattr("gpuspk.device.resolve_device", lambda _: torch.device("cuda"))
    assert load_settings().sizes.block_seconds > Sizes().block_seconds
    assert load_settings("sizes.block_seconds=7").sizes == replace(load_settings().sizes, block_seconds=7)
    assert load_settings("device=cpu").sizes == load_settings("sizes=cpu").sizes == Sizes()


def test_printed_settings_read_back_and_yield_to_overrides(tmp_path):
    settings = load_settings("method=paper", "sizes=gpu", "executor=ray", "gmm.components=8", "device=cpu")
    saved = write(tmp_path / "best (1).yaml", "\ufeff" + to_yaml(settings).replace("\n", "\r\n"))
    assert load_settings(config=saved) == settings
    undone = load_settings("method=default", "sizes=cpu", "executor=local", config=saved)
    assert undone == Settings(device="cpu", gmm=settings.gmm)


def test_a_config_as_people_type_it(tmp_path):
    text = "seed:\xa0010\nvoice:\n  # count: 4\nnaming:\nlive: {recordings: 2024-01-05}\ngmm: {tolerance: 1e-2}\n"
    typed = load_settings("voice.background=x", "voice.count=2", config=write(tmp_path / "mine.yaml", text))
    assert typed == load_settings(
        "seed=10", "live.recordings=2024-01-05", "gmm.tolerance=0.01", "voice.background=x", "voice.count=2"
    )


@pytest.mark.parametrize("value", ["nan", "inf", "-inf"])
def test_every_number_must_be_finite(value):
    for key in (key for key, kind in setting_types().items() if kind is float):
        section, leaf = key.split(".")
        with pytest.raises(UserError, match=key):
            replace(getattr(Settings(), section), **{leaf: float(value)})


def test_own_groups_in_a_folder_of_any_name(tmp_path, monkeypatch):
    folder = tmp_path / "José ${ (a=b, c"
    write(folder / "method/mine.yaml", "defaults: [paper, _self_]\nseed: 4\ngmm: {components: 8}\n")
    write(folder / "gmm/big.yml", "components: 2048\n")
    write(folder / "gmm/bad.yaml", "components: [\n")
    monkeypatch.chdir(folder)
    mine = load_settings("method=mine", config_dir=".")
    assert (mine.method, mine.seed, mine.gmm.components) == ("paper", 4, 8)
    assert load_settings("gmm=big", "method=mine", config_dir=folder).gmm.components == 2048
    with pytest.raises(UserError, match=r'in "gmm.bad\.yaml", line 2'):
        load_settings("gmm=bad", config_dir=folder)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("metod=paper", "Did you mean method?"),
        ("gmm.componets=4", "Did you mean gmm.components?"),
        ("components=4", "gmm.components"),
        ("method=papr", "default or paper"),
        ("seed=many", "seed=many does not fit"),
        ("seed=(1", "cannot be read"),
        ("naming.pause=0,5", "0,5 cannot be read.*0.5"),
        ("seed=99999999999999999999", "too large"),
        ("sweep.vary=naming.pause", "square brackets"),
        ("gmm=small", "gmm is a section.*--config-dir"),
        ("voice=4 voice.background=x", "voice is a section"),
        ("sizes.block_seconds=0", "must lie between"),
        ("executor.address=head:6379", "executor=ray"),
        ("paper", "KEY=VALUE"),
    ],
)
def test_a_bad_override_is_explained(override, message):
    with pytest.raises(UserError, match=message):
        load_settings(*override.split())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gmm:\n  componets: 4\n", "Did you mean gmm.components"),
        ("gmm.components: 4\n", "nested keys"),
        ("gmm: [\n", "line 2"),
        ("gmm: {components: 4}\ngmm: {iterations: 4}\n", "`gmm` is given twice"),
        ("method=paper\n", "holds no settings"),
    ],
)
def test_a_bad_config_file_is_named(tmp_path, text, message):
    with pytest.raises(UserError, match=f"mine.yaml.*{message}"):
        load_settings(config=write(tmp_path / "mine.yaml", text))


def test_a_hydra_app_can_call_it():
    with initialize(version_base="1.3"):
        assert load_settings("seed=2").seed == 2
        assert compose(overrides=["+own=1"]) == {"own": 1}
    assert not GlobalHydra.instance().is_initialized()


def test_the_docs_list_every_setting_with_its_default():
    tool = runpy.run_path(str(Path(__file__).parents[2] / "tools/settings_table.py"))
    page = tool["page"]()
    assert all(f"| `{key}` |" in page for key in setting_types())
    assert tool["PAGE"].read_text(encoding="utf-8") == page, "run `python tools/settings_table.py`"
