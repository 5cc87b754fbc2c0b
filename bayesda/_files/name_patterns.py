"""The ways in which people and tools name bins, samples, totals and notes."""

import re
from collections.abc import Sequence

from bayesda._tables.lineages import RANKS


def _any_case(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.I)


def _heading(words: str) -> re.Pattern[str]:
    """Match some words as they head a column: perhaps plural, and perhaps followed by "id"."""
    return _any_case(rf"#?\s*(?:{words})s?(?:[ _.-]?(?:id|name|no|number|code|symbol))?")


# These notations are standards, and name nothing but bins.

_DOMAIN = (
    "bacteria|archaea|eukaryota|eukarya|fungi|viruses|root|cellular organisms|animalia|metazoa"
    "|plantae|viridiplantae|chromista"
)
_CLADE = r"[A-Z][a-z]+(?:aceae|ales|idae|ota|etes|cutes|bacteria|phyta|opsida|ptera|poda|formes)"
LINEAGE = re.compile(
    rf"[dkpcofgs]__[A-Z\[].*|D_0__.+|[dk][_:][A-Z][a-z]+[|;,].+|x__.+|(?i:{_DOMAIN})[ (\d)]*[;|].*"
    rf"|[dk]__.*[;|].*|(?=.*{_CLADE}\b)(?:[A-Z][a-z][^;]*; ?){{2}}[A-Z][a-z].*"
)
# A sequence of this length is longer than the barcode of a cell or a sample.
_SEQUENCE = r"[ACGTUN]{32,}"
_MUTATION = (
    r"(?:[ACGT]*\[)?[ACGT]+>[ACGT]+(?:\][ACGT]*)?(?:[ _:.][ACGT.]{3})?|\d:(?:Del|Ins):[CTRM]:\d"
)
_ACCESSION = (
    r"(?i:z?otu|asv)[ _.-]?\d+|(?:\S*-)?PWY[\d:-]*(?:[ :].*)?|ENS[A-Z]*G\d{11}\S*|GO:\d{7}.*"
)
BIN = re.compile(f"{LINEAGE.pattern}|{_SEQUENCE}|{_MUTATION}|{_ACCESSION}")
#: What a taxon is called beside lineages, if it has none of its own.
UNPLACED_TAXON = _any_case(
    r".*(un(assigned|classified|known|identified|cultured|mapped)|others?|remainder|rare"
    r"|no[ _]blast|__|[;|]).*|none|na|root|bacteria|archaea|eukaryota|fungi|viruses"
    r"|.*(aceae|ales|mycota|bacter|coccus|monas|bacterium|bacillus|virus)\b.*"
)

# These names are only usual.

SPECIES = re.compile(r"[A-Z][a-z]{2,}[ ._]([a-z]{2,}(a|us|um|is|ii?|ae|ens|ans|oides)|spp?\.?)")
OXIDE = re.compile(r"(?:SiO2|TiO2|Al2O3|Fe2O3|FeO|MnO|MgO|CaO|Na2O|K2O|P2O5)\b.*")
SAMPLE = _any_case(r"sample[ _.-]?\w+|[SED]R[RSX]\d{5,}.*|GSM\d{4,}.*|SAM[NED][A-Z]?\d+")
TOTAL = _any_case(r"((grand|row|col|column)[ _.]?)?(totals?|sum)([ _.]?(reads|counts?|\(?%\)?))?:?")
PERHAPS_TOTAL = _any_case(r"(total|sum|all)[ _.].+|.+[ _.](total|sum)")
RATIO = _any_case(
    r"(.+[ _.])?(share|pct|percent(age)?|prop(ortion)?|ratio|frac(tion)?|rate)([ _.].+)?"
)
NOTE = _any_case(r"code|site|year|date|age|ph|.+[ _.](no\.?|number|id|code|fips|zip)")
MEASUREMENT = _any_case(
    r"(\w+_)?(easting|northing|lat(itude)?|long?(itude)?|depth|elev(ation)?|altitude|utm\w*"
    r"|[xy][ _]?coord\w*|temp(erature)?)([ _(\[].*)?"
)
ABOUT_BINS = _any_case(r"length|gc|start|end|mass|m/?z|rt|dl|(tax(onomy)?|gene|ncbi)[ _]?id")

# Headings: of a column that surely names samples or bins, and of one that usually does.

_BINS = (
    "z?otu|asv|tax(?:on|a|onomy)|feature|gene|pathway|term|word|analyte|element|oxide|compound"
    "|metabolite|peak"
)
HEADS_ROWS_OF_BINS = _heading(f"{_BINS}|lineage|ko|phylum|genus")
HEADS_ROWS_OF_SAMPLES = _any_case(r"#?\s*(sample|specimen).*")
HEADS_SAMPLES = (
    _heading("sample|specimen|doc|document|library|run|cell|barcode"),
    _heading("id|site|plot|station|subject|patient|group|location|user|image|file|row|index"),
)
HEADS_BINS = (
    _heading(f"{_BINS}|token|topic|bin|cell[ _.]?type|mutation[ _.]?type"),
    _heading("|".join(RANKS) + "|variable|name|key|parameter|category|type|item|col(?:umn)?"),
)
HEADS_AMOUNTS = _any_case(
    r"n|(?:.*[ _.])?(?:count|(?:rel)?abund(?:ance)?|value|read|freq(?:uency)?|amount"
    r"|conc(?:entration)?|prop(?:ortion)?|fraction|percent(?:age)?|pct|share|weight|tf|gamma"
    r"|intensity|result|expression|cover)s?(?:[ _.(].*)?"
)

# At most this many names are inspected.
_LOOKED_AT = 200


def mostly(pattern: re.Pattern[str], names: Sequence[str]) -> bool:
    """Return whether most of some names are of one kind."""
    some = names[:: len(names) // _LOOKED_AT + 1]
    return 2 * len(matching(pattern, some)) > len(some)


def matching(pattern: re.Pattern[str], names: Sequence[str]) -> list[str]:
    """Return the names that are of one kind."""
    return list(filter(pattern.fullmatch, names))


def has_oxides(names: Sequence[str]) -> bool:
    """Return whether a rock's major oxides are among some names."""
    return len(matching(OXIDE, names[:_LOOKED_AT])) > 2


def taxa_among(names: Sequence[str], *, turned: bool) -> list[bool] | None:
    """Return which names are taxa, if the bins are lineages, and otherwise ``None``.

    In a table that was turned, whatever describes the samples comes before the first lineage.
    """
    places = [k for k, name in enumerate(names) if LINEAGE.fullmatch(name)]
    deep = [names[k] for k in places if re.search(r"[;|]|\..__", names[k])]
    if len(deep) < 2 and not (len(places) > 1 and any(x[:3] in ("k__", "d__") for x in names)):
        return None
    known = {re.sub(r"^\w+__", "", x.strip()) for name in deep for x in re.split(r"[;|]", name)}
    known.update(names[k] for k in places)
    is_taxon = [
        name in known or bool(UNPLACED_TAXON.fullmatch(name)) or (turned and k > places[0])
        for k, name in enumerate(names)
    ]
    are_together = all(is_taxon[places[0] : places[-1]])
    return is_taxon if 2 * len(places) > len(names) or are_together else None
