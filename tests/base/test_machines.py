"""Consoles, forks, threads, read-only homes and Ctrl-C."""

import subprocess
import sys
import threading
import time
import types

import jax
import numpy as np
import pytest

import bayesda
from bayesda._base import forking, progress
from bayesda._base.threads import interruptible, limited_to, thread_count, thread_map
from bayesda._metric.search import searcher
from bayesda._transport.simplex import pairs

posix = pytest.mark.skipif(sys.platform == "win32", reason="it needs fork and signals")


def test_output_is_utf8_whatever_the_console(words, tmp_path, run_python):
    bayesda.fit(words.rename(columns={"bank": "δ13C"})).save(tmp_path / "m")
    for arguments, expected in ((["--help"], "Λ"), (["export", str(tmp_path / "m")], "δ13C")):
        script = f"import sys, bayesda._cli.main as cli; sys.argv[1:] = {arguments}; cli.main()"
        assert expected in run_python(script, PYTHONIOENCODING="cp1252").stdout


@posix
@pytest.mark.slow
def test_multiprocessing_and_extra_host_devices(run_python):
    script = """
import multiprocessing, numpyro, bayesda
from bayesda._mixture import likelihood
numpyro.set_host_device_count(4)
del likelihood.sharded_statistics  # so EM must take the Numba pass
table = bayesda.synthetic_table(100)[0]
fit = bayesda.fit(table, "em")
fit.distances(table)
multiprocessing.set_start_method("fork")
with multiprocessing.Pool(1) as pool:
    print(pool.apply_async(fit.distances, [table[:2]]).get(60).shape)
    try:
        pool.apply_async(bayesda.fit, [table, "em"]).get(60)
    except RuntimeError as error:
        print(error)
"""
    shape, message = run_python(script).stdout.splitlines()
    assert shape == "(2, 2)"
    assert '"spawn"' in message


@pytest.mark.filterwarnings("ignore::bayesda.BayesdaWarning")
@pytest.mark.slow
def test_draws_survive_an_arviz_that_cannot_be_imported(words, monkeypatch):
    def unwritable():
        raise PermissionError

    monkeypatch.setattr("bayesda._fitting.arviz_data.arviz", unwritable)
    monkeypatch.setitem(sys.modules, "arviz", None)
    fit = bayesda.fit(words, "nuts", top=3, chains=1, warmup=200, draws=10, progress=False)
    assert fit.posterior["posterior"]["affinity"].shape == (1, 10, 4, 4)


def test_threads_share_their_callers_limit(model, words, monkeypatch):
    with limited_to(6):
        assert list(thread_map(lambda _: thread_count(), range(3))) == [2, 2, 2]
    seen, solve = set(), pairs.aligned
    monkeypatch.setattr(pairs, "aligned", lambda *x: (seen.add(thread_count()), solve(*x))[1])
    with limited_to(5):
        jax.jit(model.distances)(words[:60].to_numpy()).block_until_ready()
    assert seen == {5}


def test_a_dask_task_takes_one_core(model, words, monkeypatch):
    array = pytest.importorskip("dask.array").from_array(words[:20].to_numpy(), (10, 20))
    seen, solve = set(), pairs.pairwise
    monkeypatch.setattr(pairs, "pairwise", lambda *x: (seen.add(thread_count()), solve(*x))[1])
    model.distances(array).compute(scheduler="threads")
    assert seen == {1}


def test_a_slow_step_is_shown_inside_a_shown_one(monkeypatch):
    lines, printed = [], threading.Event()
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)

    def note(line, **_):
        lines.append(line)
        if "2 of 5" in line:
            printed.set()

    monkeypatch.setattr(progress, "print", note, raising=False)
    with progress.track("Alone") as advance:
        assert advance is progress.silent
    with progress.track("Outer", show=True), progress.track("Inner", 5) as advance:
        advance(2)
        assert printed.wait(30)
    assert lines[-1].startswith("Outer")


