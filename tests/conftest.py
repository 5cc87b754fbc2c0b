import importlib.util
import math
import os
import subprocess
import sys
from pathlib import Path

import jax
import jaxtyping
import pytest

# pytest-xdist's workers inherit this. They fill the cores already, and BLAS's idle threads spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# Check the annotated shapes. The hook has to be in place before the package is imported.
PACKAGE = Path(importlib.util.find_spec("bayesda").origin).parent
ANNOTATED = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
    for path in PACKAGE.rglob("*.py")
    if "from jaxtyping" in path.read_text(encoding="utf-8")
]
jaxtyping.install_import_hook(ANNOTATED, "beartype.beartype")

import bayesda  # noqa: E402
from bayesda._base import progress  # noqa: E402
from bayesda._cli.main import main  # noqa: E402

DATA = Path(os.environ.get("BAYESDA_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("the benchmark tables are not here; set BAYESDA_DATA to their folder")
    return DATA


@pytest.fixture(scope="session")
def words():
    """300 rows of counts over 20 named bins."""
    return bayesda.synthetic_table(300)[0]


@pytest.fixture(scope="session")
def themes():
    return bayesda.synthetic_table(300)[1]


@pytest.fixture(scope="session")
def model(words):
    return bayesda.fit(words, method="em")


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command in a scratch folder. Returns the exit code, the output and the errors."""
    monkeypatch.chdir(tmp_path)
    # Otherwise a busy machine would add lines of progress to the errors.
    monkeypatch.setattr(progress, "_PATIENCE", math.inf)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def run_python():
    """Run a script in a fresh process, with more environment variables."""

    def run(script, **variables):
        command, env = [sys.executable, "-c", script], os.environ | variables
        done = subprocess.run(command, env=env, capture_output=True, encoding="utf-8", timeout=200)
        assert done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def skbio():
    module = pytest.importorskip("skbio")
    jax.config.update("jax_enable_x64", False)  # importing scikit-bio switches it on for good
    return module
