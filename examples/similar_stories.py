"""From Reuters-21578's stories (its .sgm files) to similar ones, and why they are similar.

It writes the stories that have one category to a folder, so the commands can be tried on them too.
"""

from experiment import arguments, files
from reuters import parse

import bayesda
from bayesda import plots

STORIES, QUERY, OTHER = 3000, "crude/127.txt", "crude/3389.txt"


def main() -> None:
    """Search, draw one pair's plan, and score the distance beside TF-IDF and LSI."""
    args = arguments(__doc__)
    texts, labels = parse(b"".join(files(args.corpus, ".sgm").values()).decode("latin-1"))
    folder = args.output / "stories"
    for number, label in labels[labels.str.fullmatch(r"[^|]+")][:STORIES].items():
        (folder / label).mkdir(parents=True, exist_ok=True)
        (folder / label / f"{number}.txt").write_text(texts[number], encoding="utf-8")

    table = bayesda.read_table(folder)
    print(fit := bayesda.fit(table))
    query = table.loc[[QUERY]]
    (rows,), (distances,) = fit.nearest(query, table, k=6)
    for name, distance in zip(table.index[rows], distances, strict=True):
        headline = (folder / name).read_text(encoding="utf-8").strip().splitlines()[0]
        print(f"{distance:.3f}  {name:16}  {headline}")
    ax = plots.transport(fit, query, table.loc[[OTHER]], top=20)
    ax.figure.savefig(args.output / "stories.png", dpi=110)
    print(bayesda.evaluate(table, bayesda.read_labels(folder, "label"), fit, progress=True))


if __name__ == "__main__":
    main()
