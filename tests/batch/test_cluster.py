import json
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import pytest

from tests.support import EXAMPLES

distributed = pytest.importorskip("distributed")


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two worker processes on loopback, each in a folder of its own."""
    with ExitStack() as stack:
        options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
        local = stack.enter_context(distributed.LocalCluster(n_workers=0, **options))
        client = stack.enter_context(distributed.Client(local, set_as_default=False))
        workers = []
        for name in ("doomed", "survivor"):
            (tmp_path / name).mkdir()
            command = [
                sys.executable,
                "-m",
                "distributed.cli.dask_worker",
                local.scheduler_address,
                "--name",
                name,
            ]
            command += ["--nthreads=1", "--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
            command += ["--dashboard-address=127.0.0.1:0", "--local-directory=."]
            workers.append(
                subprocess.Popen(command, cwd=tmp_path / name, stderr=subprocess.DEVNULL)
            )
            stack.callback(workers[-1].wait)
            stack.callback(workers[-1].kill)
        client.wait_for_workers(2, timeout=120)
        yield local, workers[0]


def results(output):
    assert output.code == 0, output.out
    return [case | {"seconds": None} for case in json.loads(output.out)["cases"]]


def test_the_examples_give_the_same_results_on_a_cluster_that_loses_a_worker(cli, cluster):
    local, doomed = cluster
    (state,) = (worker for worker in local.scheduler.workers.values() if worker.name == "doomed")

    def kill_while_busy():
        deadline = time.monotonic() + 120
        while not state.processing and time.monotonic() < deadline:
            time.sleep(0.01)
        doomed.kill()

    killer = threading.Thread(target=kill_while_busy)
    killer.start()
    remote = results(cli("suite", EXAMPLES, "--scheduler", local.scheduler_address, "--json", "-"))
    assert doomed.poll() is not None
    killer.join()
    assert remote == results(cli("suite", EXAMPLES, "--json", "-"))
