"""Read a phylogeny from Newick text, a QIIME 2 artifact or scikit-bio's ``TreeNode``."""

import os
import re
from collections.abc import Sequence
from itertools import repeat
from pathlib import Path
from typing import Protocol, Self, TypeAlias

import numpy as np

from bayesda._base.atomic import PathLike
from bayesda._base.compression import artifact_member, opener, undamaged
from bayesda._base.errors import listing
from bayesda._base.progress import track
from bayesda._transport.trees_and_lines import Tree, as_tree

# Parse a tree in the Newick format, and refuse any text that is not part of one.
#
# The text is a run of nodes, in postorder. Each has the brackets that open before it, a name, a
# colon and a length, any of which may be absent. It ends with a comma, a closing bracket or the
# semicolon.
#
# Biopython skips what it cannot read, and to import scikit-bio turns on JAX's double precision. On
# a large tree they, TreeSwift, ETE and cogent3 also take several times as long as this does.

_LETTER = r"[^\s(),:;\[\]]"
# Square brackets are a comment, unless they are joined to a name, as in s__[Eubacterium]_rectale.
_IN_NAME = rf"(?<=_)\[(?!&){_LETTER}*+\]|\[(?!&){_LETTER}*+\](?={_LETTER})"
_COMMENT = r"\[[^\]]*+\]"
# No group is possessive, since early releases of Python 3.11, such as Debian 12's, get those wrong.
_GAP = rf"\s*+(?:{_COMMENT}\s*+)*"
_QUOTED = r"'(?>(?:[^']++|'')*)'" + r'|"[^"]*+"'
# Only a name that starts with a quotation mark is quoted. Spaces may stand inside any other.
_BARE = rf"""(?!['"])(?>(?:{_LETTER}++|{_IN_NAME}|\ ++(?={_LETTER}))+)"""
_NUMBER = r"[-+]?+(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?+[0-9]++|)"
_NODE = re.compile(
    rf"""((?>(?:[\s(]++|(?!{_IN_NAME}){_COMMENT})*)) ({_QUOTED}|{_BARE}|) {_GAP}
    (?: : {_GAP} ({_NUMBER}|) {_GAP} |) ([,);]|\Z) | (?s:(.+))""",
    re.VERBOSE,
)
_QUOTED_IN_ERROR = 40  # characters


def parse(text: str) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return each node's parent, length and name. The root is last, and is its own parent.

    A length that is not given is NaN, and a name that is not given is empty.
    """
    if not text.strip():
        raise ValueError("it is empty")
    if text.lstrip()[:6].upper() == "#NEXUS":
        raise ValueError("it is in the NEXUS format. Export it as Newick, with the tips' names")
    nodes = _NODE.findall(text)
    if "(" not in nodes[0][0] and not nodes[0][4].lstrip().startswith("("):
        raise ValueError(f"it is not a tree in the Newick format: it starts {text.strip()[:20]!r}")
    ends = "".join([node[3] or "$" for node in nodes])
    count = min(x for x in (ends.find(";"), ends.find("$")) if x >= 0) + 1
    if nodes[count - 1][4]:
        raise _unreadable(nodes[count - 1][4])
    if any(node[1:].count("") < 4 or "(" in node[0] for node in nodes[count:]):
        raise ValueError("it goes on after its first semicolon. Keep one tree, and nothing else")
    before, names, lengths = ([node[k] for node in nodes[:count]] for k in range(3))
    if "[" in "".join(before):
        before = [re.sub(_COMMENT, "", x) for x in before]
    opened = np.fromiter(map(str.count, before, repeat("(")), int, count)
    closes = np.frombuffer(ends[:count].encode(), np.uint8) == ord(")")
    parents = _parents(opened, closes)
    numbers = np.fromiter(map(float, [x or "nan" for x in lengths]), float, count)
    return parents, numbers, [_unquoted(x) if x[:1] in ("'", '"') else x for x in names]


def _parents(opened: np.ndarray, closes: np.ndarray) -> np.ndarray:
    """Find the parents, from how many brackets open before each node, and if one closes after it.

    A node's parent is the next node that is one level up.
    """
    depths = np.cumsum(opened - closes) + closes
    if opened[1:][closes[:-1]].any():
        raise ValueError("it is not a whole tree in the Newick format: a comma is missing before (")
    if depths[-1] or not (depths[:-1] > 0).all():
        raise ValueError("it is not a whole tree in the Newick format: its brackets do not match")
    count = len(depths)
    keys = np.sort(depths * count + np.arange(count))
    parents = np.empty(count, int)
    parents[keys % count] = keys[np.searchsorted(keys, keys - count)] % count
    return parents


def _unquoted(name: str) -> str:
    return name[1:-1].replace("''", "'") if name[0] == "'" else name[1:-1]


def _unreadable(rest: str) -> ValueError:
    node = re.split(r"[,);]", rest.lstrip("( \t\r\n"), maxsplit=1)[0][:_QUOTED_IN_ERROR]
    return ValueError(
        f"{node!r} cannot be read as a name and a branch length. A length is a number such as 0.5 "
        "or 1e-3, and a name with a tab or one of ( ) [ ] , : ; goes between single quotes"
    )


# From any form of phylogeny to a tree and the names of its tips.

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
            return _checked(*parse(str(source) if is_text else _text_of(Path(source))))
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
