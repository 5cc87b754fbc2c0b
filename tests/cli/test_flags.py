"""Every flag of every command is obeyed or refused.

The flags come from the command line's own table, so a new one fails here until it has an example.
Each example must change what a command does, or stop it.
"""

import html
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.main import get_command

import bayesda
from bayesda._cli.main import app

pytestmark = pytest.mark.filterwarnings("ignore::bayesda.BayesdaWarning")

COMMANDS = get_command(app).commands

#: Each way in which a command can be used.
USES = [
    "demo",
    "compile",
    "fit t.csv --method moments -o out.model",
    "metric costs.csv -o out.model",
    "metric costs.npy -o out.model",
    "metric vectors.txt --word-vectors -o out.model",
    "metric tree.nwk --tree -o out.model",
    "distances m.model t.csv",
    "distances m.model t.csv -o out.npy",
    "search m.model t.csv",
    "search m.model t.csv --save-index out.index",
    "search i.index",
    "search i.index t.csv",
    "search i.index --add t.csv",
    "embed m.model t.csv",
    "embed m.model t.csv -o out.npy",
    "ordinate m.model t.csv",
    "compare t.csv --label group",
    "compare m.model t.csv --label group",
    "evaluate t.csv --label group",
    "evaluate t.csv --label group --model m.model",
    "export m.model",
    "export m.model --what pairs",
    "report m.model -o out.html",
    "report m.model --table t.csv -o out.html",
    "report t.csv --label group --resamples 0 -o out.html",
]

#: What follows each flag. Many values are ones that could not be obeyed, and so must be refused.
EXAMPLES = {
    **dict.fromkeys(["--output", "--netcdf", "--trades", "--pairwise", "--curves"], "new.csv"),
    **dict.fromkeys(["--strata", "--covariates", "--weights"], "absent"),
    **dict.fromkeys(["--keep", "--stop-words", "--words-of"], "absent"),
    **dict.fromkeys(["--id", "--label", "--text", "--columns", "--drop"], "absent"),
    **dict.fromkeys(["--drop-samples", "--reference", "--sheet", "--remove", "--query"], "absent"),
    **dict.fromkeys(["--labels", "--model", "--distances", "--add", "--queries"], "absent.csv"),
    **dict.fromkeys(["--method", "--scale", "--likelihood", "--above-one", "--what"], "nonsense"),
    **dict.fromkeys(["--format", "--solver", "--unlabelled", "--backend", "--rank"], "nonsense"),
    **dict.fromkeys(["--repeats", "--decimal", "--encoding", "--rarefy", "--prior"], "nonsense"),
    **dict.fromkeys(["--zeros", "--resolution", "--start", "--tol", "--max-iter"], "-1"),
    **dict.fromkeys(["--restarts", "--chains", "--warmup", "--draws", "--target-accept"], "-1"),
    **dict.fromkeys(["--resamples", "--dimensions", "--radius", "--axes", "-k"], "-1"),
    **dict.fromkeys(["--permutations", "--max-q"], "-1"),
    "--scheduler": "nonsense://",
    "--save-index": "new.index",
    "--table": "absent.csv",
    "--taxonomy": "absent.csv",
    "--where": "group=a",
    "--long": "a,b,c",
    "--sep": ";",
    "--min-total": "1e9",
    "--min-prevalence": "1e9",
    "--top": "2",
    "--seed": "1",
}
#: Where a flag means something else.
EXAMPLES_FOR = {("evaluate", "--queries"): "-1", ("fit", "--seed"): "-1"}
#: A cell of the table that is unreadable without a switch.
CELLS = {"--blank-as-zero": "", "--below-detection": "<1"}


def flags_of(command):
    return [x for x in COMMANDS[command].params if x.param_type_name == "option"]


def arguments_for(command, flag):
    name = flag.opts[0]
    if not flag.is_flag:
        return [name, EXAMPLES_FOR.get((command, name)) or EXAMPLES[name]]
    is_on_already = flag.default is True or name == "--header"
    return [flag.secondary_opts[0] if is_on_already else name]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flags")
    counts = bayesda.synthetic_table(24)[0].iloc[:, :8] + np.arange(1, 9)
    # If depth went with the shares, its p-value would be the least possible under any --seed.
    counts = counts.mul(np.arange(24) % 5 + 1, axis=0)
    counts.index = pd.Index([f"=s{k}" for k in range(24)], name="id")  # as --exact-ids shows
    counts.columns = [f"={name}" for name in counts]
    counts.assign(group=list("ab") * 12).to_csv(folder / "t.csv")
    fit = bayesda.fit(counts)
    fit.save(folder / "m.model")
    fit.index(counts.rename(index=lambda name: f"{name}x")).save(folder / "i.index")
    fit.to_frame("ground_cost").to_csv(folder / "costs.csv")
    np.save(folder / "costs.npy", fit.ground_cost)
    (folder / "vectors.txt").write_text("a 1 2\nb 3 5\nc 4 4\n")
    (folder / "tree.nwk").write_text("(a:1,b:2,c:3);")
    return folder


