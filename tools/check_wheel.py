"""Build the wheel, install it without extras into a new environment, and run `gpuspk demo` and `gpuspk live` there.

    python tools/check_wheel.py [--python python3.15] [--git]

It needs only the standard library. pip fetches every dependency, which takes minutes and 7 GB of temporary files.
"""

import argparse
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]


def build(pip: list[str | Path], folder: Path) -> Path:
    """The wheel, from a copy of the sources: in the checkout, setuptools would add what an earlier build left."""
    for package in ("gpuspk", "conf"):
        shutil.copytree(CHECKOUT / package, folder / package, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(CHECKOUT / name, folder)
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, folder], check=True)
    return next(folder.glob("gpuspk-*.whl"))


def install(interpreter: str, folder: Path, from_git: bool) -> Path:
    """The `gpuspk` program of a new environment."""
    subprocess.run([interpreter, "-m", "venv", "env"], cwd=folder, check=True)  # there, pyenv sees no .python-version
    python = folder / "env/bin/python"
    pip: list[str | Path] = [python, "-m", "pip", "--quiet"]
    source = f"git+{CHECKOUT.as_uri()}" if from_git else build(pip, folder / "source")
    subprocess.run([*pip, "install", "--no-compile", source], check=True)
    found = subprocess.check_output([python, "-c", "import gpuspk.conf as c; print(c.__file__)"], cwd=folder, text=True)
    assert Path(found.strip()).is_relative_to(folder / "env"), f"gpuspk was imported from {found}"
    return python.with_name("gpuspk")


def live_page(program: Path, folder: Path) -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen([program, "live", "bank", "--port", str(port)], cwd=folder) as server:
        try:
            for _ in range(120):
                time.sleep(0.5)
                with suppress(OSError), direct.open(f"http://127.0.0.1:{port}/", timeout=10) as page:
                    return page.read().decode()
            raise TimeoutError("gpuspk live did not answer")
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--python", default=sys.executable, help="the interpreter to install for")
    parser.add_argument("--git", action="store_true", help="install from the checkout's git URL instead")
    given = parser.parse_args()
    if not (interpreter := shutil.which(given.python)):
        parser.error(f"there is no {given.python}. Install it, or name another: make wheel-check WHEEL_PYTHON=...")
    with tempfile.TemporaryDirectory() as name:
        program = install(str(Path(interpreter).absolute()), folder := Path(name).resolve(), given.git)
        (models := folder / "models").mkdir()
        os.environ["GPUSPK_MODELS"] = str(models)  # empty, so the built-in models serve and nothing is downloaded
        subprocess.run([program, "demo", "-o", "demo"], cwd=folder, check=True)
        assert any(folder.glob("demo/**/*.html")), "the demo wrote no report"
        assert "gpuspk" in live_page(program, folder)
        version = subprocess.check_output([program.with_name("python"), "--version"], text=True).strip()
    print(f"On {version}, the installed package runs the demo and serves the live page.")


if __name__ == "__main__":
    main()
