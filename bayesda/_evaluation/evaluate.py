"""``bayesda.evaluate``: find out whether the learned metric helps on a labelled table."""

import dataclasses
from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd

from bayesda._base.arrays import TableLike, evenly_spaced
from bayesda._base.errors import check_choice, check_seed, check_whole, warn
from bayesda._base.limits import check_memory
from bayesda._evaluation.baselines import baselines, own_matrix, word_baselines
from bayesda._fitting import api
from bayesda._fitting.methods import METHODS
from bayesda._fitting.recipe import choose_recipe, like_words
from bayesda._fitting.request import check
from bayesda._fitting.result import Fit
from bayesda._fitting.training_set import training_set
from bayesda._fitting.tuning import distances_under, recipes
from bayesda._metric.metric import Metric, check_metric, count_tuned_rows, in_terms_of, subjects_of
from bayesda._study.retrieval import RECALLS, Distances, Retrieval, choose_queries, retrieve
from bayesda._tables.checks import as_histograms
from bayesda._tables.histograms import Histograms
from bayesda._tables.labels import Labels, label_name, label_sets, membership, stratum_numbers
from bayesda._tables.scales import TfIdf
from bayesda._tables.survey import survey

MEASURES = ("mean_average_precision", "precision_at_k", "knn_accuracy")
#: With queries from fewer subjects than this, it says little that no distance wins.
_FEWEST_SUBJECTS = 8
#: Our own settings are compared on at most this many of the queries, since some are slow.
_QUERIES_FOR_SETTINGS = 200


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """How well each distance retrieves rows that share a label.

    Attributes:
        scores: A row for each distance, learned ones first. ``mean_average_precision`` is the
            area under the precision-recall curve. ``gain`` is the first learned distance's
            lead in it over that row's; ``gain_lower`` and ``gain_upper`` bound 95% intervals
            that hold for all rows at once. There are also ``precision_at_k`` and
            ``knn_accuracy``.
        curves: Mean precision by recall, a column for each distance.
        verdict: The first learned distance against the others, in words.
        learned: The names of the learned distances.
        n_queries: The number of queries.
        k: The number of neighbours.
        winner: The first learned distance's name if it clearly beats every fixed one, the best
            fixed one's if that clearly beats it, and otherwise ``None``.
        chance: The three measures without any distance: the first two for a random order, and
            the accuracy of always naming the commonest label.
        label: The labels' name, if they have one.
        settings: The mean average precision of the default, and then of bayesda's other methods
            and scales, on up to 200 of the queries. It is empty if a model was given, and for words
            and wide tables.
    """

    scores: pd.DataFrame
    curves: pd.DataFrame
    verdict: str
    learned: tuple[str, ...]
    n_queries: int
    k: int
    winner: str | None
    chance: pd.Series
    label: str | None
    settings: pd.Series
    _remarks: str = ""  # on which rows were ranked

    def summary(self) -> pd.DataFrame:
        """Return ``scores`` and ``chance`` as one table of text, for reading."""
        table = self.scores[list(MEASURES)].map("{:.3f}".format)
        table.columns = ["area (mAP)", f"precision at {self.k}", f"{self.k}-NN accuracy"]
        gain = "{gain:+.3f} [{gain_lower:+.3f}, {gain_upper:+.3f}]"
        gains = [gain.format_map(row) for row in self.scores.to_dict("records")]
        table["gain over it [95%]"] = ["", *gains[1:]]
        table.loc["chance; majority vote"] = [*self.chance.map("{:.3f}".format), ""]
        return table.rename_axis(None)

    def __repr__(self) -> str:
        by = "" if self.label is None else f" by {self.label!r}"
        return (
            f"Retrieval{by} over {self.n_queries:,} queries{self._remarks}\n"
            f"{self.summary().to_string()}\n"
            "L1 on shares is Bray-Curtis, and Jeffrey ranks as Jensen-Shannon does.\n"
            f"{self.verdict}"
        )


