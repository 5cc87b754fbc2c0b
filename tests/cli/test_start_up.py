"""What a fresh process imports, and what it says while it waits."""

import os
import subprocess
import sys

import pytest


def run(code, folder, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done


def test_help_needs_no_numerical_library(tmp_path):
    code = "import sys, bayesda._cli.main; print({'jax', 'numpy', 'pandas'} & set(sys.modules))"
    assert run(code, tmp_path).stdout == "set()\n"


def test_work_that_needs_no_jax_does_not_import_it(words, tmp_path):
    words.to_csv(tmp_path / "t.csv")
    code = """
import sys, bayesda
from bayesda._cli.main import main

def command(line):
    try:
        main(line.split())
    except SystemExit as stop:
        assert not stop.code

for method in ("moments", "profiles", "auto"):
    command(f"fit t.csv -o m --method {method}")
command("export m -o a.tsv")
assert not {"numba", "scipy.special"} & set(sys.modules)
command("distances m t.csv -o d.tsv")
command("search m t.csv -o s.tsv")
fit, table = bayesda.load("m"), bayesda.read_table("t.csv")
fit.index(table).save("i")
bayesda.load_index("i").nearest(table[:2])
bayesda.pairwise_emd(table[:2], None, bayesda.ground_cost(fit.affinity))
assert not {"jax", "scipy.stats", "sklearn", "matplotlib"} & set(sys.modules)  # a second each
"""
    run(code, tmp_path)


@pytest.mark.slow
def test_only_traced_numba_needs_buffer_callback(tmp_path):
    code = """
import sys, jax, numpy, bayesda
sys.modules["jax.experimental.buffer_callback"] = None
[getattr(bayesda, name) for name in ("solve_exact", "em", "fit")]
x, cost = numpy.eye(2), 1 - numpy.eye(2)
assert jax.jit(lambda x: bayesda.emd(*x, cost, backend="jax"))(x) == bayesda.emd(*x, cost) == 1
try:
    jax.jit(lambda x: bayesda.emd(*x, cost))(x)
except ImportError as error:
    print(error)
"""
    assert "backend='jax'" in run(code, tmp_path).stdout


def test_compiling_is_announced_once_and_only_the_first_time(tmp_path):
    code = """
import numpy
from bayesda._transport.cost_kernels import has_shortcut, relax
has_shortcut(numpy.eye(2), 0, 1.0), relax(numpy.eye(2), 0, numpy.ones(2))
"""
    first, second = (run(code, tmp_path, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert (first.stderr.count("compiling"), first.stdout, second.stderr) == (1, "", "")
