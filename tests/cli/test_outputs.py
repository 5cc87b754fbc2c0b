"""An output never destroys an input or another output, and leaves nothing behind."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.main import get_command

import bayesda
from bayesda._base.atomic import replacing
from bayesda._cli.guards import is_output
from bayesda._cli.main import app

on_posix = pytest.mark.skipif(sys.platform == "win32", reason="it needs POSIX permissions")


@pytest.fixture
def study(cli, words, themes):
    table = words[:30].set_axis(pd.Index([f"s{k}" for k in range(30)], name="id"))
    table.to_csv("t.csv")
    pd.DataFrame({"group": themes[:30].to_numpy()}, table.index).to_csv("about.csv")
    bayesda.fit(table).save("m")
    return table


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def test_every_path_is_known_as_an_input_or_an_output():
    written = {
        x.opts[0]
        for command in get_command(app).commands.values()
        for x in command.params
        if is_output(command.annotations()[x.name])
    }
    assert written == {"--output", "--netcdf", "--save-index", "--trades", "--pairwise", "--curves"}


@pytest.mark.parametrize(
    "command",
    [
        "distances m t.csv --labels about.csv -o about.csv",
        "distances m t.csv -o ./t.csv",
        "search m t.csv --labels about.csv --label group --save-index about.csv",
        "search m t.csv --save-index m",
        "compare m t.csv --labels about.csv --label group --trades about.csv",
        "evaluate t.csv --model m --curves m",
        "fit notes -o notes/a.txt",
        pytest.param("embed m t.csv -o link.csv", marks=on_posix),
        pytest.param("embed m t.csv -o hard.csv", marks=on_posix),
    ],
)
def test_an_input_is_never_written(cli, study, command):
    Path("notes").mkdir()
    Path("notes/a.txt").write_text("apples and pears")
    if sys.platform != "win32":
        Path("link.csv").symlink_to("t.csv")
        Path("hard.csv").hardlink_to("t.csv")
    before = everything()
    code, _, errors = cli(*command.split())
    assert code == 1
    assert errors.startswith("error: will not write")  # Nothing was read first.
    assert everything() == before


@pytest.mark.parametrize(
    "command",
    [
        "fit t.csv --resamples 5 -o new --netcdf new",
        "compare t.csv --label group -o new --pairwise ./new",
        "evaluate t.csv --label group -o new --curves new",
        "search m t.csv -o new --save-index new",
    ],
)
def test_two_outputs_are_never_one_file(cli, study, command):
    code, _, errors = cli(*command.split())
    assert (code, Path("new").exists()) == (1, False)
    assert "will not write new twice" in errors


def test_a_removed_row_leaves_nothing_in_the_file(cli, study):
    fit = bayesda.load("m")
    fit.index(study).save("i")
    assert b'"s17"' in Path("i").read_bytes()
    assert cli("search", "i", "--remove", "s17")[0] == 0
    saved, index = Path("i").read_bytes(), bayesda.load_index("i")
    shares = fit.transform(study).loc["s17"].to_numpy()
    assert b"s17" not in saved
    assert shares[shares > 0].tobytes() not in saved
    assert list(index.ids[16:19]) == ["s16", None, "s18"]
    assert index.add(study.loc[["s17"]]).ids[-1] == "s17"


def test_a_removed_id_that_is_a_number_leaves_nothing_either(tmp_path):
    rows = pd.DataFrame(np.eye(3) + 1, [987654, 5, 6])
    bayesda.Metric(1 - np.eye(3)).index(rows).remove(["987654"]).save(tmp_path / "i")
    assert b"987654" not in (tmp_path / "i").read_bytes()
    assert bayesda.load_index(tmp_path / "i").ids.tolist() == [-1, 5, 6]


@on_posix
def test_a_killed_run_leaves_a_private_file_which_the_next_run_clears(tmp_path):
    target = tmp_path / "private"
    target.write_text("old")
    target.chmod(0o600)
    script = (
        "import os, sys; from bayesda._base.atomic import replacing\n"
        "with replacing(sys.argv[1]) as scratch: scratch.write_text('new'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, target]).returncode == 9
    (left,) = tmp_path.glob(".*/private")
    assert (mode(left), target.read_text()) == (0o600, "old")
    with replacing(target) as scratch:
        scratch.write_text("newer")
    assert (os.listdir(tmp_path), mode(target)) == (["private"], 0o600)


def test_a_scratch_file_that_is_in_use_is_not_cleared(tmp_path):
    with replacing(tmp_path / "a") as first, first.open("w") as file:
        with replacing(tmp_path / "a") as second:
            second.write_text("second")
        file.write("first")
    assert (tmp_path / "a").read_text() == "first"


@on_posix
@pytest.mark.parametrize("name", ["d.npy", "d.tsv"])
def test_a_long_run_keeps_its_work_as_private_as_its_target(cli, study, monkeypatch, name):
    from bayesda._metric import distance_file

    Path(name).touch(0o600)
    before, modes, move = everything(), {}, distance_file.move_onto

    def watched(finished, target):
        modes[finished] = mode(finished)
        move(finished, target)

    monkeypatch.setattr("bayesda._cli.distances._MOST_IN_MEMORY", 1)
    monkeypatch.setattr(distance_file, "move_onto", watched)
    assert cli("distances", "m", "t.csv", "-o", name)[0] == 0
    assert set(modes.values()) == {0o600}
    assert everything().keys() == before.keys()
