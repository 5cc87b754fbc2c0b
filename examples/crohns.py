"""Draw the picture in docs/study.md. Usage: ``crohns.py FOLDER``, which holds the Sokol files."""

import sys
from pathlib import Path

import bayesda

folder = Path(sys.argv[1])
table = bayesda.read_table(folder / "sokol-taxatable.txt", min_total=1000, min_prevalence=0.05)
labels = bayesda.read_labels(folder / "sokol-healthy-cd.txt", "Var").reindex(table.index)
result = bayesda.fit(table).compare(table, labels, reference="Healthy")
print(result)
picture = Path(__file__).parents[1] / "docs" / "figures" / "crohns.png"
bayesda.plots.comparison(result).figure.savefig(picture, dpi=90)
