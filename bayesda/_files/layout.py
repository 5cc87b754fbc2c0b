"""The options that say how a file is read, which ``read_table`` and the commands share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Annotated, Concatenate, NamedTuple, ParamSpec, TypeAlias, TypeVar, get_type_hints

from bayesda._base.atomic import PathLike
from bayesda._base.docstrings import describe_keywords
from bayesda._base.errors import check_choice
from bayesda._tables.reading_record import ReadingRecord

HEADER_IN_DOUBT = (
    "its first row holds numbers. Say whether that row is a header "
    "(header=, --header or --no-header)"
)

EXCEL = (".xlsx", ".xlsm", ".xls")
PARQUET = (".parquet", ".pq")

_COMPRESSED = (".gz", ".bz2", ".xz", ".zip")
_Keywords = ParamSpec("_Keywords")
_Read = TypeVar("_Read")
#: Several names, as a list or as one text with commas.
_Names: TypeAlias = str | Sequence[str]


class Flag(NamedTuple):
    """An option's help, and how it differs on the command line."""

    help: str
    spellings: tuple[str, ...] = ()
    kind: object = None  # its type there, if that is another


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """What a user can say about a file. One without a ``Flag`` is not offered by every command."""

    sep: Annotated[str | None, Flag("The separator of a text file, if it is not found.")] = None
    decimal: Annotated[str | None, Flag("The decimal mark, a point or a comma.")] = None
    encoding: Annotated[str, Flag("The encoding of a text file. By default, utf-8.")] = "utf-8"
    header: Annotated[bool | None, Flag("Whether a first row of numbers is a header.")] = None
    sheet: Annotated[
        str | None,
        Flag("The Excel sheet, .npz array, AnnData layer or raw, or 10x feature type or genome."),
    ] = None
    long: Annotated[
        str | Sequence[str] | bool | None,
        Flag(
            "If there is a line for each sample and bin: the columns SAMPLE,BIN,AMOUNT, where A+B "
            "joins two columns. To say that the table is not of that kind, give no.",
            kind=str | None,
        ),
    ] = None
    transpose: Annotated[
        bool | None, Flag("Whether the bins are in rows. In a matrix format, it swaps the axes.")
    ] = None
    id: Annotated[str | None, Flag("The column of sample ids.")] = None
    text: Annotated[_Names, Flag("The columns of documents, whose words become the bins.")] = ()
    label: Annotated[str | None, Flag("The column of labels, which is not a bin.")] = None
    metadata: Annotated[
        PathLike | None,
        Flag("A file that describes the samples, joined by id.", ("--labels",), Path | None),
    ] = None
    columns: Annotated[_Names, Flag("The bins to keep: A,B or the range FIRST:LAST.")] = ()
    drop: Annotated[
        _Names, Flag("Bins to leave out, before any check. A name that no bin has is a sample's.")
    ] = ()
    drop_samples: Annotated[_Names, Flag("Samples to leave out, even if bins share a name.")] = ()
    keep: Annotated[
        _Names, Flag("Bins, samples or labels that are real, whatever their names or sums suggest.")
    ] = ()
    stop_words: Annotated[
        _Names, Flag("The words to leave out of documents: english (the default), none, or A,B.")
    ] = "english"
    where: Annotated[_Names, Flag("Keep the samples with COLUMN=A,B or COLUMN!=A,B.")] = ()
    blank_as_zero: Annotated[bool, Flag("Read empty cells as zeros.")] = False
    below_detection: Annotated[bool, Flag("Read <0.1, ND and the like as half the limit.")] = False
    repeats: Annotated[
        str | None,
        Flag("For repeated names: sum, number, or label to make the samples' names their labels."),
    ] = None
    taxonomy: Annotated[
        PathLike | None, Flag("A file with each bin's id and its lineage.", kind=Path | None)
    ] = None
    rank: Annotated[
        str | None, Flag("The level to keep or collapse to: genus and so on, or a tool's own.")
    ] = None
    min_total: Annotated[float | None, Flag("Leave out samples whose total is less.")] = None
    min_prevalence: Annotated[
        float | None, Flag("Leave out bins found in fewer samples; below 1, a share of them.")
    ] = None
    top: int | None = None
    quiet: bool = False


