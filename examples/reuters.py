"""The paper's Figures 5 and 6, from the raw Reuters-21578 corpus (its .sgm files)."""

import html
import re

import pandas as pd
from experiment import arguments, compare, draw_areas, draw_curves, files, stage

import bayesda

TOPICS = (10, 20, 30, 50, 75, 100)


def parse(sgml: str) -> tuple[pd.Series, pd.Series]:
    """The ModApte documents, and their categories among those seen in both of its halves."""
    texts, categories, seen = {}, {}, {"TRAIN": set(), "TEST": set()}
    story = r'<REUTERS TOPICS="YES" LEWISSPLIT="(TRAIN|TEST)".*?NEWID="(\d+)">(.*?)</REUTERS>'
    for half, number, body in re.findall(story, sgml, re.S):
        text = re.search(r"<TEXT.*?>(.*)</TEXT>", body, re.S)[1]
        texts[number] = html.unescape(
            re.sub(r"<DATELINE>.*?</DATELINE>|<.*?>", " ", text, flags=re.S)
        )
        categories[number] = set(
            re.findall("<D>(.*?)</D>", re.search("<TOPICS>.*?</TOPICS>", body)[0])
        )
        seen[half] |= categories[number]
    kept = seen["TRAIN"] & seen["TEST"]
    return pd.Series(texts), pd.Series(
        {k: "|".join(sorted(x & kept)) for k, x in categories.items()}
    )


def topic_table(texts: pd.Series, topics: int) -> pd.DataFrame:
    """Tokens per topic."""
    return bayesda.TextTopics(topics, progress=True).fit_transform(texts)


def main() -> None:
    """Draw the figures, and print their numbers."""
    args = arguments(__doc__)
    texts, labels = parse(b"".join(files(args.corpus, ".sgm").values()).decode("latin-1"))
    print(f"{len(texts):,} documents, {(labels != '').sum():,} with a category")
    tables = {topics: stage(args, topic_table, texts, topics) for topics in TOPICS}
    whole = stage(args, compare, tables[50], labels, None)
    draw_curves(whole, "Reuters-21578, 50 topics", args.output / "figure5.png")
    results = {topics: stage(args, compare, table, labels, 500) for topics, table in tables.items()}
    draw_areas(results, "Reuters-21578", args.output / "figure6.png")


if __name__ == "__main__":
    main()
