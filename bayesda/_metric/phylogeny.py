"""Read a phylogeny from Newick text, a QIIME 2 artifact or scikit-bio's ``TreeNode``."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol, Self, TypeAlias

import numpy as np

from bayesda._base.atomic import PathLike
from bayesda._base.compression import artifact_member, opener, undamaged
from bayesda._base.errors import listing
from bayesda._base.progress import track
from bayesda._metric import newick
from bayesda._transport.closed_form.tree import Tree, as_tree

#: A length is rounding, and counts as zero, if it is below zero by this share of the longest.
_ROUNDING = 1e-9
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
        return _flattened(source)
    is_text = isinstance(source, str) and source.lstrip()[:1] == "(" and source.rstrip()[-1] == ";"
    try:
        with track("Reading the tree"), undamaged():
            return _checked(*newick.parse(str(source) if is_text else _text_of(Path(source))))
    except ValueError as error:
        raise ValueError(f"{'tree' if is_text else source}: {error}") from None


def _text_of(path: Path) -> str:
    if path.suffix.lower() == ".qza":
        return artifact_member(path, "tree.nwk", "Phylogeny").decode()
    with opener(path)(path, "rt", encoding="utf-8-sig") as file:
        return str(file.read())


def _flattened(root: TreeNode) -> tuple[Tree, tuple[str, ...]]:
    """Walk down a tree, taking the last child first. The reverse of that is postorder."""
    parents: list[int] = []
    lengths, names = [], []
    waiting, their_parents = [root], [0]
    while waiting:
        node = waiting.pop()
        parents.append(their_parents.pop())
        lengths.append(node.length)
        names.append(node.name)
        children = node.children
        if children:
            waiting += children
            their_parents += [len(parents) - 1] * len(children)
    return _checked(len(parents) - 1 - np.array(parents[::-1]), lengths[::-1], names[::-1])


def _checked(
    parents: np.ndarray, lengths: Sequence[float | None] | np.ndarray, names: Sequence[str | None]
) -> tuple[Tree, tuple[str, ...]]:
    """Make a tree of some nodes that are in postorder. Its bins are the tips that have names."""
    is_tip = np.bincount(parents[:-1], minlength=len(parents)) == 0
    tips = [node for node in np.flatnonzero(is_tip).tolist() if names[node]]
    if not tips:
        raise ValueError("none of the tree's tips has a name")
    given = np.array(lengths, float)
    # A program that roots a tree on a branch may give all its length to one side.
    given[np.isnan(given) & (parents == len(parents) - 1)] = given[-1] = 0
    given[(given < 0) & (given >= -_ROUNDING * np.nanmax(given))] = 0
    tree = as_tree(parents, given, tips)
    tip_names = tuple(str(names[node]) for node in tips)
    _check_lengths(tree, tip_names)
    return tree, tip_names


def _check_lengths(tree: Tree, names: tuple[str, ...]) -> None:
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
