"""Read BIOM tables, alone or inside a QIIME 2 artifact."""

import io
import json
import re
import zipfile
from collections.abc import Mapping

import pandas as pd

from bayesda._base.atomic import PathLike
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
    """Read a QIIME 2 artifact, a zip whose one folder holds ``metadata.yaml`` and ``data``."""
    try:
        with zipfile.ZipFile(path) as archive:
            root = archive.namelist()[0].partition("/")[0]
            table = f"{root}/data/feature-table.biom"
            if table in archive.namelist():
                return biom(archive.read(table), "a QIIME 2 feature table")
            kinds = re.findall(r"(?m)^type: *(.*)", archive.read(f"{root}/metadata.yaml").decode())
    except (zipfile.BadZipFile, LookupError) as error:
        raise ValueError(f"it is not a whole QIIME 2 artifact ({error})") from None
    raise ValueError(
        f"it is a QIIME 2 artifact of the type {''.join(kinds)}, and not a FeatureTable"
    )
