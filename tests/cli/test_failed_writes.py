"""A write that fails leaves the old file, and damage does not go unnoticed."""

import contextlib
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import bayesda
from bayesda._transport import cost, on_host


@contextlib.contextmanager
def files_of_at_most(size):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    "command",
    [
        "distances m t.csv -o out.npy",
        "distances m t.csv -o out.tsv",
        "distances m t.csv --format long -o out.csv.gz",
        "search m t.csv -o out.tsv",
        "export m -o out.tsv",
        "evaluate t.csv --label theme --curves out.tsv",
        "report m -o out.html",
        "fit t.csv -o out.model",
        f"fit t.csv --resamples 3 -o {os.devnull} --netcdf out.nc",
    ],
)
@pytest.mark.slow
def test_a_write_that_falls_just_short(cli, model, words, themes, command):
    words[:100].assign(theme=themes).to_csv("t.csv")
    model.save("m")
    assert cli(*command.split())[0] == 0
    out = Path(command.split()[-1])
    size = out.stat().st_size
    out.write_text("an earlier result")
    with files_of_at_most(size - 40):
        code, _, err = cli(*command.split())
    assert (code, out.read_text()) == (1, "an earlier result")
    assert f"error: {out}: File too large" in err
    assert cli(*command.split())[0] == 0
    assert sorted(os.listdir()) == ["m", out.name, "t.csv"]


def test_an_index_that_falls_just_short(model, words, tmp_path):
    index, path = model.index(words), tmp_path / "index"
    index.save(path)
    before = path.read_bytes()
    with files_of_at_most(len(before) - 1), pytest.raises(OSError, match="too large"):
        index.save(path)
    assert path.read_bytes() == before


def test_a_second_writer_is_refused(model, words, tmp_path, monkeypatch):
    path, expected, solve = tmp_path / "d.npy", model.distances(words[:9]), on_host.distances

    def meanwhile(*arguments, **options):
        with pytest.raises(ValueError, match="another run is writing"):
            model.write_distances(path, words[9:18])
        return solve(*arguments, **options)

    monkeypatch.setattr(on_host, "distances", meanwhile)
    model.write_distances(path, words[:9])
    assert_array_equal(np.load(path), expected)


@pytest.mark.skipif(sys.platform == "win32", reason="links need privileges there")
def test_a_link_is_written_through(model, words, tmp_path):
    (tmp_path / "link.npy").symlink_to("real.npy")
    model.write_distances(tmp_path / "link.npy", words[:3])
    assert np.load(tmp_path / "real.npy").shape == (3, 3)


def test_a_flipped_bit_is_refused_or_changes_nothing(model, words, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "file"
    for saved, load, ask in (
        (model.index(words[:40]), bayesda.load_index, lambda x: x.nearest(words[:40])),
        (model, bayesda.load, lambda x: x.affinity + x.ground_cost),
    ):
        saved.save(path)
        whole, expected, refused = path.read_bytes(), ask(saved), 0
        for k, at in enumerate(rng.integers(len(whole), size=150)):
            damaged = bytearray(whole)
            damaged[at] ^= 1 << k % 8
            (copy := tmp_path / f"{load.__name__}{k}").write_bytes(damaged)
            try:
                assert_array_equal(ask(load(copy)), expected)
            except ValueError:
                refused += 1
        assert refused > 120


def test_what_was_saved_is_not_checked_for_a_metric_again(model, words, tmp_path, monkeypatch):
    model.save(tmp_path / "model")
    model.index(words).save(tmp_path / "index")
    monkeypatch.delattr(cost, "_obeys_triangle")
    expected = bayesda.load(tmp_path / "model").nearest(words[:3], words)
    for options in ({"verify": False}, {"mmap": False}):
        index = bayesda.load_index(tmp_path / "index", **options)
        assert_array_equal(index.nearest(words[:3]), expected)


@pytest.mark.slow
def test_exact_ids_reach_scikit_bio(cli, model, words, skbio):
    ids = ["#1", "-80C_a", '5" core', "=1+1"]
    model.save("m")
    words[:4].set_axis(ids).to_csv("t.csv")
    assert "--exact-ids" in cli("distances", "m", "t.csv")[2]
    flags = "--exact-ids", "--solver", "sinkhorn", "-o", "d.tsv"
    assert "warning" not in cli("distances", "m", "t.csv", *flags)[2]
    found = skbio.DistanceMatrix.read("d.tsv").filter(ids).data
    np.testing.assert_allclose(found, model.distances(words[:4]), rtol=0.03)