#: The type and the flag of each option that the commands share, in the order in which they apply.
FLAGS: dict[str, tuple[object, Flag]] = {
    name: (list[str] if hint.__origin__ == _Names else hint.__origin__, hint.__metadata__[0])
    for name, hint in get_type_hints(ReadOptions, include_extras=True).items()
    if hasattr(hint, "__metadata__")
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Layout(ReadOptions):
    """The user's options, together with what a command or a model adds to them."""

    weights: str | None = None
    notes: tuple[str, ...] = ()  # further columns that describe the samples, if they are there
    usual_label: str | None = None  # stands in for ``label``, if the file has such a column
    lenient: bool = False  # ``drop`` may name what only another table has
    as_it_stands: bool = False  # it holds no histograms, so every column of numbers is wanted
    keeps_tips: bool = False  # the bins are a tree's tips, so ``rank`` only names their taxa
    model_bins: tuple[str, ...] = ()  # settles which way round the table is
    model_pool: tuple[str, ...] = ()  # if the model pools some bins, all from before it did
    record: ReadingRecord = dataclasses.field(default_factory=ReadingRecord)  # the model's
    remembered: frozenset[str] = frozenset()  # the options that come from it, and not the user

    def __post_init__(self) -> None:
        check_choice("decimal", self.decimal or ".", (".", ","))
        check_choice("repeats", self.repeats or "sum", ("sum", "number", "label"))

    def swaps(self, ids: Sequence[str], bins: Sequence[str]) -> bool:
        """Return whether to swap a table's axes. The model's bins overrule a remembered option."""
        if "transpose" in self.remembered:
            known = set(self.model_bins)
            down, across = (len(known & set(x)) / len(known | set(x)) for x in (ids, bins))
            if down != across:
                return down > across
        return bool(self.transpose)

    def header_in(self, rows: Sequence[Sequence[str]]) -> bool | None:
        """Return the option ``header`` for a file that starts with these rows.

        A remembered "no header" gives way, if the first row holds the model's bins.
        """
        if "header" not in self.remembered or self.header:
            return self.header
        first_row = next(filter(any, rows), [])
        return True if set(self.model_bins[:-1]) <= set(first_row) else self.header

    @property
    def conditions(self) -> list[tuple[str, bool, str]]:
        """The conditions of ``where``: each one's column, whether it keeps, and its values."""
        found = []
        conditions = [self.where] if isinstance(self.where, str) else self.where
        for condition in conditions:
            column, equals, values = condition.partition("=")
            if not equals:
                raise ValueError(f"where takes COLUMN=VALUE or COLUMN!=VALUE, not {condition!r}")
            found.append((column.removesuffix("!").strip(), column[-1:] != "!", values.strip()))
        return found

    @property
    def roles(self) -> set[str]:
        """The names, in lower case, of the columns that have a use other than as bins or ids."""
        names = [self.label, *self.notes, *(column for column, *_ in self.conditions)]
        names = [] if self.metadata else names
        return {x.lower() for x in (*names, self.weights, None if any(names[:1]) else "label") if x}


def flag_of(option: str) -> str:
    """Return an option's name as the command line spells it."""
    return "--labels" if option == "metadata" else "--" + option.replace("_", "-")


def format_of(path: PathLike) -> str:
    """Return the lower-case suffix that names a file's format, under any compression."""
    name = Path(str(path).lower())
    return name.with_suffix("").suffix if name.suffix in _COMPRESSED else name.suffix


def spelled_out(
    options: Callable[_Keywords, ReadOptions],
) -> Callable[
    [Callable[[PathLike, Layout], _Read]],
    Callable[Concatenate[PathLike, _Keywords], _Read],
]:
    """Give a reader one keyword for each option, in a way that ``help`` and editors can show."""

    def decorate(read: Callable[[PathLike, Layout], _Read]) -> Callable[..., _Read]:
        @functools.wraps(read)
        def run(path: PathLike, *args: _Keywords.args, **kwargs: _Keywords.kwargs) -> _Read:
            given = vars(options(*args, **kwargs))
            return read(path, Layout(**{name: x for name, x in given.items() if x is not None}))

        own = inspect.signature(read)
        hints = get_type_hints(options)
        keywords = inspect.signature(options).parameters.values()
        parameters = [
            own.parameters["path"],
            *(p.replace(annotation=hints[p.name]) for p in keywords),
        ]
        run.__signature__ = own.replace(parameters=parameters)  # type: ignore[attr-defined]
        describe_keywords(run, {name: flag.help for name, (_, flag) in FLAGS.items()})
        return run

    return decorate


# Say which options apply to each kind of file, so that none is ignored in silence.

_FOR_ANY_TABLE = frozenset({"transpose", "rank", "taxonomy"})
_FOR_CELLS = _FOR_ANY_TABLE | {"id", "long", "decimal", "below_detection", "blank_as_zero"}
#: The options that only some kinds take. The others, such as ``drop``, apply to every file.
_PARTICULAR = _FOR_CELLS | {"text", "stop_words", "sep", "encoding", "header", "sheet"}


class FileKind(NamedTuple):
    """A kind of file, as a message names it, and the particular options that it takes."""

    name: str
    options: frozenset[str]
    holds_documents: bool = False

    def takes(self, option: str) -> bool:
        """Return whether an option has any meaning for such a file."""
        return option in self.options or option not in _PARTICULAR


def kind_of_cells(path: PathLike) -> FileKind:
    """Return the kind of a file that holds numbers under a header."""
    if format_of(path) in EXCEL:
        return FileKind("a workbook", _FOR_CELLS | {"header", "sheet"})
    if format_of(path) in PARQUET:
        return FileKind("a Parquet file", _FOR_CELLS)
    return FileKind("a text table", _FOR_CELLS | {"header", "sep", "encoding"})


def kind_of_documents(path: PathLike) -> FileKind:
    """Return the kind of a folder of documents, or of a file that has a column of them."""
    if Path(path).is_dir():
        return FileKind(
            "a folder of documents", frozenset({"encoding", "stop_words"}), holds_documents=True
        )
    for_file = kind_of_cells(path).options & {"sep", "encoding", "header", "sheet"}
    return FileKind(
        "a table of documents", for_file | {"id", "text", "stop_words"}, holds_documents=True
    )


def kind_of_matrix(further_options: Collection[str]) -> FileKind:
    """Return the kind of a file that holds a matrix, whose reader may take further options."""
    return FileKind("a matrix in this format", _FOR_ANY_TABLE.union(further_options))


def refuse_unused(layout: Layout, kinds: Sequence[FileKind]) -> None:
    """Raise if the user gave an option that means nothing for any of the files that were read."""
    for option in sorted(_PARTICULAR - layout.remembered):
        value = getattr(layout, option)
        if value == getattr(ReadOptions, option) or (value == [] and option != "stop_words"):
            continue
        if _states_a_fact(option, value) or any(kind.takes(option) for kind in kinds):
            continue
        if option == "encoding" and layout.metadata:
            continue
        names = " or ".join(dict.fromkeys(kind.name for kind in kinds))
        raise ValueError(f"the option {option}= ({flag_of(option)}) does not apply to {names}")


def _states_a_fact(option: str, value: object) -> bool:
    """Return whether an option only says what is true of every file that does not take it."""
    if option == "header":
        return value is True
    return option in ("transpose", "long") and str(value).lower() in ("false", "no")
