"""Parse a tree in the Newick format, and refuse any text that is not part of one.

The text is a run of nodes, in postorder. Each has the brackets that open before it, a name, a colon
and a length, any of which may be absent. It ends with a comma, a closing bracket or the semicolon.

Biopython skips what it cannot read, and to import scikit-bio turns on JAX's double precision. On a
large tree they, TreeSwift, ETE and cogent3 also take several times as long as this does.
"""

import re
from itertools import repeat

import numpy as np

_LETTER = r"[^\s(),:;\[\]]"
# Square brackets are a comment, unless they are joined to a name, as in s__[Eubacterium]_rectale.
_IN_NAME = rf"(?<=_)\[(?!&){_LETTER}*+\]|\[(?!&){_LETTER}*+\](?={_LETTER})"
_COMMENT = r"\[[^\]]*+\]"
_GAP = rf"(?:\s|{_COMMENT})*+"
_QUOTED = r"'(?:[^']++|'')*+'" + r'|"[^"]*+"'
# Only a name that starts with a quotation mark is quoted. Spaces may stand inside any other.
_BARE = rf"""(?!['"])(?:{_LETTER}++|{_IN_NAME}|\ ++(?={_LETTER}))++"""
_NUMBER = r"[-+]?+(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?+[0-9]++)?+"
_NODE = re.compile(
    rf"""((?:[\s(]++|(?!{_IN_NAME}){_COMMENT})*+) ({_QUOTED}|{_BARE}|) {_GAP}
    (?: : {_GAP} ({_NUMBER})?+ {_GAP})?+ ([,);]|\Z) | (?s:(.+))""",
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
