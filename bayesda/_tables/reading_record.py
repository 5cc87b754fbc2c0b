"""The record of how a table was read from its file.

It travels with the table into a fit or an index, and is saved with them, so that later files can
be read in the same way. It says nothing of any sample.
"""

import dataclasses
import json
from collections.abc import Mapping
from typing import Self, TypeAlias

OptionValue: TypeAlias = bool | float | str | list[str]

#: Beside ``decimal``, this has the separator of the model's own file and the marks in its numbers.
STYLE = "number_style"
#: This has a hash of the folder's path, if all the documents of a table or an index came from one.
FOLDER = "folder"


@dataclasses.dataclass(frozen=True)
class ReadingRecord:
    """How a table was read. These names are in saved files, so never change one."""

    #: The reader's options that were in force, apart from those that choose samples.
    options: Mapping[str, OptionValue] = dataclasses.field(default_factory=dict)
    #: The file's format, such as ``".csv"`` or ``"Excel"``. It is empty if that is not known.
    format: str = ""
    #: The columns that were not bins, and the bins that were dropped by name.
    left_out: tuple[str, ...] = ()
    #: The bins that ``columns`` picked, if it was given.
    picked: tuple[str, ...] = ()
    #: The bins that were too rare, once they were at their rank.
    filtered: tuple[str, ...] = ()
    #: The file's own name, without its path.
    name: str = ""

    def has_folder_of(self, other: Self) -> bool:
        """Return whether two tables were read from one folder."""
        return FOLDER in self.options and self.options[FOLDER] == other.options.get(FOLDER)

    def to_json(self) -> str:
        """Write the record as text, for a file's header or a DataFrame's ``attrs``."""
        return json.dumps(vars(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Read a record back from the text of ``to_json``."""
        fields = json.loads(text)
        lists = {name: tuple(fields[name]) for name in ("left_out", "picked", "filtered")}
        return cls(**(fields | lists))
