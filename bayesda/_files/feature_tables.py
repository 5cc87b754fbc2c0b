"""Read BIOM tables, alone or inside a QIIME 2 artifact."""

import io
import json
from collections.abc import Mapping

import pandas as pd

from bayesda._base.atomic import PathLike
from bayesda._base.compression import artifact_member
from bayesda._base.errors import require
from bayesda._files import annotations
from bayesda._files.sheet import Sheet


def biom(content: bytes, name: str = "a BIOM table") -> Sheet:
    """Read a BIOM table, in JSON or in HDF5."""
    library = require("biom", "biom")
    try:
        if content.startswith(b"\x89HDF"):
            import h5py

            with h5py.File(io.BytesIO(content)) as file:
                table = library.Table.from_hdf5(file)
        else:
            table = library.Table.from_json(json.loads(content))
    except Exception as error:  # the library reports damage in many types
        raise ValueError(f"it is not a readable BIOM or 10x table ({error})") from None
    notes, about = (
        pd.DataFrame(
            list(map(_flat, table.metadata(axis=axis) or ())) or None,
            list(map(str, table.ids(axis))),
        )
        for axis in ("sample", "observation")
    )
    lineages = annotations.lineages(about)
    return Sheet(table.matrix_data.T, list(about.index), notes, lineages).saying(
        f"Recognised {name}"
    )


def _flat(record: Mapping[str, object] | None) -> dict[str, object]:
    """Flatten one record of metadata. A list becomes one text, and a nested record is skipped."""
    return {
        key: "; ".join(map(str, x)) if isinstance(x, list | tuple) else x
        for key, x in (record or {}).items()
        if not isinstance(x, Mapping)
    }


def artifact(path: PathLike) -> Sheet:
    """Read the table in a QIIME 2 artifact."""
    content = artifact_member(path, "feature-table.biom", "FeatureTable")
    return biom(content, "a QIIME 2 feature table")
