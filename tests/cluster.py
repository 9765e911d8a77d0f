"""A real two-node Ray cluster. It is only ever started in a network namespace that has nothing but loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import pytest

# The process namespace ends all of Ray's processes with the test.
UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


def isolated(function, *arguments, timeout=900):
    """Call a module's `function` in such a namespace and return its result, or skip where there is none."""
    if not find_spec("ray"):
        pytest.skip("Ray is not installed")
    if not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("this system allows no network namespace, and Ray is not started outside one")
    with TemporaryDirectory() as home:  # short, for Ray's sockets
        call = json.dumps([function.__module__, function.__name__, *map(str, arguments)])
        result = subprocess.run(
            [*UNSHARE, sys.executable, "-m", "tests.cluster", call],
            cwd=Path(__file__).parents[1],
            env=os.environ | {"HOME": home, "RAY_TMPDIR": home},
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert result.returncode == 0, result.stderr[-5000:]
        return json.loads(Path(home, "result.json").read_text())


def listening():
    """The addresses on which any process here accepts connections."""
    return sorted({c.laddr.ip.removeprefix("::ffff:") for c in psutil.net_connections() if c.status == "LISTEN"})


@contextmanager
def two_nodes():
    """Yield the overrides that send a command to a cluster of two one-core nodes."""
    from gpuspk.batch.private_ray import PRIVATE_NODE, private_ray

    with private_ray():
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        for _ in range(2):
            cluster.add_node(num_cpus=1, object_store_memory=200 << 20, **PRIVATE_NODE)
        try:
            yield ["executor=ray", f"executor.address={cluster.address}"]
        finally:
            cluster.shutdown()


@contextmanager
def killing_a_worker(midway):
    """Once `midway()` holds, kill one busy worker of this cluster. Yields a list that then has its process id."""
    killed, over = [], threading.Event()

    def watch():
        while not killed and not over.is_set():
            for process in psutil.Process().children(recursive=True) if midway() else []:
                with suppress(psutil.Error):
                    if not killed and "".join(process.cmdline()).startswith("ray::Worker.call"):
                        process.kill()
                        killed.append(process.pid)
            time.sleep(0.01)

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield killed
    finally:
        over.set()
        thread.join()


def three_commands(folder, *training):
    """Identify, train and sweep on `folder/archive`: in this process, then on two nodes that lose workers."""
    from gpuspk.cli.app import main
    from gpuspk.pipelines.train import corpus

    corpus.SHARD_VALUES = 100_000  # several shards, even of a small corpus
    os.chdir(folder)

    def run(*words):
        assert main(words) == 0

    run("identify", "bank", "archive", "-o", "local")
    run("train", "archive", "-o", "local.model", *training)
    run(
        *(sweep := ["sweep", "bank", "archive/day 0/0.wav", "archive/day 0/1.wav", "--reference", "local/day 0", "-o"]),
        "local-sweep",
    )
    with two_nodes() as cluster:
        with killing_a_worker(lambda: any(Path().glob("ray/*/*.html"))) as identifying:
            run("identify", "bank", "archive", "-o", "ray", *cluster)
        with killing_a_worker(lambda: any(Path().glob("ray.model.training/*.checkpoint"))) as summing:
            run("train", "archive", "-o", "ray.model", *training, *cluster)
        run(*sweep, "ray-sweep", *cluster)
        return {"killed": [len(identifying), len(summing)], "listening": listening()}


def against_one_process(folder, recordings, *training):
    """The number of result files, those that differ on the cluster, and the gap in EM's mean log-likelihood."""
    from gpuspk.models.gmm.file import load_mixture
    from tests.archives import make_archive, make_bank, snapshot

    make_bank(folder / "bank"), make_archive(folder / "archive", recordings)
    assert isolated(three_commands, folder, *training) == {"killed": [1, 1], "listening": ["127.0.0.1"]}
    local, ray = snapshot(folder / "local"), snapshot(folder / "ray")
    assert (folder / "local-sweep/best.yaml").read_text() == (folder / "ray-sweep/best.yaml").read_text()
    one, two = (float(load_mixture(folder / f"{name}.model")[2]["log_likelihood"]) for name in ("local", "ray"))
    return len(local), [name for name in local | ray if local.get(name) != ray.get(name)], abs(one - two)


def own_cluster():
    """What `executor=ray` starts when it is given no address."""
    from gpuspk.batch.executor import executor
    from gpuspk.cli.config import load_settings
    from gpuspk.errors import UserError
    from gpuspk.io.names import clean_name

    errors = []
    with executor(load_settings("executor=ray", "executor.retries=0")) as mapper:
        results = list(mapper(abs, [-3, 1, -2]))
        for function, item in ((clean_name, ""), (os._exit, 1)):
            with pytest.raises(UserError) as error:
                list(mapper(function, [item]))
            errors.append(str(error.value))
        commands = [" ".join(process.cmdline()) for process in psutil.Process().children()]
        addresses = listening()
    with pytest.raises(UserError) as error, executor(load_settings("executor=ray", "executor.address=127.0.0.1:1")):
        pass
    dashboards = [command for command in commands if "dashboard.py" in command]
    return {"results": results, "errors": [*errors, str(error.value)], "listening": addresses, "dashboards": dashboards}


if __name__ == "__main__":
    import fcntl
    import struct
    from importlib import import_module

    assert os.getpid() == 1, "start this with `isolated`"
    with socket.socket() as control:
        fcntl.ioctl(control, 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS: bring loopback up
    module, name, *words = json.loads(sys.argv[1])
    (Path.home() / "result.json").write_text(json.dumps(getattr(import_module(module), name)(*words)))
