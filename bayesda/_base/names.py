"""Shorten the names of bins, so that they fit in a picture or on a line."""

import re
from collections import Counter
from collections.abc import Iterable

_LONGEST = 30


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
    if re.fullmatch(r"[0-9a-f]{32,}", name):  # a hash, as QIIME 2 names sequences
        return f"{name[:8]}…"
    ranks = re.split(r"[;|]", name)
    if len(name) > _LONGEST and len(ranks) > 1:  # a lineage
        taxa = (re.sub(r"^\w__", "", rank.strip()) for rank in ranks)
        named = [taxon for taxon in taxa if taxon] or [name]
        is_species = named[-1][0].islower()
        name = " ".join(named[-2:]) if is_species else named[-1]
    half = _LONGEST // 2
    return name if len(name) <= _LONGEST else f"{name[: half - 1]}…{name[-half:]}"
