"""Recognise a fit's rows in a later table, and their subjects."""

import hashlib
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesda._tables.histograms import Histograms
from bayesda._tables.table import Table


class Subjects(NamedTuple):
    """Which of a fit's rows came from the same subject. It holds neither rows nor names."""

    name: str | None  # of the column that gave them
    rows: np.ndarray  # the ``fingerprints`` of the rows
    numbers: np.ndarray  # each row's subject

    def of(self, table: Histograms) -> np.ndarray:
        """Return each row's subject, or −1 if its shares are those of no subject or of several."""
        asked = fingerprints(table)
        if np.array_equal(asked, self.rows):
            return self.numbers
        known = pd.DataFrame({"row": self.rows, "subject": self.numbers}).drop_duplicates()
        sure = known.drop_duplicates("row", keep=False).set_index("row")["subject"]
        return sure.reindex(asked, fill_value=-1).to_numpy()


class FittedRows(NamedTuple):
    """What a metric knows of the rows that it was fitted on. No distance depends on it."""

    #: The fingerprints of the rows whose labels helped to choose the scale and the cost.
    tuned_on: np.ndarray = np.zeros(0, np.uint64)
    #: The rows' subjects, if the user named them.
    subjects: Subjects | None = None


def fingerprints(table: Table) -> np.ndarray:
    """Hash each row's shares to one number, by which it is recognised in another table."""
    return np.frombuffer(table.map(_digests).reduce(bytes.__add__), "<u8")


def _digests(part: Histograms, _weights: np.ndarray) -> bytes:
    rows = (x for block in part.blocks() for x in part.proportions(block).astype("<f4"))
    return b"".join(hashlib.blake2b(row.data, digest_size=8).digest() for row in rows)
