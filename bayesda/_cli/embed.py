"""The command ``bayesda embed``."""

from typing import Annotated

import bayesda
from bayesda._base.atomic import replacing
from bayesda._cli.guards import refuse
from bayesda._cli.options import ExactIds, ModelPath, Output, TablePath, option
from bayesda._cli.reading import Reading, reads_tables


@reads_tables
def embed(
    reading: Reading,
    model: ModelPath,
    table: TablePath,
    dimensions: Annotated[int | None, option("Keep only the first few.")] = None,
    output: Output = None,
    exact_ids: ExactIds = False,
) -> None:
    """Write a short vector for each sample, as a table or, by its suffix, as .npy."""
    import numpy as np
    import pandas as pd

    from bayesda._files.writing import Destination, write_frame

    as_array = output is not None and output.suffix.lower() == ".npy"
    if as_array:
        refuse({"--exact-ids": exact_ids}, "a .npy file holds no names")
    reading.refuse_idle_labels()
    fit = bayesda.load(model)
    rows = reading.open(table, fit).values
    vectors = np.asarray(fit.embed(rows, dimensions))
    if output and as_array:
        with replacing(output) as scratch, scratch.open("wb") as file:
            np.lib.format.write_array_header_1_0(
                file, np.lib.format.header_data_from_array_1_0(vectors)
            )
            file.write(vectors.data)  # np.save can fail in silence
        return
    names = [f"v{k + 1}" for k in range(vectors.shape[1])]
    write_frame(
        Destination(output, exact_ids), pd.DataFrame(vectors, rows.row_names.rename("id"), names)
    )
