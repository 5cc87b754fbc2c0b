"""Read the formats that hold a matrix. A sparse one is never made dense."""

import codecs
import dataclasses
import io
import json
import re
import warnings
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
from scipy import sparse

from bayesda._base.atomic import PathLike
from bayesda._base.compression import artifact_member
from bayesda._base.errors import listing, require
from bayesda._base.limits import MAX_POINTS
from bayesda._files import annotations, layout_checks, questions
from bayesda._files.cells import NOT_TEXT
from bayesda._files.delimited_text import open_bytes, open_text
from bayesda._files.layout import Layout, format_of
from bayesda._files.layout_checks import Axes, has_standard_rows
from bayesda._files.questions import Question, answer
from bayesda._files.selection import choose, without_repeats
from bayesda._files.sheet import Sheet, left_behind, unnamed
from bayesda._tables.checks import as_csr, check_entries, wrap
from bayesda._tables.histograms import Histograms, Matrix

# Read the text formats that list a sparse matrix's cells. Each is recognised by how it starts.

_NUMBER = r"[-+]?[\d.]+(?:e[-+]?\d+)?"
_SVMLIGHT = (".svmlight", ".svm", ".libsvm", ".ldac", ".lda-c")


def read_listing(path: Path, layout: Layout) -> Sheet | None:
    """Read a file in one of these formats, or return ``None`` if it is in none of them."""
    if format_of(path) in _SVMLIGHT:
        return _svmlight(path, layout)
    with open_text(path, layout.encoding) as file:
        start = file.read(2**14).lstrip()
    reader = next((y for x, y in _FORMATS.items() if re.match(x, start, re.I)), None)
    return reader(path, layout) if reader else None


def _svmlight(path: Path, layout: Layout) -> Sheet:
    """Read lines of a label and then ``bin:amount`` pairs. The bins keep the file's numbers."""
    from sklearn.datasets import load_svmlight_file

    with open_text(path, layout.encoding) as file:
        if all(_is_lda_c(line.split()) for line in file):
            file.seek(0)
            return _lda_c(file, path, layout)
    try:
        with open_bytes(path) as raw:
            values, labels = load_svmlight_file(raw, multilabel=True, zero_based=True)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"it is not a readable svmlight or LDA-C file ({error})") from None
    sheet = _numbered(sparse.csr_array(values), first=int(values.indices.min(initial=1) > 0))
    sheet.notes["label"] = ["|".join(f"{x:.15g}" for x in label) for label in labels]
    return sheet.saying("Recognised svmlight")


def _is_lda_c(fields: list[str]) -> bool:
    """Return whether a line starts with the number of its pairs, where svmlight has a label."""
    return not fields or fields[0] == str(len(fields) - 1)


def _lda_c(file: IO[str], path: Path, layout: Layout) -> Sheet:
    """Read LDA-C, whose ``word:count`` pairs are in any order. Words are numbered from 0."""
    rows = []
    for number, line in enumerate(file, start=1):
        try:
            pairs = [pair.split(":") for pair in line.split()[1:]]
            row = np.array([(int(word), float(count)) for word, count in pairs]).reshape(-1, 2)
        except ValueError:
            raise ValueError(f"line {number} of this LDA-C file is not word:count pairs") from None
        rows += [row] if line.strip() else []
    if not any(map(len, rows)):
        raise ValueError("it has no rows")
    words, counts = np.concatenate(rows).T
    documents = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    # A model that was fitted without the names goes on by the numbers.
    names = None if "".join(layout.model_bins[:2]).isdecimal() else _vocabulary(path, layout)
    width = max(int(words.max()) + 1, len(names[1]) if names else 0)
    values = sparse.coo_array((counts, (documents, words.astype(int))), (len(rows), width))
    sheet = _numbered(values, first=int(words.min() > 0 and not names)).saying("Recognised LDA-C")
    return _named(sheet, *names) if names else sheet


def _uci(path: Path, layout: Layout) -> Sheet:
    """Read a UCI bag of words.

    Three lines count the documents, the words and the entries. Each further line holds a document,
    a word and a count. Documents and words are numbered from 1.
    """
    with open_text(path, layout.encoding) as file:
        lines = filter(None, (x.strip() for x in iter(file.readline, "")))
        rows, width, count = (int(next(lines)) for _ in range(3))
        try:
            cells = pd.read_csv(file, sep=r"\s+", header=None, dtype={0: int, 1: int, 2: float})
            if cells.shape != (count, 3):
                raise ValueError(f"it promises {count:,} entries, and has {len(cells):,}")
            values = sparse.coo_array((cells[2], (cells[0] - 1, cells[1])), (rows, width + 1))
            if cells[1].min() < 1:
                raise ValueError("its words' numbers must start at 1")
        except ValueError as error:
            raise ValueError(f"it is not a whole UCI bag of words ({error})") from None
    sheet = _numbered(values, first=1).saying("Recognised a UCI bag of words")
    names = _vocabulary(path, layout)
    return _named(sheet, *names) if names else sheet


