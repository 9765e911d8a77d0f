import os
import sys
from types import SimpleNamespace

import pytest

from gpuspk.batch.executor import executor
from gpuspk.cli.config import load_settings
from gpuspk.errors import UserError
from tests.cluster import against_one_process, isolated, own_cluster


def test_one_gpu_cannot_be_named_for_all_workers(monkeypatch):
    pytest.importorskip("ray")
    monkeypatch.delattr("gpuspk.batch.executor._connected")  # whatever happens, Ray is not started here
    with pytest.raises(UserError, match="CUDA_VISIBLE_DEVICES"):
        executor(load_settings("executor=ray", "device=cuda:1")).__enter__()


@pytest.mark.parametrize("node", [None, SimpleNamespace(Node=object)], ids=["no module", "no method"])
def test_a_ray_that_cannot_be_kept_private_is_not_started(monkeypatch, caplog, node):
    """The Ray here is a stand-in, which has nothing to start."""
    constants = SimpleNamespace(ENABLE_RAY_CLUSTER=True)
    stand_ins = {"ray": SimpleNamespace(__spec__=object()), "ray._private.ray_constants": constants}
    for name, module in {**stand_ins, "ray._private.node": node}.items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "as it was")
    before = dict(os.environ)
    with executor(load_settings("executor=ray")) as mapper:
        assert mapper is map
    assert "done in this process" in caplog.text
    assert constants.ENABLE_RAY_CLUSTER and os.environ == before


def test_a_cluster_of_our_own_is_private_and_passes_on_results_and_mistakes():
    found = isolated(own_cluster)
    assert found["results"] == [3, 1, 2]
    assert found["listening"] == ["127.0.0.1"] and not found["dashboards"]
    mistake, lost, unreachable = found["errors"]
    assert mistake.startswith("A name has") and "lost a worker" in lost and "No Ray cluster answers" in unreachable


def test_two_nodes_that_lose_a_worker_give_the_local_results(tmp_path):
    files, differing, gap = against_one_process(tmp_path, 9, "gmm.components=64", "gmm.tolerance=0")
    assert (files, differing) == (9 * 3 + 2, []) and gap < 1e-4