def contents(path, command):
    """What a file says, apart from its record of the command that made it."""
    if path.suffix == ".model":
        model = bayesda.load(path)
        return model.bins, model.ground_cost.tobytes()
    if path.suffix == ".html":
        return html.unescape(path.read_text(encoding="utf-8")).replace(command, "")
    return path.read_bytes()


@pytest.fixture
def outcome(cli, files):
    def run(arguments, spoil=None):
        for path in Path().iterdir():
            path.unlink()
        shutil.copytree(files, ".", dirs_exist_ok=True)
        if spoil:
            spoil(pd.read_csv("t.csv", dtype=str)).to_csv("t.csv", index=False)
        code, printed, errors = cli(*arguments)
        assert code != 2, errors  # The parser refused it, so the command never saw it.
        command = shlex.join(["bayesda", *arguments])
        written = {x.name: contents(x, command) for x in Path().iterdir() if not code}
        return code, printed, written

    return run


def spoiler(name):
    """A change to the table, for the switches that do nothing to a clean one."""
    if name == "--absent-as-zero":
        return lambda table: table.drop(columns=table.columns[1])
    if name == "--independent":
        return lambda table: table.assign(who=table["group"] + (table.index // 6).astype(str))
    if name in CELLS:
        return lambda table: table.mask(
            np.arange(table.size).reshape(table.shape) == 1, CELLS[name]
        )
    return None


def test_every_command_is_used_and_every_flag_has_an_example():
    assert {use.split()[0] for use in USES} == set(COMMANDS)
    valued = {x.opts[0] for command in COMMANDS for x in flags_of(command) if not x.is_flag}
    assert valued == set(EXAMPLES)


@pytest.mark.slow
@pytest.mark.parametrize("use", USES)
def test_no_flag_is_ignored(outcome, use):
    command, *_ = arguments = use.split()
    usual, ignored = outcome(arguments), []
    assert usual[0] == 0
    for flag in flags_of(command):
        if set(flag.opts) & set(arguments):
            continue
        if flag.name == "coordinates" and "--word-vectors" in arguments:
            continue  # It says what is so already.
        spoil = spoiler(flag.opts[0])
        without = outcome(arguments, spoil) if spoil else usual
        if outcome([*arguments, *arguments_for(command, flag)], spoil) == without:
            ignored.append(flag.opts[0])
    assert not ignored


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("search i.index --where group=a", "--where cannot apply, because an index holds no"),
        ("search i.index --drop s0", "--drop cannot apply, because no table is read"),
        ("evaluate t.csv --label group --model m.model --method em", "--method cannot apply"),
        ("fit t.csv -o m --backend jax", "--backend cannot apply"),
        ("fit t.csv -o m --method coordinates --no-closure", "closure=False cannot apply"),
        ("fit t.csv -o m --top 3 --top 4", "--top was given 2 times"),
        ("distances m.model t.csv --solver sinkhorn --backend numba", "--backend numba cannot"),
        ("distances m.model t.csv --labels t.csv --label group", "only for --where"),
        ("report m.model --table t.csv -o r.html --reference a", "--reference cannot apply"),
    ],
)
def test_a_refusal_names_the_flag_and_the_reason(cli, files, command, message):
    shutil.copytree(files, ".", dirs_exist_ok=True)
    code, _, errors = cli(*command.split())
    assert code == 1
    assert message in errors


@pytest.mark.parametrize(
    ("method", "name"), [("auto", "dimensions"), ("moments", "closure"), ("em", "tol")]
)
def test_none_is_the_same_as_leaving_an_option_out(words, method, name):
    usual, found = bayesda.fit(words, method), bayesda.fit(words, method, **{name: None})
    assert (found.method, found.options) == (usual.method, usual.options)
    np.testing.assert_array_equal(found.ground_cost, usual.ground_cost)


@pytest.mark.parametrize("option", [{"closure": False}, {"above_one": "clip"}])
def test_coordinates_refuse_the_options_of_a_matrix(words, option):
    with pytest.raises(ValueError, match="cannot apply, because method 'coordinates'"):
        bayesda.fit(words, dimensions=3, **option)


def test_a_report_refuses_a_design_with_no_labels(model, words, themes, tmp_path):
    with pytest.raises(ValueError, match="'covariates' cannot apply"):
        bayesda.report(model, tmp_path / "r.html", words, covariates=themes)
    with pytest.raises(ValueError, match="strata need their table"):
        bayesda.report(model, tmp_path / "r.html", strata=themes)
