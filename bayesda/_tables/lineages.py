"""Read the lineage in a bin's name, such as ``k__Bacteria; p__Firmicutes``."""

import re
from collections.abc import Sequence

from bayesda._base.errors import listing
from bayesda._base.names import split_taxon

RANKS = ("domain", "kingdom", "phylum", "class", "order", "family", "genus", "species", "strain")
UNASSIGNED = "Unassigned"

_LETTERS = dict(zip("dkpcofgst", RANKS, strict=True))
# Older Kraken has one underscore, and gives a clade that has no rank the letter x.
RANK_PREFIX = re.compile(r"(?i:[dkpcofgstx](?=__|:))|[dkpcofgstx](?=_[^\d_])")
_UNNAMED = re.compile(r"(\w+__|\w:)?(na|nan|none)?|__", re.I)

#: For each part of a lineage that has a name: its rank, and the lineage down to it.
Lineage = list[tuple[str, str]]


def taxa_at(names: Sequence[str], rank: str) -> tuple[str, list[str]]:
    """Return a rank's full name, and each bin's lineage down to it, or as far as that is known."""
    texts = [split_taxon(name)[0] or name for name in names]
    if not any(re.search(r"[;|]|__", text) for text in texts):
        raise ValueError(
            f"it has no taxonomy, so it cannot be collapsed to the rank {rank!r}. Name the file "
            "that has it (taxonomy=, --taxonomy)"
        )
    lineages = list(map(parse_lineage, texts))
    level = rank_named(rank, {x for lineage in lineages for x, _ in lineage})
    within = RANKS[: RANKS.index(level) + 1]
    return level, [
        next((text for x, text in reversed(lineage) if x in within), UNASSIGNED)
        for lineage in lineages
    ]


def parse_lineage(text: str) -> Lineage:
    """Split a lineage into its ranks, and drop any confidences.

    A part's rank is that of its prefix or, if it has none, that of its position.
    """
    joint = "|" if "|" in text else "; " if "; " in text else ";"
    parts = [x.strip() for x in re.split(r"[|;]", re.sub(r"\([\d.]+\)", "", text))]
    parts = parts[parts[0].lower() == "root" :]
    lineage = []
    for k, part in enumerate(parts):
        prefix = RANK_PREFIX.match(part)
        rank = _LETTERS.get(prefix[0].lower()) if prefix else "".join(RANKS[k + 1 : k + 2])
        if rank and not _UNNAMED.fullmatch(part):
            lineage.append((rank, joint.join(parts[: k + 1])))
    return lineage


def rank_named(rank: str | None, present: set[str]) -> str:
    """Return the rank that a name or a letter means. By default, the deepest down to species."""
    ranks = [x for x in RANKS if x in present]
    if rank is None:
        return [x for x in ranks if x != "strain"][-1]
    wanted = _LETTERS.get(rank.lower(), rank.lower())
    if wanted in RANKS[:2] and wanted not in ranks and ranks and ranks[0] in RANKS[:2]:
        return ranks[0]  # tools call the top level by either name
    if wanted not in ranks:
        raise ValueError(f"it has no rank {rank!r}, only {listing(ranks, 9)}")
    return wanted
