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
        typer.Argument(metavar="COSTS", help="A row for each bin, which starts with its name."),
    ],
    output: Annotated[Path, output_option("The metric file to write.", "--output", "-o")],
    coordinates: Annotated[
        bool, option("The rows are points, and the cost is their distance.", "--coordinates")
    ] = False,
    word_vectors: Annotated[
        bool, option("The same, as GloVe, word2vec or fastText write text.", "--word-vectors")
    ] = False,
    header: Annotated[bool | None, option("Whether the first row names the columns.")] = None,
    sep: Annotated[str | None, option("The separator, if it is not found.")] = None,
    decimal: Annotated[str | None, option("The decimal mark, . or ,")] = None,
    encoding: Annotated[str, option("The text's encoding.")] = "utf-8",
    sheet: Annotated[str | None, option("The Excel sheet, or the array of a .npz.")] = None,
) -> None:
    """Make a metric file from your own costs between bins, or from their coordinates."""
    from bayesda._files.costs import read_costs, read_word_vectors

    layout = Layout(sep=sep, decimal=decimal, encoding=encoding, header=header, sheet=sheet)
    if word_vectors:
        for_tables = {"--header": header is not None, "--sep": sep, "--decimal": decimal}
        refuse(for_tables | {"--sheet": sheet}, "word vectors have one fixed layout")
        table = read_word_vectors(costs, encoding)
        coordinates = True
    else:
        table = read_costs(costs, layout, square=not coordinates)
    say(
        f"Read {len(table):,} bins × {table.shape[1]:,} {'coordinates' if coordinates else 'costs'}"
    )
    made = bayesda.Metric.from_coordinates(table) if coordinates else bayesda.Metric(table)
    made.save(output)
    print(made)
    say(f"Saved {output}")
