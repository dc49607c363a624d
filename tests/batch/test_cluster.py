import json
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from npusim.batch import parcel
from npusim.batch.suite import Journal
from tests.support import EXAMPLES, add_kernel

distributed = pytest.importorskip("distributed")
LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two worker processes on loopback, each in a folder of its own."""
    with ExitStack() as stack:
        local = stack.enter_context(distributed.LocalCluster(n_workers=0, **LOOPBACK))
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


def lose_after_one_case(cli, address, timeout):
    """Runs four cases, and gives the messages of the three that are lost."""
    for repeats, name in enumerate("abcd", 1):
        Path(f"{name}.pto").write_text(add_kernel(repeats=repeats))
    words, outputs = ("suite", ".", "--scheduler", address, "--timeout", timeout, "--json", "-"), []
    suite = threading.Thread(target=lambda: outputs.append(cli(*words)), daemon=True)
    suite.start()
    suite.join(90)
    assert outputs, "the suite still waits"
    first, *others = json.loads(outputs[0].out)["cases"]
    assert (outputs[0].code, first["passed"], len(others)) == (1, True, 3)
    assert "Traceback" not in outputs[0].err
    assert cli("suite", ".").out.endswith("4 passed, 0 failed (1 from an interrupted run)\n")
    return {case["failures"][0]["message"] for case in others}


def test_a_suite_outlasts_its_last_worker(cli, in_process, monkeypatch):
    """The worker is a thread of this process, and closes in the middle of the second job."""
    real, calls, ended = parcel._supervise, [], threading.Event()
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, processes=False, **LOOPBACK
    ) as local:

        def fatal(*args):
            calls.append(args)
            if len(calls) == 2:
                local.loop.add_callback(local.workers[0].close, executor_wait=False)
                ended.wait(120)
                return 1
            return real(*args)

        monkeypatch.setattr(parcel, "_supervise", fatal)
        try:
            (reason,) = lose_after_one_case(cli, local.scheduler_address, 1)
        finally:
            ended.set()
        assert reason == f"the scheduler at {local.scheduler_address} has had no workers for 1 s"


def test_a_suite_outlasts_its_scheduler(cli, in_process, monkeypatch):
    local = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    with ExitStack() as stack:

        def start(program, *words):
            command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *local, *words]
            process = subprocess.Popen(
                [*command, "--scheduler-file=s.json"], stderr=subprocess.DEVNULL
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", "--port=0")
        start("worker", "--nthreads=1", "--no-nanny", "--local-directory=.")
        with distributed.Client(
            scheduler_file="s.json", timeout=120, set_as_default=False
        ) as client:
            address = client.scheduler.address
        add = Journal.add

        def fatal(*args):
            add(*args)
            scheduler.kill()
            monkeypatch.setattr("npusim.batch.cluster.CONNECT_SECONDS", 1)

        monkeypatch.setattr(Journal, "add", fatal)
        (reason,) = lose_after_one_case(cli, address, 80)
    assert reason == f"the connection to the scheduler at {address} was lost"