def _numbered(values: sparse.sparray, *, first: int) -> Sheet:
    """Name the bins by their numbers. A file whose ``first`` bin is 1 has no column 0."""
    if values.shape[1] > MAX_POINTS + first:
        raise ValueError(f"it has {values.shape[1]:,} bins, past the limit of {MAX_POINTS:,}")
    sheet = unnamed(values, listed=True)
    return dataclasses.replace(sheet, values=values.tocsr()[:, first:], bins=sheet.bins[first:])


def vocabularies_beside(path: Path) -> list[Path]:
    """Return the paths at which a file's list of words may be.

    UCI has ``vocab.NAME.txt`` beside ``docword.NAME.txt``, and gensim has ``NAME.vocab``.
    """
    plain = path.name.removesuffix(".gz")
    names = (
        f"{plain}.vocab",
        plain.replace("docword", "vocab"),
        path.name.replace("docword", "vocab"),
    )
    return [path.with_name(x) for x in names if x not in (plain, path.name)]


def _vocabulary(path: Path, layout: Layout) -> tuple[str, list[str]] | None:
    """Return the name of the file of words that is beside another, and its words."""
    vocabulary = next(filter(Path.is_file, vocabularies_beside(path)), None)
    if vocabulary is None:
        return None
    with open_text(vocabulary, layout.encoding) as file:
        return vocabulary.name, file.read().rstrip("\n").split("\n")


def _named(sheet: Sheet, source: str, words: list[str]) -> Sheet:
    if len(words) != len(sheet.bins):
        raise ValueError(f"it has {len(sheet.bins):,} bins, and {source} has {len(words):,}")
    return dataclasses.replace(sheet, bins=words).saying(f"Took the bins' names from {source}")


def _mothur(path: Path, layout: Layout) -> Sheet:
    """Read mothur's compressed count table.

    The second line numbers the groups. Each row has a name, a total, and then ``group,count``
    pairs.
    """
    with open_text(path, layout.encoding) as file:
        lines = filter(None, map(str.split, file))
        _, numbered, *_ = next(lines), next(lines, []), next(lines, [])
        groups = dict(x.lstrip("#").partition(",")[::2] for x in numbered)
        row_of = {x: k for k, x in enumerate(groups)}
        bins = list[str]()
        cells = []
        for name, *rest in lines:
            pairs = [x.partition(",")[::2] for x in rest[1:]]
            is_sound = all(x in row_of and y.isdecimal() for x, y in pairs)
            if not is_sound or rest[:1] != [str(sum(int(y) for _, y in pairs))]:
                raise ValueError(
                    f"the counts of {name!r} are damaged, or do not add up to its total"
                )
            cells += [(row_of[x], len(bins), int(y)) for x, y in pairs]
            bins.append(name)
    if not cells:
        raise ValueError("it has no rows")
    i, j, counts = np.transpose(cells)
    values = sparse.csr_array((counts, (i, j)), (len(groups), len(bins)))
    sheet = Sheet(values, bins, pd.DataFrame(index=list(groups.values())))
    return sheet.saying("Recognised a compressed mothur count table")


# Read what 10x Genomics' Cell Ranger writes: Matrix Market beside two lists of names, or HDF5.

_GENES = "Gene Expression"


def matrix_market(path: Path, layout: Layout) -> Sheet:
    """Read a matrix, or its folder. With no names beside it, its rows are the samples."""
    from scipy.io import mmread

    if path.is_dir():
        found = list(path.glob("*matrix.mtx*"))
        if len(found) != 1:
            raise ValueError("it is a folder, and not one with a single 10x matrix.mtx")
        (path,) = found
    try:
        with open_bytes(path) as file:
            content = file.read().removeprefix(codecs.BOM_UTF8).lstrip()
        values = mmread(io.BytesIO(content), spmatrix=False)
    except (ValueError, OverflowError, EOFError) as error:
        raise ValueError(f"it is not a whole Matrix Market file ({error})") from None
    barcodes = _beside(path, "barcodes")
    features = _beside(path, "features", "genes")
    if barcodes is None and features is None:
        return unnamed(values, listed=format_of(path) != ".mtx").saying(
            "Recognised Matrix Market, with no 10x names beside it, so its rows are the samples"
        )
    if barcodes is None or features is None or {*values.shape} != {len(features), len(barcodes)}:
        raise ValueError("its features.tsv and barcodes.tsv are missing, or do not match its shape")
    # Cell Ranger puts the features in rows, but other tools put them in columns.
    values = values.T if values.shape[0] == len(features) else values
    return _sheet(sparse.csr_array(values), features, list(barcodes[0]), layout)


