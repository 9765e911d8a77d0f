"""The inner packages also run from a checkout on GPU images, which have Python 3.12 and few libraries."""

import ast
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
ABSENT = "av hydra omegaconf onnx platformdirs pooch pyannote pydantic silero_vad soundfile soxr torchaudio"
FILES = [
    *CHECKOUT.glob("gpuspk/*.py"),
    *(
        path
        for package in ("settings", "ops", "models", "simulation", "io", "pipelines")
        for path in (CHECKOUT / "gpuspk" / package).rglob("*.py")
    ),
    *(
        CHECKOUT / f"tools/{tool}.py"
        for tool in ("check_gpu", "costs", "count_gpu", "fake_cuda", "gpu_runs", "gpu_stages")
    ),
]
# The first is pydantic's schema, imported when a meeting file is read. The second needs Triton, which only Linux has.
EXEMPT = (CHECKOUT / "gpuspk/io/meeting/file.py", CHECKOUT / "gpuspk/ops/mixture/kernels.py")
IMPORT = """
import sys, importlib
sys.modules.update(dict.fromkeys(sys.argv[1].split()))
for name in sys.argv[2:]:
    importlib.import_module(name)
"""


def test_they_import_without_the_outer_libraries():
    paths = (path.relative_to(CHECKOUT).with_suffix("") for path in FILES if path not in EXEMPT)
    modules = sorted(".".join(path.parts).removesuffix(".__init__") for path in paths)
    assert {"gpuspk.io.bank", "gpuspk.pipelines.identify"} <= set(modules)
    subprocess.run([sys.executable, "-c", IMPORT, ABSENT, *modules], cwd=CHECKOUT, check=True)


def test_their_syntax_is_that_of_python_3_12():
    for path in FILES:
        ast.parse(path.read_bytes(), path, feature_version=(3, 12))