def evaluate(
    data: TableLike,
    labels: Labels,
    fit: Metric | Mapping[str, Metric] | None = None,
    *,
    strata: Labels | None = None,
    distances: Mapping[str, TableLike] | None = None,
    unlabelled: Literal["omit", "wrong"] = "omit",
    queries: int | None = 500,
    k: int = 10,
    seed: int = 0,
    progress: bool = False,
) -> Evaluation:
    """Compare the learned distance with nine fixed ones, and with any of your own.

    Each query ranks all other rows, and a row is relevant if it shares a label. On a table of
    words, TF-IDF cosine and latent semantic indexing (LSI) join the fixed distances.

    Args:
        data: A table of shape (rows, N), with one histogram in each row.
        labels: An entry for each row: a label, a list of them, text with ``|`` between them, or
            nothing (``None``, NaN or empty text).
        fit: The ``Fit`` or ``Metric`` to judge, or several by name. By default
            ``bayesda.fit(data)``, and the verdict then also names bayesda's best setting.
        strata: Each row's subject. A query then ranks only other subjects' rows, and the intervals
            take subjects, and not rows, as independent. By default, those that the first model was
            fitted with.
        distances: Your own matrices by name, such as ``{"UniFrac": matrix}``. A DataFrame or a
            scikit-bio matrix is matched to a DataFrame's rows by id.
        unlabelled: Rows with no label are never queries. ``"omit"`` leaves them out of the
            answers too; ``"wrong"`` counts them as wrong answers, as the paper does.
        queries: How many labelled rows to use, evenly spaced; ``None`` for all.
        k: The number of neighbours, for precision and for the vote.
        seed: Seeds the simulations behind the intervals and the test against chance.
        progress: Show progress on standard error.

    Returns:
        Each distance's scores, and a verdict on whether any clearly wins.

    Examples:
        >>> import bayesda
        >>> table, themes, _ = bayesda.synthetic_table(500)
        >>> bayesda.evaluate(table, themes).winner
        'learned'
    """
    check_whole("k", k)
    check_seed(seed)
    check_choice("unlabelled", unlabelled, ("omit", "wrong"))
    if distances is not None and not isinstance(distances, Mapping):
        raise ValueError("distances must name each matrix, as in {'UniFrac': matrix}")
    whole = as_histograms(data)
    members = membership(label_sets(labels, whole))
    labelled = np.flatnonzero(members.sum(axis=1))
    kept = labelled if unlabelled == "omit" else np.arange(len(whole))
    table = whole.take(kept)
    members = members[kept]
    fits = _by_name(fit)
    if strata is None and fits:
        strata = subjects_of(next(iter(fits.values())), whole)
    subjects = None if strata is None else stratum_numbers(strata, whole, kept)
    asked = choose_queries(members, queries, subjects)
    own = {name: own_matrix(x, name, whole, kept) for name, x in (distances or {}).items()}
    if fit is None:
        default = api.fit(whole)
        fits = {"learned": default}
    learned = {name: _learned(x, table) for name, x in fits.items()}
    fixed = _fixed(table, words=any(x.scale == TfIdf.name for x in fits.values()))
    rivals: dict[str, Distances] = {**learned, **fixed, **own}
    if not fits or len(rivals) < len(fits) + len(fixed) + len(own):
        raise ValueError("fit must name at least one model, and no two distances may share a name")

    found = retrieve(rivals, members, asked, k, progress, subjects)
    names = pd.Index(list(rivals), name="distance")
    scores = pd.DataFrame(dict(zip(MEASURES, found[:3], strict=True)), names)
    gain, margin = found.leads(0, seed)
    scores["gain"], scores["gain_lower"], scores["gain_upper"] = gain, gain - margin, gain + margin
    informative = names[found.beats_chance(seed)]
    subject = (
        "the learned distance" if isinstance(next(iter(fits.values())), Fit) else "your distance"
    )
    winner, verdict = _verdict(scores, subject, [*fixed, *own], informative, found.chance)
    if strata is not None and found.queries < _FEWEST_SUBJECTS and winner is None:
        verdict = (
            f"The queries come from only {found.queries} subjects, which is too few to name a "
            "winner or to rule one out."
        )
    settings = pd.Series(dtype=float)
    if fit is None and "strength" in default.options:
        ours = _our_settings(whole, table)
        some = asked[evenly_spaced(len(asked), _QUERIES_FOR_SETTINGS)]
        tried = retrieve(ours, members, some, k, progress, subjects)
        settings = pd.Series(tried.area, list(ours))
        if not informative.empty:
            verdict += _best_setting(settings, tried, seed)
    majority = members[asked][:, [members.sum(axis=0).argmax()]].mean()
    if len(labelled) < len(whole):
        fate = "left out" if unlabelled == "omit" else "counted as wrong answers"
        verdict += f" {len(whole) - len(labelled):,} rows with no label are {fate}."
    remarks = "" if strata is None else "; none ranks a row of its own subject"
    return Evaluation(
        scores=scores,
        curves=pd.DataFrame(found.curve.T, pd.Index(RECALLS, name="recall"), names),
        verdict=verdict + _disclosure(fits, whole.take(labelled)),
        learned=tuple(fits),
        n_queries=len(asked),
        k=k,
        winner=winner,
        chance=pd.Series([found.chance, found.prevalence, majority], list(MEASURES)),
        label=label_name(labels),
        settings=settings,
        _remarks=remarks,
    )