_LABELS = rf"{_NUMBER}(?:,{_NUMBER})*(?: +qid:\d+)?"
_FORMATS: dict[str, Callable[[Path, Layout], Sheet]] = {
    r"%%MatrixMarket": matrix_market,
    r"#compressed format": _mothur,
    r"(?:\d+[ \t]*\n){3}\d+[ \t]+\d+[ \t]+\d": _uci,
    rf"(?:#.*\n|{_NUMBER} *\n)*{_LABELS}(?: +\d+:[-+\d.e]+)+(?:[ \d:]*$| *[#\n])": _svmlight,
}


def hdf5(content: bytes, layout: Layout) -> Sheet | None:
    """Read 10x's HDF5, or return ``None`` for another file.

    Version 3 has one group. Earlier versions have one for each genome.
    """
    if not content.startswith(b"\x89HDF"):
        return None
    import h5py

    try:
        file = h5py.File(io.BytesIO(content))
    except OSError as error:
        raise ValueError(f"it is not a whole HDF5 file ({error})") from None
    with file:
        groups = [k for k, x in file.items() if isinstance(x, h5py.Group) and "barcodes" in x]
        if not groups:
            return None
        if len(groups) > 1 and layout.sheet not in groups:
            raise ValueError(f"it has the genomes {listing(groups)}; name one (sheet=, --sheet)")
        group = file[layout.sheet if len(groups) > 1 else groups[0]]
        keys = ("features/id", "features/name", "features/feature_type", "genes", "gene_names")
        features = pd.DataFrame(
            np.transpose([group[k].asstr("utf-8")[:] for k in keys if k in group])
        )
        of_each = group["features/genome"].asstr("utf-8")[:] if "features/genome" in group else None
        features["genome"] = group.name[1:] if "genes" in group else of_each
        arrays = tuple(group[key][:] for key in ("data", "indices", "indptr"))
        values = sparse.csr_array(arrays, tuple(group["shape"][:][::-1]))
        return _sheet(values, features, list(group["barcodes"].asstr("utf-8")[:]), layout)


def lists_beside(matrix: Path, *kinds: str) -> list[Path]:
    """Return where a matrix's lists of names may be. Files from GEO share a prefix."""
    prefix = matrix.name.partition("matrix.mtx")[0]
    return [matrix.with_name(f"{prefix}{x}.tsv{end}") for x in kinds for end in (".gz", "")]


def _beside(matrix: Path, *kinds: str) -> pd.DataFrame | None:
    path = next(filter(Path.exists, lists_beside(matrix, *kinds)), None)
    return path and pd.read_table(path, header=None, dtype=str, na_filter=False)


def _sheet(values: sparse.sparray, features: pd.DataFrame, ids: list[str], layout: Layout) -> Sheet:
    """Name the bins, and keep one type of feature or one genome.

    Each feature has an id. It may also have a symbol, which can repeat, a type, and a genome.
    """
    symbols = features.get(1, features[0])
    bins = symbols.where(~symbols.duplicated(keep=False), symbols + " (" + features[0] + ")")
    sheet = Sheet(as_csr(values), list(bins), pd.DataFrame(index=ids))
    sheet = sheet.saying("Recognised a 10x Genomics matrix").taking("sheet")
    kinds = features.get(2, pd.Series(_GENES, features.index))
    genomes = features.get("genome", pd.Series("", features.index)).fillna("")
    choices = [*kinds.unique(), *filter(None, genomes.unique())]
    if layout.sheet is None and kinds.nunique() == 1:
        return sheet
    wanted = layout.sheet or _GENES
    if wanted not in choices:
        raise ValueError(
            f"it has no {wanted!r}; its feature types and genomes are {listing(choices, 9)}. Name "
            "one (sheet=, --sheet)"
        )
    is_main = (kinds == _GENES) | (_GENES not in choices)
    kept = sheet.with_bins(((kinds == wanted) | ((genomes == wanted) & is_main)).to_numpy())
    rest = left_behind(kept.totals().sum(), sheet.totals().sum(), "is in the others")
    return kept.saying(f"Kept {wanted!r}, of {listing(choices, 9)}{rest}")