def test_a_line_says_what_is_left_or_what_it_waits_for(monkeypatch, capsys):
    now = [0.0]
    monkeypatch.setattr(progress, "time", types.SimpleNamespace(monotonic=lambda: now[0]))
    display = progress._Display()

    def line_at(seconds):
        now[0] = seconds
        display.draw()
        return capsys.readouterr().err.partition(" (")[0]

    with display.step("Resamples", 200) as advance:
        display._steps[0].started = 0.0
        advance(1)
        with progress.announce("compiling"):
            assert line_at(100).endswith("Resamples: compiling")
        advance(1)
        assert line_at(104) == "Resamples: 2 of 200"
        advance(2)
        assert line_at(108) == "Resamples: 4 of 200, about 7 min left"  # The wait is left out.
        advance(194)
        assert line_at(112) == "Resamples: 198 of 200, about 1 s left"


@pytest.mark.slow
@posix
def test_ctrl_c_ends_a_call_that_never_returns_to_python():
    script = """
import os, signal, threading, numba
from bayesda._cli.main import exit_on_ctrl_c
@numba.njit("float64(float64)", nogil=True)
def forever(x):
    while x > 0:
        x = x % 7 + 1
    return x
signal.signal(signal.SIGINT, signal.default_int_handler)
exit_on_ctrl_c()
threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
forever(1.0)
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=120).returncode == 130


def test_too_many_hits_are_refused(model, words, monkeypatch):
    monkeypatch.setattr(searcher, "_FEW_HITS", 1000)
    monkeypatch.setattr(searcher, "free_memory", lambda: 10_000)
    with pytest.raises(ValueError, match=r"of 300 queries have .* smaller radius"):
        model.nearest(words, words, radius=100)


@pytest.mark.slow
def test_a_distribution_is_sampled_as_an_argument_of_jit(model):
    totals = np.array([5, 70, 200_000])
    mixture, key = bayesda.DirichletMultinomialMixture(model.affinity, totals), jax.random.key(0)
    counts = jax.jit(lambda d: d.sample(key, (2000,)))(mixture)
    assert (counts.sum(axis=-1) == totals).all()
    np.testing.assert_allclose(
        counts.mean(axis=0) / totals[:, None], mixture.mean / totals[:, None], atol=0.015
    )


def test_a_parquet_column_of_lists_is_a_note(words, tmp_path):
    pytest.importorskip("pyarrow")
    words.assign(tags=[["a", "b"]] * 300, more=[{"k": 1}] * 300).to_parquet(tmp_path / "t.parquet")
    table = bayesda.read_table(tmp_path / "t.parquet")
    assert (table.shape, table.attrs["left_out"]) == (words.shape, ("tags", "more"))


def test_the_fork_guard_holds_if_jaxs_private_record_has_gone(monkeypatch):
    monkeypatch.setattr(forking, "_inherited", False)
    monkeypatch.setitem(sys.modules, "jax._src.xla_bridge", types.ModuleType("moved"))
    forking._after_fork()
    with pytest.raises(RuntimeError, match="spawn"):
        forking.check_not_forked()


def test_numba_switched_off_is_a_clear_error(run_python):
    script = """
import bayesda
table = bayesda.synthetic_table(50)[0]
try:
    bayesda.fit(table).distances(table)
except ValueError as error:
    print(error)
"""
    assert "NUMBA_DISABLE_JIT is set" in run_python(script, NUMBA_DISABLE_JIT="1").stdout


def test_no_wait_is_endless(monkeypatch):
    """On Windows, Ctrl-C cannot end one that is."""
    timeouts, wait, main = [], threading.Condition.wait, threading.current_thread()

    def noting(self, timeout=None):
        if threading.current_thread() is main and sys._getframe(2).f_code.co_name != "start":
            timeouts.append(timeout)
        return wait(self, timeout)

    monkeypatch.setattr(threading.Condition, "wait", noting)
    with limited_to(2):
        list(thread_map(time.sleep, [0.05] * 4))
    interruptible(lambda: time.sleep(0.05))
    assert timeouts
    assert None not in timeouts
