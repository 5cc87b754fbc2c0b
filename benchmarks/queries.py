"""Short queries among 3,000 documents, on one thread, beside BM25 and the distance itself.

A query is a story's headline, or three of a document's words at random. It should find that
document first, and the next ten should be on the same subject. The score was chosen on Reuters and
on the newsgroups. Ohsumed is held out.
"""

import html
import re
import tarfile
import warnings
from collections.abc import Iterator

import numba
import numpy as np
import words
from common import DATA, best, heading, row
from scipy import sparse

import bayesda

QUERIES, K = 500, 10


def stories() -> tuple[list[str], list[str], np.ndarray]:
    """The headlines, the whole texts and the categories of the first stories that have only one."""
    with tarfile.open(DATA / "raw" / "reuters21578.tar.xz") as archive:
        files = sorted((x for x in archive if x.name.endswith(".sgm")), key=lambda x: x.name)
        sgml = b"".join(archive.extractfile(x).read() for x in files).decode("latin-1")
    parts = r"<TOPICS><D>([^<]*)</D></TOPICS>.*<TITLE>(.*)</TITLE>.*<BODY>(.*)</BODY>"
    found = filter(None, (re.search(parts, x, re.S) for x in sgml.split("</REUTERS>")))
    labels, titles, bodies = zip(
        *[map(html.unescape, x.groups()) for x in found][:3000], strict=True
    )
    return list(titles), list(map(" ".join, zip(titles, bodies, strict=True))), np.array(labels)


def tasks() -> Iterator[tuple[str, list[str], np.ndarray, np.ndarray, list[str] | None]]:
    """Yield a name, documents, their labels, the rows that are sought, and any headlines."""
    sought = np.random.default_rng(1).choice(3000, QUERIES, replace=False)
    titles, texts, labels = stories()
    yield "Reuters, headlines", texts, labels, sought, [titles[k] for k in sought]
    yield "Reuters, three words", texts, labels, sought, None
    for name in ("newsgroups", "ohsumed"):
        corpus = words.load(name)
        texts = list(map(" ".join, words.tokens(corpus, corpus.rows)))
        yield f"{name}, three words", texts, corpus.labels[:3000], sought, None


def quality(found: np.ndarray, sought: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """How often the document is first, and the share of the first ten others on its subject."""
    others = np.array([rows[rows != own][:K] for rows, own in zip(found, sought, strict=True)])
    return np.array([np.mean(found[:, 0] == sought), np.mean(labels[sought] == labels[others].T)])


def main() -> None:
    """Print a row for each kind of query."""
    rng = np.random.default_rng(2)
    heading("queries", "BM25", "the distance ÷ BM25", "the score ÷ BM25", "ms", "÷ the distance's")
    for name, texts, labels, sought, queries in tasks():
        fit = bayesda.fit(texts)
        rows = sparse.csr_array(fit.align(texts).sparse.to_coo())
        held = (np.array(fit.bins)[rows[[k]].indices] for k in sought)
        queries = queries or [" ".join(rng.permutation(x)[:3]) for x in held]
        counts, index = sparse.csr_array(fit.align(queries).sparse.to_coo()), fit.index(texts)
        ranked = np.argsort(words.bm25(rows, counts), axis=1, kind="stable")[:, : K + 1]
        peer = quality(ranked, sought, labels)
        before, (by_distance, _) = best(3, index.nearest, counts, K + 1)
        seconds, (by_score, _) = best(3, index.nearest, queries, K + 1)
        figures = peer, *(quality(x, sought, labels) / peer for x in (by_distance, by_score))
        cells = (f"{first:.3f}, {on_subject:.2f}" for first, on_subject in figures)
        row(name, *cells, f"{1e3 * seconds / QUERIES:.1f}", f"{seconds / before:.1f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    numba.set_num_threads(1)
    main()
