"""Names cut to fit a picture or a line."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

_LONGEST = 30


def shortened(names: Iterable[Any]) -> list[str]:
    """Shorten the long names, and keep all distinct. A lineage keeps its last ranks.

    One that others continue holds only what they do not, and is marked so.
    """
    texts = list(map(str, names))
    above = {name[: cut.start()] for name in texts for cut in re.finditer(r"[;|]", name)}
    short = [_shorten(name) + " (other)" * (name in above and "__" in name) for name in texts]
    counts = Counter(short)
    return [f"{name} ({k + 1})" if counts[name] > 1 else name for k, name in enumerate(short)]


def _shorten(name: str) -> str:
    if re.fullmatch(r"[0-9a-f]{32,}", name):  # a hash, as QIIME 2 names sequences
        return f"{name[:8]}…"
    if len(name) > _LONGEST and len(ranks := re.split(r"[;|]", name)) > 1:  # a lineage
        named = [x for rank in ranks if (x := re.sub(r"^\w__", "", rank.strip()))] or [name]
        name = " ".join(named[-2:] if named[-1][0].islower() else named[-1:])
    half = _LONGEST // 2
    return name if len(name) <= _LONGEST else f"{name[: half - 1]}…{name[-half:]}"
