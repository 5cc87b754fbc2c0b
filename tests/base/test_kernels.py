"""The compiler of the kernels, its cache, and ``bayesda compile``."""

import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import bayesda
from bayesda._kernels import cache, compiling
from bayesda._kernels.compiling import kernel, routine, step
from bayesda._transport.simplex import solver

PACKAGE = Path(bayesda.__file__).parent


class Inner(NamedTuple):
    flags: np.ndarray
    factor: float


class Outer(NamedTuple):
    table: np.ndarray
    inner: Inner


@step
def lowest(row):
    return min(row[0], row[len(row) - 1])


@routine
def doubled(x: float) -> float:
    return 2 * x


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(
        compiling, "_machine_code", functools.cache(compiling._machine_code.__wrapped__)
    )
    return lambda: sorted(path.name.split("-")[0] for path in tmp_path.glob("*/*"))


def test_a_kernel_sees_arrays_and_records_as_numpy_does(empty_cache):
    def gather(record, out):
        table = record.table
        for i in range(len(table)):
            difference = table[i, 1, 0] - table.flat[table.size - 1]  # In uint16 this would wrap.
            out[i, 0] = (
                difference * record.inner.factor if record.inner.flags[i] else table.shape[2]
            )
            out[i][1] = lowest(table[i, 1])

    table, out = np.arange(24, dtype=np.uint16).reshape(2, 3, 4), np.zeros((2, 2))
    compiled, record = kernel(gather), Outer(table, Inner(np.array([True, False]), 0.5))
    compiled(record, out)
    assert_array_equal(out, [[-9.5, 4], [4, 16]])
    table.setflags(write=False)
    compiled(record, out)
    assert empty_cache() == ["test_kernels.gather"]  # A read-only array needs no code of its own.
    with pytest.raises(TypeError, match="C-contiguous"):
        compiled(record, out.T)


def test_a_routine_waits_for_its_first_call_and_ctrl_c_loses_only_that(empty_cache, monkeypatch):
    @kernel
    def maybe_doubled(x):
        return doubled(x) if x > 0 else x

    def interrupt(*_):
        raise KeyboardInterrupt

    assert maybe_doubled(-1.5) == -1.5
    with monkeypatch.context() as patch:
        patch.setattr(compiling, "compile_as", interrupt)
        with pytest.raises(KeyboardInterrupt):
            maybe_doubled(1.5)
    assert empty_cache() == ["test_kernels.maybe_doubled"]
    assert maybe_doubled(1.5) == 3
    assert empty_cache() == ["test_kernels.doubled", "test_kernels.maybe_doubled"]


def test_a_kernel_runs_where_nothing_can_be_cached(tmp_path, monkeypatch, cli):
    def double(x):
        return 2 * x

    (tmp_path / "file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "file"))
    assert kernel(double)(4) == 8
    code, _, said = cli("compile")
    assert code == 1
    assert "Set NUMBA_CACHE_DIR" in said


@pytest.mark.parametrize("fault", ["empty", "cut short", "overwritten", "open file", "open folder"])
def test_a_file_that_is_damaged_or_open_to_others_is_not_run(fault, empty_cache, tmp_path):
    def new_double():
        return lambda x: 2 * x

    assert kernel(new_double())(4) == 8
    (path,) = tmp_path.rglob("*.kernel")
    assert cache.load(path.name) is not None
    code = path.read_bytes()
    spoiled = {
        "empty": b"",
        "cut short": code[:-99],
        "overwritten": code[:999] + b"?" + code[1000:],
    }
    path.write_bytes(spoiled.get(fault, code))
    if "open" in fault:
        (path if fault == "open file" else path.parent).chmod(0o777)
    assert cache.load(path.name) is None or (os.name == "nt" and "open" in fault)
    assert kernel(new_double())(4) == 8
    assert cache.load(path.name) is not None or fault == "open folder"


def test_a_kernels_cache_is_named_after_all_that_it_is_built_from(tmp_path, monkeypatch):
    copy = shutil.copytree(PACKAGE, tmp_path / "bayesda", ignore=shutil.ignore_patterns("__py*"))
    monkeypatch.setattr(cache, "_ROOT", tmp_path)
    digest = functools.partial(cache.source_digest.__wrapped__, solver.__name__)
    assert digest() is None  # These files are newer than the code that is running.
    monkeypatch.setattr(cache, "IMPORTED_AT", float("inf"))
    for name in ("simd_int16", "buffers", "pipeline", "euler_tour", "workspace", "cost"):
        before, (path,) = digest(), [*copy.glob(f"_[kt]*/**/{name}.py")]
        path.write_text(path.read_text(encoding="utf-8") + "# edited\n", encoding="utf-8")
        assert digest() != before, name
    before = digest()
    (copy / "_cli" / "main.py").write_text("")
    assert digest() == before


# Root may write anywhere, so the script also has every folder say that it is read-only.
USES = """
import os, warnings, jax, numpy as np, bayesda
from scipy import sparse
from bayesda._kernels import compiling

assert "site" in bayesda.__file__
os.access = lambda *_: False
del compiling.compile_as
warnings.simplefilter("ignore")
table, themes, _ = bayesda.synthetic_table(100)
rng = np.random.default_rng(1)
for fit in (bayesda.fit(table), bayesda.fit(table, "em"), bayesda.fit(table, "coordinates")):
    fit.index(table).save("index")
    bayesda.load_index("index").nearest(table[:3])
    fit.compare(table, themes, permutations=9)
    jax.grad(lambda x: fit.distances(x).sum())(table[:3].to_numpy(float))
points, rows = rng.random((400, 2)), rng.poisson(1, (6, 400))
for cost in (points, points[:, 0], np.ceil(9 * points)):
    for metric in (bayesda.Metric.from_coordinates(cost, x) for x in (False, True)):
        for x in (np.asfortranarray(rows, np.float32), sparse.csr_array(rows)):
            metric.distances(x), metric.nearest(x, x, 2), metric.embed(x)
        metric.transport_plan(rows[0], rows[1]), bayesda.emd(rows[0], rows[1], metric.ground_cost)
"""


@pytest.mark.slow
def test_nothing_compiles_after_compile_even_in_a_read_only_copy(tmp_path):
    def run(folder, *arguments):
        variables = {"PYTHONPATH": str(folder), "NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": "home"}
        command = [sys.executable, *arguments]
        subprocess.run(command, cwd=tmp_path, env=os.environ | variables, check=True)

    built, site = tmp_path / "built", tmp_path / "site"
    shutil.copytree(PACKAGE, built / "bayesda", ignore=shutil.ignore_patterns("__py*"))
    run(built, "-m", "bayesda", "compile")
    marked = re.compile(r"^@(?:kernel|unchecked_kernel|routine)\ndef (\w+)", re.M)
    assert {path.name.split("-")[0] for path in built.rglob("*.kernel")} == {
        f"{path.stem}.{name}"
        for path in PACKAGE.rglob("*.py")
        for name in marked.findall(path.read_text(encoding="utf-8"))
    }
    shutil.copytree(built, site, copy_function=shutil.copyfile)  # which changes the time stamps
    shutil.rmtree(built)
    run(site, "-c", USES)
