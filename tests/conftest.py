import os
from pathlib import Path

import jax
import pytest

import bayesda
from bayesda._cli.main import main
from bayesda._evaluation.synthetic import synthetic_table

# The tests' arrays are tiny, so nearly all of their time would go to XLA's optimiser.
jax.config.update("jax_disable_most_optimizations", True)

DATA = Path(os.environ.get("BAYESDA_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("the benchmark tables are not here; set BAYESDA_DATA to their folder")
    return DATA


@pytest.fixture(scope="session")
def words():
    """300 rows of counts over 20 named bins."""
    return synthetic_table(300)[0]


@pytest.fixture(scope="session")
def themes():
    return synthetic_table(300)[1]


@pytest.fixture(scope="session")
def model(words):
    return bayesda.fit(words, method="em")


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command in a scratch folder. Returns the exit code, the output and the errors."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        return stop.value.code, *capsys.readouterr()

    return run
