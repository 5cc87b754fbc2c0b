"""Shorten the names of bins, so that they fit in a picture or on a line."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable

_LONGEST = 30
_ID_MARK = " (id: "


def with_taxon(bin: str, lineage: str) -> str:
    """Name a bin by its lineage, and keep its own name too, by which it is still matched."""
    return f"{lineage}{_ID_MARK}{bin})"


def split_taxon(name: str) -> tuple[str | None, str]:
    """Undo ``with_taxon``. A name that did not come from there has no lineage."""
    lineage, mark, rest = name.partition(_ID_MARK)
    return (lineage, rest[:-1]) if mark and rest.endswith(")") else (None, name)


def shortened(names: Iterable[object]) -> list[str]:
    """Shorten the long names, and keep them all distinct. A lineage keeps its last ranks.

    If the table also has a clade's children, the clade's own bin holds only what they do not. Its
    name then ends in "(other)".
    """
    texts = list(map(str, names))
    above = {name[: cut.start()] for name in texts for cut in re.finditer(r"[;|]", name)}
    short = []
    for name in texts:
        is_parent = name in above and "__" in name
        short.append(f"{_shorten(name)} (other)" if is_parent else _shorten(name))
    counts = Counter(short)
    return [f"{name} ({k + 1})" if counts[name] > 1 else name for k, name in enumerate(short)]


def _shorten(name: str) -> str:
    lineage, bin = split_taxon(name)
    if lineage is not None:
        return f"{_shorten(_last_taxon(lineage))} {_tag(bin)}"
    if re.fullmatch(r"[0-9a-f]{32,}", name):  # a hash, as QIIME 2 names sequences
        return f"{name[:8]}…"
    if len(name) > _LONGEST and re.search(r"[;|]", name):
        name = _last_taxon(name)
    half = _LONGEST // 2
    return name if len(name) <= _LONGEST else f"{name[: half - 1]}…{name[-half:]}"


def _last_taxon(lineage: str) -> str:
    """Return the deepest rank that has a name or, for a species, the last two."""
    taxa = (re.sub(r"^\w__", "", rank.strip()) for rank in re.split(r"[;|]", lineage))
    named = [taxon for taxon in taxa if taxon] or [lineage]
    is_species = named[-1][0].islower()
    return " ".join(named[-2:]) if is_species else named[-1]


def _tag(bin: str) -> str:
    """Tell a bin from the others of its taxon. A sequence gets the start of its id in QIIME 2."""
    if re.fullmatch(r"[0-9a-f]{32,}", bin):
        return bin[:6]
    if len(bin) > _LONGEST // 2:
        return hashlib.md5(bin.encode(), usedforsecurity=False).hexdigest()[:6]
    return bin
