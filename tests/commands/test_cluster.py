"""`--scheduler`, on loopback clusters whose workers the tests start as a user would."""

import os
import shutil
import signal
import subprocess
import sys
from ast import literal_eval
from contextlib import suppress
from copy import deepcopy

import psutil
import pytest

from devkit.gated import command_for
from tests.support import LAYERS, ROOT, WHGFUZZ, findings_in, is_running, wait_until
from whgfuzz import __version__
from whgfuzz._files.kept import read_kept

distributed = pytest.importorskip("distributed")

GENERATE = "generate", "-o", "out", "--family", "random", "--count", 10
NANNYS = "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MALLOC_TRIM_THRESHOLD_", "PYTHONHASHSEED"
# An in-process cluster of another test leaves Dask's variables in this process.
CLEAN = {name: value for name, value in os.environ.items() if name not in NANNYS and "DASK" not in name}


@pytest.fixture
def scheduler():
    options = {"n_workers": 0, "dashboard_address": None, "silence_logs": 50, "scheduler_port": 0}
    with distributed.LocalCluster(host="127.0.0.1", **options) as cluster:
        yield cluster.scheduler


@pytest.fixture
def add_worker(scheduler, tmp_path):
    """`prelude` is Python that runs in the worker first. Returns the worker's address."""
    started = []

    def add(*, prelude="", nanny=False, environment=CLEAN):
        script = f"{prelude}\nfrom distributed.cli.dask_worker import main; main()"
        options = ["--host", "127.0.0.1", "--nthreads", "1", "--no-dashboard", "--nanny" if nanny else "--no-nanny"]
        command = [sys.executable, "-c", script, scheduler.address, *options]
        started.append(psutil.Popen(command, cwd=tmp_path, env=environment, stderr=subprocess.DEVNULL))
        wait_until(lambda: scheduler.workers)
        return next(iter(scheduler.workers))

    yield add
    for worker in started:
        for process in worker, *worker.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        worker.wait()


def test_a_target_gets_the_users_environment(cli, scheduler, add_worker, tmp_path):
    # The first is also Dask's value, and the second is one that Dask replaces.
    users = CLEAN | {"MKL_NUM_THREADS": "1", "PYTHONHASHSEED": "7", "OPENBLAS_NUM_THREADS": "3"}
    add_worker(nanny=True, environment=users)
    record = "import os, sys; open(sys.argv[1], 'w').write(repr(dict(os.environ))); os.execv(sys.argv[2], sys.argv[2:])"
    target = sys.executable, "-c", record, tmp_path / "seen", *WHGFUZZ, "serve"
    cli("fuzz", "-o", "out", "--scheduler", scheduler.address, "--seed", 1, "--count", 1, "--", *target)
    seen = literal_eval((tmp_path / "seen").read_text())
    # Python sets LC_CTYPE for itself in the C locale.
    differing = {name for name in {*seen, *users} if seen.get(name) != users.get(name)} - {"LC_CTYPE"}
    assert differing == {"WHGFUZZ_TARGET"}


@pytest.mark.parametrize(("package", "named"), [("distributed", "distributed 2.1"), ("python", "Python 2.1")])
def test_other_versions_on_the_scheduler_are_an_error(cli, scheduler, package, named):
    report = deepcopy(distributed.versions.get_versions())
    report["packages"][package] = "2.1"
    scheduler.handlers["versions"] = lambda packages=None: report
    error = cli(*GENERATE, "--scheduler", scheduler.address, code=2).stderr
    assert f"the Dask scheduler at {scheduler.address} has {named} where this has" in error


def test_a_worker_without_whgfuzz_is_named(cli, scheduler, add_worker):
    worker = add_worker(prelude="import sys; sys.modules['whgfuzz'] = None")
    assert f"{worker}: cannot import whgfuzz" in cli(*GENERATE, "--scheduler", scheduler.address, code=2).stderr
    assert worker in scheduler.workers


def test_a_release_with_other_modules_is_named_even_if_it_joins_late(scheduler, add_worker, tmp_path):
    (tmp_path / "other/whgfuzz").mkdir(parents=True)
    (tmp_path / "other/whgfuzz/__init__.py").write_text(f"__version__ = {__version__!r}")
    command = [*WHGFUZZ, *map(str, GENERATE), "--scheduler", scheduler.address]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as client:
        wait_until(lambda: scheduler.tasks or client.poll() is not None)
        worker = add_worker(prelude="import sys; sys.path.insert(0, 'other')")
        _, error = client.communicate(timeout=120)
    assert client.returncode == 2 and error.startswith(f"error: the Dask worker {worker}: has whgfuzz {__version__}")


def test_other_source_under_the_same_version_is_an_error(cli, scheduler, add_worker, tmp_path):
    shutil.copytree(ROOT / "strategies", tmp_path / "other")
    (tmp_path / "other/whgfuzz_strategies/extra.py").write_text("")
    add_worker(prelude="import sys; sys.path.insert(0, 'other')")
    assert "install the same release" in cli(*GENERATE, "--scheduler", scheduler.address, code=2).stderr


def heed_ctrl_c():
    """A shell starts a background job with it ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.slow
def test_the_target_ends_with_the_command(scheduler, add_worker, tmp_path):
    add_worker()
    for how in signal.SIGINT, signal.SIGTERM, signal.SIGKILL:
        pids = tmp_path / f"{how.name}.pids"
        target = "sh", "-c", 'echo $$ >> "$0"; exec sleep 600', pids
        options = "--scheduler", scheduler.address, "--seed", "1", "--timeout", "600"
        command = [*WHGFUZZ, "fuzz", "-o", how.name, *options, "--", *target]
        with subprocess.Popen(command, cwd=tmp_path, preexec_fn=heed_ctrl_c) as client:
            wait_until(lambda pids=pids: pids.exists() and pids.read_text())
            client.send_signal(how)
        (pid,) = pids.read_text().split()
        wait_until(lambda pid=pid: not is_running(pid))
        # The worker has one thread, so this runs only when the task has ended.
        with distributed.Client(scheduler.address, set_as_default=False) as other:
            other.submit(int, pure=False).result(timeout=60)
        assert pids.read_text().split() == [pid]


def test_a_spec_reaches_a_worker_that_cannot_read_its_file(cli, scheduler, add_worker, tmp_path):
    add_worker()
    (tmp_path / "mine.py").write_text(
        LAYERS.read_text() + "\nimport pathlib\npathlib.Path(__file__).unlink(missing_ok=True)\n"
    )
    cli(*GENERATE, "--spec", "mine.py", "--ops", "pool", "--scheduler", scheduler.address)
    assert not (tmp_path / "mine.py").exists()
    assert "10 vectors verified, 0 differences" in cli("verify", "out", "--spec", LAYERS).stdout


@pytest.mark.slow
@pytest.mark.parametrize("is_on_a_cluster", [False, True])
def test_feedback_guides_workers_and_shards_too(cli, tmp_path, scheduler, add_worker, is_on_a_cluster):
    if is_on_a_cluster:
        add_worker()
    workers = ("--scheduler", scheduler.address) if is_on_a_cluster else ("--jobs", 2, "--shard", "2/2")
    target = command_for({"op": "conv", "when": [["multiplier_max", "=", 1518500250]]}, edges=0, constants=True)
    options = "--seed", 1, "--ops", "conv", "--count", 6000, "--max-findings", 1, "--shrink-time", 3
    cli("fuzz", "-o", "out", *options, *workers, "--", *target, code=1)
    assert any("multiplier 1518500250" in finding["graph"] for finding in findings_in(tmp_path / "out"))
    assert read_kept(tmp_path / "out").vectors
