"""The command ``bayesda metric``."""

from pathlib import Path
from typing import Annotated

import typer

import bayesda
from bayesda._cli.guards import refuse
from bayesda._cli.options import option, output_option, say
from bayesda._files.layout import Layout


def metric(
    costs: Annotated[
        Path,
        typer.Argument(
            metavar="COSTS", help="A row for each bin, which starts with its name; or a tree."
        ),
    ],
    output: Annotated[Path, output_option("The metric file to write.", "--output", "-o")],
    coordinates: Annotated[
        bool, option("The rows are points, and the cost is their distance.", "--coordinates")
    ] = False,
    word_vectors: Annotated[
        bool, option("The same, as GloVe, word2vec or fastText write text.", "--word-vectors")
    ] = False,
    tree: Annotated[
        bool, option("It is a phylogeny, in Newick or a .qza: weighted UniFrac.", "--tree")
    ] = False,
    squared: Annotated[bool, option("Square the distance between points.", "--squared")] = False,
    header: Annotated[bool | None, option("Whether the first row names the columns.")] = None,
    sep: Annotated[str | None, option("The separator, if it is not found.")] = None,
    decimal: Annotated[str | None, option("The decimal mark, . or ,")] = None,
    encoding: Annotated[str, option("The text's encoding.")] = "utf-8",
    sheet: Annotated[str | None, option("The Excel sheet, or the array of a .npz.")] = None,
) -> None:
    """Make a metric file from your own costs between bins, their coordinates, or a tree."""
    from bayesda._files.costs import read_costs, read_word_vectors

    layout = Layout(sep=sep, decimal=decimal, encoding=encoding, header=header, sheet=sheet)
    for_tables = {
        "--header": header is not None,
        "--sep": sep,
        "--decimal": decimal,
        "--sheet": sheet,
    }
    if tree:
        for_points = {"--coordinates": coordinates, "--word-vectors": word_vectors}
        others = {"--squared": squared, "--encoding": encoding != "utf-8"}
        refuse(for_tables | for_points | others, "a tree has one fixed layout, in UTF-8")
        made = bayesda.Metric.from_tree(costs)
        say(f"Read a tree of {len(made.bins):,} tips")
    elif word_vectors or coordinates:
        if word_vectors:
            refuse(for_tables, "word vectors have one fixed layout")
            points = read_word_vectors(costs, encoding)
        else:
            points = read_costs(costs, layout, square=False)
        say(f"Read {len(points):,} bins × {points.shape[1]:,} coordinates")
        made = bayesda.Metric.from_coordinates(points, squared)
    else:
        refuse(
            {"--squared": squared}, "it is for --coordinates, and a table of costs is used as it is"
        )
        table = read_costs(costs, layout, square=True)
        say(f"Read {len(table):,} bins × {table.shape[1]:,} costs")
        made = bayesda.Metric(table)
    made.save(output)
    print(made)
    say(f"Saved {output}")
