"""The bundled synthetic voices, and a real `gpuspk live` to talk to."""

import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import torch

import gpuspk
from gpuspk.constants import RATE
from gpuspk.io.audio import read_audio


@cache
def voice(name, text="talk"):
    return read_audio(Path(gpuspk.__file__).parent / "data" / "voices" / name / f"{text}.opus")


def in_a_room(samples):
    return samples + 1e-3 * torch.randn(len(samples), generator=torch.Generator().manual_seed(len(samples)))


def conversation(*script, start=0):
    """Each (name, seconds) in turn, from `start` seconds into their talk; the name None is silence."""
    used, parts = {}, []
    for name, seconds in script:
        first, count = used.get(name, round(start * RATE)), round(seconds * RATE)
        parts.append(voice(name)[first : first + count] if name else torch.zeros(count))
        used[name] = first + count
    return in_a_room(torch.cat(parts))


def share(turns, speaker, start, end):
    """Of the speech that `turns` (as the server sends them) have between two times, the share given to `speaker`."""
    seconds = [(turn["speaker"], max(0, min(turn["end"], end) - max(turn["start"], start))) for turn in turns]
    return sum(length for who, length in seconds if who == speaker) / sum(length for who, length in seconds if who)


@contextmanager
def served(bank, *arguments, **environment):
    """Yields the process and the address that it printed. It runs, and so keeps its meetings, beside the bank."""
    program = "import sys; from gpuspk.cli.app import main; sys.exit(main())"
    command = [sys.executable, "-c", program, "live", bank, "--port", "0", *arguments]
    environment = {"PYTHONPATH": str(Path(gpuspk.__file__).parents[1])} | environment
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | environment, cwd=Path(bank).parent
    ) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.send_signal(signal.SIGINT)


class Link:
    """A relay on loopback to a server there. `stall()` makes it swallow all that passes, and close nothing."""

    def __init__(self, port):
        self.target, self._listener, self._epoch = port, socket.create_server(("127.0.0.1", 0)), 0
        self.address = f"http://127.0.0.1:{self._listener.getsockname()[1]}/"
        self._stalled, self._sockets = False, [self._listener]
        threading.Thread(target=self._accept, daemon=True).start()

    def stall(self):
        self._stalled, self._epoch = True, self._epoch + 1

    def mend(self):
        """New connections work again. WebSockets from before stay dead; those of plain requests are closed."""
        self._stalled, self._epoch = False, self._epoch + 1
        for own in self._sockets[1:]:
            if not own.upgraded:
                with suppress(OSError):
                    own.shutdown(socket.SHUT_RDWR)

    def close(self):
        for own in self._sockets:
            with suppress(OSError):
                own.shutdown(socket.SHUT_RDWR)
            own.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = _Socket(fileno=self._listener.accept()[0].detach()), _Socket()
                self._sockets += [near, far]
                if far.connect_ex(("127.0.0.1", self.target)):
                    near.close()
                    continue
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=self._pass, args=(*pair, self._epoch), daemon=True).start()

    def _pass(self, source, sink, epoch):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if epoch == self._epoch and not self._stalled:
                    if data.startswith(b"GET /ws/"):
                        source.upgraded = sink.upgraded = True
                    sink.sendall(data)
        if epoch == self._epoch and not self._stalled:
            with suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)


class _Socket(socket.socket):
    upgraded = False
