"""The smallest Whisper, for tests and benchmarks."""

import os
import subprocess
import sys

import pytest

TINY = "openai/whisper-tiny"
FETCH = f"""
from huggingface_hub import snapshot_download
print(snapshot_download("{TINY}", allow_patterns=["*.json", "*.txt", "*.safetensors"]))
"""


def tiny_folder():
    """Downloads it, in a process of its own: this one is kept from the hubs."""
    pytest.importorskip("transformers", reason="needs the extra `transcribe`")
    environment = {name: value for name, value in os.environ.items() if name != "HF_ENDPOINT"}
    done = subprocess.run([sys.executable, "-c", FETCH], env=environment, capture_output=True, text=True)
    if done.returncode:
        pytest.skip(f"{TINY} cannot be had: {done.stderr.strip().splitlines()[-1][:200]}")
    return done.stdout.strip()