# Read AnnData, whose ``X`` often holds logs or standard scores, and not amounts.

# This many rows are inspected to tell whether the values are amounts.
_ROWS = 100
_LARGEST_LOG = 30


def read_anndata(path: Path, layout: Layout) -> Sheet:
    """Read ``X``, or the layer or the ``raw`` matrix that the option ``sheet`` names."""
    anndata = require("anndata", "anndata")
    path.stat()  # so that a missing file is called that
    try:
        with warnings.catch_warnings():
            # Repeated names are reported later, with advice.
            warnings.filterwarnings("ignore", ".* names are not unique")
            data = anndata.read_h5ad(path)
    except (OSError, KeyError, TypeError) as error:
        raise ValueError(f"it is not a readable AnnData file ({error})") from None
    held = {"X": (data.X, data.var)} | {k: (x, data.var) for k, x in data.layers.items() if k}
    if data.raw is not None:
        held[".raw" if "raw" in held else "raw"] = data.raw.X, data.raw.var
    held = {k: x for k, x in held.items() if x[0] is not None}
    name = layout.sheet or "X"
    name = name if name in held else name.removeprefix(".").removesuffix(".X")
    if name not in held:
        raise ValueError(f"name one of its matrices, {listing(held)} (sheet=, --sheet)")
    (values, var), obs = held[name], data.obs
    counts = [k for k, (x, _) in held.items() if _is_counts(x)]
    state = _state(_head(values), noted="log1p" in data.uns, beside_counts=bool(counts))
    if layout.swaps(list(obs.index), list(var.index)):
        values, obs, var = values.T, var, obs
    sheet = Sheet(values, list(var.index), obs, annotations.lineages(var))
    if not state or (layout.sheet and "logs" in state):
        return sheet
    answers = [answer(f"To read the counts in {x!r}", "sheet", x) for x in counts]
    answers = answers or ["It holds no counts, so for amounts save the file again with them"]
    if "logs" in state:
        answers.append(answer("To read it as it is", "sheet", name))
    return sheet.asking(Question(f"Its {name} {state}, and not amounts", tuple(answers)))


def _head(values: Matrix) -> np.ndarray:
    return Histograms(values[:_ROWS]).dense()


def _is_counts(values: Matrix) -> bool:
    head = _head(values)
    return bool(head.any() and (head >= 0).all() and (head == np.rint(head)).all())


def _is_whole(values: np.ndarray) -> bool:
    return np.allclose(values, np.rint(values), rtol=1e-5, atol=0)


def _state(head: np.ndarray, *, noted: bool, beside_counts: bool) -> str:
    """Say how some rows were transformed, or return "" if they were not.

    ``noted`` says that scanpy recorded taking logs. ``beside_counts`` says that the file also has a
    matrix of counts.
    """

    def is_level(rows: np.ndarray) -> bool:
        totals = rows.sum(axis=1)[rows.any(axis=1)]
        return len(totals) > 1 and np.allclose(totals, totals[0], rtol=1e-3)

    if (head < 0).any():
        return "holds scaled or centred values"
    if (
        not np.isfinite(head).all()
        or _is_whole(head)
        or head.max() > _LARGEST_LOG
        or is_level(head)
    ):
        return ""
    if noted or is_level(np.expm1(head)) or _is_whole(np.expm1(head)):
        return "holds logs"
    return "seems to hold logs or scaled values" if beside_counts else ""


# Read BIOM tables, alone or inside a QIIME 2 artifact.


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


# Choose the reader for a file, and put its matrix the right way round.

_NOT_READ = {
    **dict.fromkeys((".rds", ".rdata", ".rda"), "an R object; export its table with write.csv"),
    **dict.fromkeys((".loom", ".h5mu", ".h5seurat"), "a single-cell store; save it as .h5ad"),
    **dict.fromkeys((".fastq", ".fq", ".fasta", ".bam"), "sequences; count them into a table"),
    **dict.fromkeys((".ods", ".xlsb", ".numbers"), "a workbook; save it as .xlsx or .csv"),
    ".qzv": "a QIIME 2 visualisation; use the feature table's .qza",
}


def read_matrix(path: PathLike, layout: Layout) -> Sheet | None:
    """Read a matrix, and swap its axes if asked. For any other format, return ``None``."""
    sheet = _by_format(path, layout)
    if sheet is None:
        return None
    values = as_csr(sheet.values) if sparse.issparse(sheet.values) else sheet.values
    if values.ndim != 2:
        raise ValueError(f"it holds an array of shape {values.shape}, not a table")
    sheet = dataclasses.replace(sheet, values=values)
    if format_of(path) == ".h5ad" or not layout.swaps(sheet.ids, sheet.bins):
        return sheet
    return _swapped(sheet).saying("Swapped its samples and its bins")


