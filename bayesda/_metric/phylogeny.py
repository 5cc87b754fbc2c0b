"""Read a phylogeny from Newick text, a QIIME 2 artifact or scikit-bio's ``TreeNode``.

Biopython parses the text. scikit-bio would too, but to import it turns on JAX's double precision.
"""

import io
import operator
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol, Self, TypeAlias, TypeVar

import numpy as np

from bayesda._base.atomic import PathLike
from bayesda._base.compression import artifact_member, opener
from bayesda._base.errors import listing
from bayesda._base.progress import track
from bayesda._transport.closed_form.tree import Tree, as_tree

_Node = TypeVar("_Node")

_QUOTED_OR_COMMENT = r"'[^']*'|\[[^\]]*\]"
_BLANK_IN_NAME = re.compile(rf"({_QUOTED_OR_COMMENT})|(?<=[^\s(),:;\]]) +(?=[^\s(),:;\[])")
_BAD_LENGTH = re.compile(r":(?! ?[+-]?(?:\d*\.)?\d+(?:[eE][+-]?\d+)?\s*(?:[,);]|$))[^,);]*")
_LONGEST_EDGE = 1e140


class TreeNode(Protocol):
    """What is read of scikit-bio's ``TreeNode``."""

    name: str | None
    length: float | None
    children: Sequence[Self]


TreeLike: TypeAlias = PathLike | TreeNode


def read_tree(source: TreeLike) -> tuple[Tree, tuple[str, ...]]:
    """Return a tree whose bins are its named tips, and their names."""
    if not isinstance(source, str | os.PathLike):
        if not hasattr(source, "children"):
            raise ValueError(
                "tree must be a Newick file, a QIIME 2 .qza or scikit-bio's TreeNode, and not "
                f"{type(source).__name__}"
            )
        return _flattened(source, operator.attrgetter("name", "length", "children"))
    is_text = isinstance(source, str) and source.lstrip()[:1] == "(" and source.rstrip()[-1] == ";"
    try:
        with track("Reading the tree"):
            return _parsed(str(source) if is_text else _text_of(Path(source)))
    except ValueError as error:
        raise ValueError(f"{'tree' if is_text else source}: {error}") from None


def _text_of(path: Path) -> str:
    if path.suffix.lower() == ".qza":
        return artifact_member(path, "tree.nwk", "Phylogeny").decode()
    with opener(path)(path, "rt", encoding="utf-8-sig") as file:
        return str(file.read())


def _parsed(text: str) -> tuple[Tree, tuple[str, ...]]:
    """Parse Newick text. Biopython skips what it cannot read, so that is looked for first."""
    from Bio.Phylo import NewickIO

    bare = re.sub(_QUOTED_OR_COMMENT, "", text).strip()
    if not bare.startswith("("):
        raise ValueError(f"it is not a tree in the Newick format: it starts {text.strip()[:20]!r}")
    if ";" in bare[:-1]:
        raise ValueError("it goes on after its first semicolon. Keep one tree, and nothing else")
    bad = _BAD_LENGTH.search(bare)
    if bad:
        raise ValueError(f"the branch length {bad[0][1:30]!r} is not a number such as 0.5 or 1e-3")
    if " " in bare:  # Outside quotes, Newick writes a blank as an underscore.
        text = _BLANK_IN_NAME.sub(lambda found: found[1] or "_", text)
    try:
        root = next(NewickIO.parse(io.StringIO(text))).root
    except NewickIO.NewickError as error:
        raise ValueError(f"it is not a whole tree in the Newick format ({error})") from None
    return _flattened(root, operator.attrgetter("name", "branch_length", "clades"))


def _flattened(
    root: _Node, parts_of: Callable[[_Node], tuple[str | None, float | None, Sequence[_Node]]]
) -> tuple[Tree, tuple[str, ...]]:
    """Walk down the tree, taking the last child first. The reverse of that is postorder."""
    parents: list[int] = []
    lengths = []
    tips, names = [], []
    waiting = [(root, 0)]
    while waiting:
        node, parent = waiting.pop()
        name, length, children = parts_of(node)
        number = len(parents)
        parents.append(parent)
        lengths.append(length)
        for child in children:
            waiting.append((child, number))
        if name and not children:
            tips.append(number)
            names.append(str(name))
    if not names:
        raise ValueError("none of the tree's tips has a name")
    lengths[0] = 0.0
    last = len(parents) - 1
    tree = as_tree(last - np.array(parents[::-1]), lengths[::-1], last - np.array(tips[::-1]))
    names.reverse()
    _check_lengths(tree, names)
    return tree, tuple(names)


def _check_lengths(tree: Tree, names: list[str]) -> None:
    """Refuse a tree whose lengths are missing, which has made them NaN, or are no lengths."""
    if not (np.nan_to_num(tree.lengths) != 0).any():
        raise ValueError(
            "the tree has no branch lengths, so every distance would be zero. Use the tree that "
            "was inferred, and not a cladogram"
        )
    faults = {
        "has no length": np.isnan(tree.lengths),
        "has a negative length": tree.lengths < 0,
        "is endless": tree.lengths > _LONGEST_EDGE,
    }
    for fault, is_at_fault in faults.items():
        if is_at_fault.any():
            node = int(is_at_fault.argmax())
            last_tip = max(int(np.searchsorted(tree.nodes, node, "right")) - 1, 0)
            where = "to" if tree.nodes[last_tip] == node else "to a clade that holds"
            raise ValueError(
                f"the branch {where} {listing([names[last_tip]])} {fault} (of "
                f"{is_at_fault.sum():,} such). Give each branch a length of zero or more"
            )