def _by_name(fit: Metric | Mapping[str, Metric] | None) -> dict[str, Metric]:
    """Check the models that were given, and name a lone one "learned"."""
    if fit is None:
        return {}
    fits = dict(fit) if isinstance(fit, Mapping) else {"learned": fit}
    for model in fits.values():
        check_metric(model)
    return fits


def _learned(model: Metric, table: Histograms) -> Distances:
    model, table = in_terms_of(model, table)
    return lambda rows: np.asarray(model.distances(table.take(rows), table))


def _our_settings(whole: Histograms, table: Histograms) -> dict[str, Distances]:
    """Return the distances of the settings that tuning tries, with the default's first."""
    request = check("auto", {})
    training = training_set(whole, request)
    tried = recipes(training, request, choose_recipe(training, request))
    return {name: distances_under(training, recipe, table) for name, recipe in tried.items()}


def _best_setting(settings: pd.Series, scores: Retrieval, seed: int) -> str:
    """Name our best setting, and say whether it surely beats the default, which is first."""
    best = int(scores.area.argmax())
    if best == 0:
        return " The default is the best of bayesda's settings."
    leads, margins = scores.leads(0, seed)
    method, scale = settings.index[best].split(" on ")
    how_surely = "beyond" if -leads[best] > margins[best] else "within"
    return (
        f" The best of bayesda's settings is method={method!r} with scale={scale!r}. Its lead of "
        f"{-leads[best]:.3f} over the default is {how_surely} the noise."
    )


def _fixed(table: Histograms, words: bool) -> dict[str, Distances]:
    """Return the fixed distances that suit a table."""
    if words or table.words or _looks_like_words(table):
        return word_baselines(table.cells())
    check_memory(
        64 * len(table) * table.width,
        "Comparing with the fixed distances",
        "Use a sample of the rows",
    )
    return baselines(table.proportions())


def _looks_like_words(table: Histograms) -> bool:
    if not METHODS["auto"].is_wide(table.width):
        return False
    return like_words(survey(table, np.ones(len(table)), wide=True)) is not None


def _verdict(
    scores: pd.DataFrame, subject: str, fixed: list[str], informative: pd.Index, chance: float
) -> tuple[str | None, str]:
    """Name the winner, if there is one, and say why.

    A winner has to beat chance too. Where the labels are noise, the way that ties fall is enough to
    part the scores.
    """
    areas = scores["mean_average_precision"]
    first = scores.index[0]
    rival = areas[fixed].idxmax()
    ours, theirs = areas[first], areas[rival]
    if informative.empty:
        return None, (
            f"No distance beats chance beyond doubt: the best scores {areas.max():.3f}, and a "
            f"random order {chance:.3f}. Neighbours here say nothing clear about these labels."
        )
    if first in informative and (scores.loc[fixed, "gain_lower"] > 0).all():
        near = scores["precision_at_k"][[first, *fixed]].idxmax()
        return first, (
            f"{subject.capitalize()} wins: {ours:.3f} against {theirs:.3f} for {rival}, the best "
            "fixed distance."
        ) + (f" Among the very nearest rows, {near} is more precise." if near in fixed else "")
    if rival in informative and scores.at[rival, "gain_upper"] < 0:
        return rival, (
            f"A fixed distance wins: {rival} scores {theirs:.3f} against {ours:.3f} for "
            f"{subject}. Use {rival} for these labels."
        )
    close = [name for name in fixed if scores.at[name, "gain_lower"] <= 0]
    doubt = "Another sample of rows could change the order."
    if rival not in close:
        doubt = (
            f"Its lead over {close[0]} is not sure." if close else "It does not surely beat chance."
        )
    elif scores.at[rival, "gain_upper"] < 0:
        doubt = f"{rival} is ahead, but does not surely beat chance."
    return None, (
        f"No clear winner: {subject} scores {ours:.3f} and {rival}, the best fixed "
        f"one, {theirs:.3f}. {doubt}"
    )


def _disclosure(fits: Mapping[str, Metric], labelled: Histograms) -> str:
    """Warn of each model that these rows' labels helped to choose, and say so in the verdict."""
    said = ""
    for name, fit in fits.items():
        seen = count_tuned_rows(fit, labelled)
        if seen:
            message = (
                f"the model {name!r} was tuned on the labels of {seen:,} of these "
                f"{len(labelled):,} rows, so its score is optimistic"
            )
            warn(message)
            said += f" Note that {message}."
    return said
