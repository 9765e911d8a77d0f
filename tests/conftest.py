import os
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

MODELS = pytest.StashKey[str]()
FOR_WORKERS = "GPUSPK_TEST_MODELS"  # pytest-xdist starts them after GPUSPK_MODELS has been switched off
HUBS = ("HF_ENDPOINT", "MODELSCOPE_ENDPOINT")


def pytest_addoption(parser):
    parser.addoption(
        "--pretend-card", action="store_true", help="let device=auto find the GPU of tools/pretend_card.py"
    )


def pytest_configure(config):
    """The built-in models and no download, for every test and every process that one starts."""
    config.addinivalue_line("markers", "pretrained: uses the models in GPUSPK_MODELS, and is skipped without them")
    config.stash[MODELS] = os.environ.setdefault(FOR_WORKERS, os.environ.get("GPUSPK_MODELS", ""))
    # With no host in the hubs' addresses, a test that unsets the folder fails before it opens a connection.
    environment = patch.dict(os.environ, dict.fromkeys(HUBS, "https:///no-hub"), GPUSPK_MODELS=os.devnull)
    environment.start()
    config.add_cleanup(environment.stop)
    if config.getoption("--pretend-card"):
        from tools.pretend_card import pretend_card

        config.add_cleanup((stack := ExitStack()).close)
        stack.enter_context(pretend_card())


@pytest.fixture(scope="session")
def pretrained_folder(pytestconfig):
    """The folder that GPUSPK_MODELS named at start-up. A fixture that outlives a test sets the variable from this."""
    from gpuspk.models.pretrained import STAGES, folder, state

    if not (named := pytestconfig.stash[MODELS]):
        pytest.skip("needs the pretrained models: name their folder in GPUSPK_MODELS (`gpuspk models` fills it)")
    with patch.dict(os.environ, GPUSPK_MODELS=named):
        if lacking := [f"{model.file} is {state(model)}" for model in STAGES.values() if state(model) != "ready"]:
            pytest.skip(f"needs the pretrained models, but in GPUSPK_MODELS={named} {' and '.join(lacking)}")
        return folder()


@pytest.fixture
def pretrained(pretrained_folder, monkeypatch):
    """Gives one test the pretrained models, as the marker of this name does, and returns their folder."""
    monkeypatch.setenv("GPUSPK_MODELS", str(pretrained_folder))
    return pretrained_folder


@pytest.fixture(autouse=True)
def _pretrained_where_marked(request):
    if request.node.get_closest_marker("pretrained"):
        request.getfixturevalue("pretrained")


@pytest.fixture(scope="session")
def shared():
    """The public evaluation data beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the evaluation data is not at ../shared")
    return folder
