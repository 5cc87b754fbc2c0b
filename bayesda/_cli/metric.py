"""The command ``bayesda metric``."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import bayesda
from bayesda._cli.guards import refuse
from bayesda._cli.options import option, output_option, say
from bayesda._files.layout import Layout

if TYPE_CHECKING:
    import pandas as pd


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
    from_header: Annotated[
        bool,
        option("It is a table of samples, whose headings are sizes or the like.", "--from-header"),
    ] = False,
    log: Annotated[bool, option("Measure between the headings' logarithms.", "--log")] = False,
    squared: Annotated[bool, option("Square the distance between points.", "--squared")] = False,
    mirror: Annotated[
        bool | None, option("Whether a triangle of zeros stands for the other triangle.")
    ] = None,
    words_of: Annotated[
        Path | None, option("Keep only the vectors of this table's or folder's words.")
    ] = None,
    text: Annotated[str | None, option("That table's column of documents, or A,B.")] = None,
    header: Annotated[bool | None, option("Whether the first row names the columns.")] = None,
    sep: Annotated[str | None, option("The separator, if it is not found.")] = None,
    decimal: Annotated[str | None, option("The decimal mark, . or ,")] = None,
    encoding: Annotated[str, option("The text's encoding.")] = "utf-8",
    sheet: Annotated[str | None, option("The Excel sheet, or the array of a .npz.")] = None,
) -> None:
    """Make a metric file from your own costs between bins, their coordinates, or a tree."""
    from bayesda._files.cost_files import read_costs

    layout = Layout(sep=sep, decimal=decimal, encoding=encoding, header=header, sheet=sheet)
    for_tables = {
        "--header": header is not None,
        "--sep": sep,
        "--decimal": decimal,
        "--sheet": sheet,
    }
    if not from_header:
        refuse({"--log": log}, "it is for --from-header")
    if tree or coordinates or word_vectors or from_header:
        refuse({"--mirror": mirror is not None}, "it is for a square table of costs")
    if not word_vectors:
        refuse({"--words-of": words_of}, "it is for --word-vectors")
    if words_of is None:
        refuse({"--text": text}, "it names a column of --words-of")
    if from_header:
        from bayesda._files.reader import open_table

        kinds = {"--tree": tree, "--coordinates": coordinates, "--word-vectors": word_vectors}
        refuse(kinds | {"--no-header": header is False}, "--from-header reads the headings")
        samples = open_table(
            costs, dataclasses.replace(layout, header=True, as_it_stands=True, transpose=False)
        ).values
        made = bayesda.Metric.from_header(samples, log=log, squared=squared)
        say(f"Read {samples.width:,} bins, from {samples.names[0]} to {samples.names[-1]}")
    elif tree:
        for_points = {"--coordinates": coordinates, "--word-vectors": word_vectors}
        others = {"--squared": squared, "--encoding": encoding != "utf-8"}
        refuse(for_tables | for_points | others, "a tree has one fixed layout, in UTF-8")
        made = bayesda.Metric.from_tree(costs)
        say(f"Read a tree of {len(made.bins):,} tips")
    elif word_vectors or coordinates:
        if word_vectors:
            refuse(for_tables, "word vectors have one fixed layout")
            points = _word_vectors(costs, encoding, words_of, text)
        else:
            points = read_costs(costs, layout, square=False)
        say(f"Read {len(points):,} bins × {points.shape[1]:,} coordinates")
        made = bayesda.Metric.from_coordinates(points, squared)
    else:
        refuse(
            {"--squared": squared}, "it is for --coordinates, and a table of costs is used as it is"
        )
        table = read_costs(costs, layout, square=True, mirror=mirror)
        say(f"Read {len(table):,} bins × {table.shape[1]:,} costs")
        made = bayesda.Metric(table)
    made.save(output)
    print(made)
    say(f"Saved {output}")


def _word_vectors(
    path: Path, encoding: str, table: Path | None, text: str | None
) -> "pd.DataFrame":
    from bayesda._files.cost_files import read_word_vectors
    from bayesda._files.reader import open_table

    wanted = None
    if table:
        every_word = Layout(text=text or (), stop_words="none", as_it_stands=True)
        wanted = open_table(table, every_word).values.names
    vectors, remarks = read_word_vectors(path, encoding, wanted)
    for sentence in remarks:
        say(sentence)
    return vectors
