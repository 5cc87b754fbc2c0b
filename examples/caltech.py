"""The paper's Figures 7, 8 and 9, from the Caltech 101 images (a folder for each category)."""

from pathlib import PurePosixPath

import pandas as pd
from experiment import arguments, compare, draw_areas, draw_curves, files, stage

import bayesda

CATEGORIES = ("Faces", "Motorbikes", "airplanes", "Leopards")
TOPICS = (20, 40, 60, 80)


def word_table(images: dict[str, bytes], words: int) -> pd.DataFrame:
    """Counts of visual words."""
    return bayesda.VisualWords(words, progress=True).fit_transform(images)


def topic_table(words: pd.DataFrame, topics: int) -> pd.DataFrame:
    """Tokens per topic. ``VisualWords(topics=...)`` does this too, but would redo the words."""
    spelled = words.columns.str.translate(str.maketrans("0123456789", "abcdefghij")).to_numpy()
    texts = {name: " ".join(spelled.repeat(row)) for name, row in words.iterrows()}
    lda = bayesda.TextTopics(topics, min_documents=1, stop_words=None, progress=True)
    return lda.fit_transform(texts)


def main() -> None:
    """Draw the figures, and print their numbers."""
    args = arguments(__doc__)
    images = files(args.corpus, ".jpg")
    labels = pd.Series({name: PurePosixPath(name).parent.name for name in images})
    images = {name: content for name, content in images.items() if labels[name] in CATEGORIES}
    print(f"{len(images):,} images")
    many, few = (stage(args, word_table, images, words) for words in (2000, 100))
    tables = {topics: stage(args, topic_table, many, topics) for topics in TOPICS}
    results = {topics: stage(args, compare, table, labels, 300) for topics, table in tables.items()}
    draw_curves(results[40], "Caltech4, 40 topics", args.output / "figure7.png")
    draw_areas(results, "Caltech4", args.output / "figure8.png")
    direct = stage(args, compare, few, labels, 300)
    draw_curves(direct, "Caltech4, 100 visual words", args.output / "figure9.png")


if __name__ == "__main__":
    main()