def right_way_round(sheet: Sheet, layout: Layout) -> Sheet:
    """Transpose a matrix that has no names, if its sums show that its columns are the samples.

    A matrix with names is never transposed on that evidence: the user is asked instead.
    """
    is_numbered = all(x[:3] == ["0", "1", "2"] for x in (sheet.bins, list(sheet.notes.index[:3])))
    across = set(layout.model_bins) == set(sheet.bins)
    if layout.transpose is not None or across or layout.columns:
        return sheet
    axes = Axes("", sheet.ids, sheet.bins, *layout_checks.totals_of_matrix(sheet.values))
    if not (axes.column_total or has_standard_rows(axes)):
        return sheet
    verdict = layout_checks.which_way_round(axes, layout)
    if verdict.is_settled and is_numbered and not len(sheet.notes.columns):
        return _swapped(sheet).saying(*verdict.remarks)
    return sheet.asking(*verdict._replace(is_settled=False).unsettled)


def _swapped(sheet: Sheet) -> Sheet:
    values = sheet.values.T if isinstance(sheet.values, np.ndarray) else sheet.values.T.tocsr()
    notes = pd.DataFrame(index=sheet.bins)
    return Sheet(
        values, sheet.ids, notes, remarks=sheet.remarks, listed=sheet.listed, takes=sheet.takes
    )


def chosen(sheet: Sheet, layout: Layout, metadata: pd.DataFrame | None) -> Sheet:
    """Apply the choice of samples and bins, and check those that are kept."""
    notes = sheet.notes.copy()
    roles = layout.roles
    for k, name in enumerate(sheet.bins):
        if name.lower() in roles:
            notes[name] = Histograms(sheet.values[:, [k]]).dense()[:, 0]
    choice = choose(notes, sheet.bins, layout, metadata)
    unwanted = (name for name, kept in zip(sheet.bins, choice.bins, strict=True) if not kept)
    sheet = dataclasses.replace(sheet, notes=notes, left_out=(*sheet.notes.columns, *unwanted))
    sheet = choice.noted_on(sheet.with_rows(choice.rows).with_bins(choice.bins))
    sheet = sheet.saying(*choice.remarks)
    table = Histograms(sheet.values, tuple(sheet.bins), sheet.notes.index)
    try:
        check_entries(wrap(table, "it"), "it", allow_empty=True)
    except ValueError as error:
        questions.ask(sheet.questions, error)
        raise
    return without_repeats(dataclasses.replace(sheet, declares_bins=True), layout)


def _by_format(path: PathLike, layout: Layout) -> Sheet | None:
    """Hand a file to the reader of its format."""
    suffix = format_of(path)
    if suffix in _NOT_READ:
        raise ValueError(f"bayesda does not read this format. It is {_NOT_READ[suffix]}")
    if suffix in (".npy", ".npz"):
        return _numpy(path, layout.sheet)
    if suffix == ".h5ad":
        return read_anndata(Path(path), layout).taking("sheet")
    if suffix == ".mtx" or Path(path).is_dir():
        return matrix_market(Path(path), layout)
    if suffix == ".qza":
        return artifact(path)
    if suffix in (".biom", ".json", ".h5", ".hdf5", "") and (suffix or Path(path).is_file()):
        with open_bytes(path) as file:
            # BIOM is JSON or HDF5. Any other file with this suffix is text.
            if file.read(64).lstrip().startswith((b"{", b"\x89HDF")):
                file.seek(0)
                content = file.read()
                return hdf5(content, layout) or biom(content)
    if suffix in NOT_TEXT or not Path(path).is_file():
        return None
    listed = read_listing(Path(path), layout)
    return listed and listed.taking("encoding")


def _numpy(path: PathLike, name: str | None) -> Sheet:
    """Read the file's only array, or the one of this name."""
    try:
        with open(path, "rb") as file:
            if not zipfile.is_zipfile(file):
                return unnamed(np.lib.format.open_memmap(path, mode="r"))
        with np.load(path) as arrays:
            if {"format", "shape", "data"} <= set(arrays):
                return unnamed(sparse.load_npz(path))
            if name in arrays or (name is None and len(arrays) == 1):
                return unnamed(arrays[name or arrays.files[0]]).taking("sheet")
            choices = listing(arrays)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"it is not a whole NumPy file of numbers ({error})") from None
    raise ValueError(f"it holds the arrays {choices}; name one (sheet=, --sheet)")
