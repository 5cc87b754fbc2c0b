import pickle

import numpy as np
import pytest
from helpers import contents
from numpy.testing import assert_equal

import bayesda
from bayesda._base import archive


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "model")
    return tmp_path / "model"


def test_round_trip(model, words, saved):
    loaded = bayesda.load(saved)
    assert_equal(contents(loaded), contents(model))
    assert_equal(loaded.distances(words), model.distances(words))
    assert_equal(loaded.log_likelihood(words), model.log_likelihood(words))


def test_truncated_and_damaged_files(saved):
    whole = saved.read_bytes()
    flipped = whole[:2000] + bytes([whole[2000] ^ 1]) + whole[2001:]
    for content in (whole[:10], whole[: len(whole) // 2], whole[:-5], flipped):
        saved.write_bytes(content)
        with pytest.raises(ValueError, match="truncated or damaged"):
            bayesda.load(saved)


def test_foreign_files(tmp_path):
    np.savez(tmp_path / "arrays.npz", affinity=np.eye(2))
    (tmp_path / "pickle").write_bytes(pickle.dumps({}))
    (tmp_path / "empty").touch()
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match="not a bayesda model"):
            bayesda.load(path)


def test_a_newer_file(model, saved, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(archive, "VERSION", 99)
        model.save(saved)
    with pytest.raises(ValueError, match="version 99, from a newer bayesda"):
        bayesda.load(saved)


def test_an_interrupted_save_leaves_the_old_file(model, saved, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    before = saved.read_bytes()
    monkeypatch.setattr(np.lib.format, "write_array", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]
