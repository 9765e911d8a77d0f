"""What can be known of the GPU path without a GPU; with one, the real comparison."""

import subprocess
import sys

import pytest
import torch

from gpuspk.models.gmm.start import start
from gpuspk.ops.mixture.types import Mixtures
from gpuspk.settings.gmm import GmmSettings
from tools import check_gpu
from tools.fake_cuda import Calls, as_h100
from tools.gpu_stages import GPU, STAGES

without_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="fakes would stay in the caches of a real GPU")


def second_block(stage, device, width):
    with Calls(setting_up=True), as_h100():
        call = stage.build(device, stage.least, width)
    with Calls():
        call()  # may fill caches
    with Calls() as calls:
        assert call().device.type == device.type
    return calls


@without_gpu
@pytest.mark.filterwarnings("ignore:Accessing the data pointer")  # an LSTM does, when it is moved
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.pretrained] if own.model else []) for name, own in STAGES.items()]
)
def test_a_block_stays_on_the_device_and_its_calls_do_not_grow_with_its_width(name):
    """The stages that must wait for values are counted on the CPU."""
    device = check_gpu.CPU if STAGES[name].waits else GPU
    narrow, wide = (second_block(STAGES[name], device, width) for width in (1, 2))
    assert narrow.uploads == []
    assert wide.counts.total() <= narrow.counts.total(), wide.counts - narrow.counts


@without_gpu
def test_the_start_of_em_stays_on_the_device(monkeypatch):
    monkeypatch.setattr(Mixtures, "guarded", lambda self: self)  # its one wait in each step
    with Calls():
        sets = [torch.ones(count, 3).to(GPU) for count in (300, 310)]
        assert start(sets, GmmSettings(34), torch.Generator()).means.is_cuda


@without_gpu
def test_the_fakes_catch_waiting_mixing_and_uploads():
    with Calls() as calls:
        values = torch.ones(3).to(GPU)
        for fault in (lambda: values.sum().item(), values.nonzero, lambda: values + torch.ones(3)):
            with pytest.raises(RuntimeError):
                fault()
    assert calls.uploads[0] == "to"


def test_the_tool_runs_with_none_of_the_outer_libraries(request):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    code = (
        "import sys; sys.modules.update(dict.fromkeys('hydra soundfile pydantic av soxr scipy'.split()));"
        f"from tools.check_gpu import main; sys.exit(main(['--quick', '--device', '{device}']))"
    )
    output = subprocess.check_output([sys.executable, "-c", code], cwd=request.config.rootpath, text=True)
    assert all(f"| {name} |" in output for name in STAGES)
    assert "| pretrained embedder | skipped: " in output
    assert "| An hour of one microphone | skipped: " in output


@pytest.mark.pretrained
def test_the_pretrained_stages_and_whole_runs_are_checked_where_their_files_are(monkeypatch, capsys):
    monkeypatch.setattr(check_gpu, "STAGES", {name: stage for name, stage in STAGES.items() if stage.model})
    monkeypatch.setattr(check_gpu, "TARGETS", {})
    monkeypatch.setattr(check_gpu, "PLAIN", ())
    assert check_gpu.main(["--quick", "--device", "cuda" if torch.cuda.is_available() else "cpu"]) == 0
    assert "skipped" not in capsys.readouterr().out


def test_a_stage_that_disagrees_fails_the_check(monkeypatch, capsys):
    drifting = STAGES["em iteration"]._replace(build=lambda *_: lambda: torch.rand(9))
    monkeypatch.setattr(check_gpu, "STAGES", {"em iteration": drifting})
    monkeypatch.setattr(check_gpu, "TARGETS", {})
    monkeypatch.setattr(check_gpu, "PLAIN", ())
    monkeypatch.setattr(check_gpu, "RUNS", {})
    assert check_gpu.main(["--quick", "--device", "cpu"]) == 1
    assert "WRONG" in capsys.readouterr().out
