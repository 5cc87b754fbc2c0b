"""Cut texts into words, in any script that puts spaces between them, and count those."""

import dataclasses
import functools
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

import regex
from scipy import sparse

from bayesda._base.upgrade import LETTERS_ONLY
from bayesda._tables.reading_record import ReadingRecord

#: Articles, pronouns, prepositions, conjunctions and auxiliaries, and the commonest adverbs that
#: only point or link. No noun is here, nor any verb that says what happened.
FUNCTION_WORDS = frozenset(
    """
    a an the this that these those each every either neither some any no none all both few fewer
    many much more most less least several such same other others another own enough
    i me my myself we us our ours ourselves you your yours yourself yourselves he him his himself
    she her hers herself it its itself they them their theirs themselves one ones
    anybody anyone anything anywhere everybody everyone everything everywhere nobody nothing nowhere
    somebody someone something somewhere somehow sometimes elsewhere
    who whom whose what which when where why how whoever whatever whichever whenever wherever
    whereby wherein
    about above across after against along amid among amongst around as at before behind below
    beneath beside besides between beyond by despite down during except for from in inside into
    of off on onto out outside over per since than through throughout till to toward towards under
    unlike until up upon via with within without
    and but or nor so yet although though because if unless whereas whether while whilst
    am is are was were be been being have has had having do does did doing
    can cannot could may might must ought shall should will would
    not also too very quite rather just only even still already again ever never always often
    almost perhaps else etc here there now then once thus hence therefore thereby however moreover
    furthermore nevertheless meanwhile otherwise instead indeed
    """.split()  # noqa: SIM905
)

# Vowel signs and joiners are part of a word. So are an inner apostrophe, as in O'Brien, a number
# after a hyphen, as in IL-6, and the points of an abbreviation, as in U.S.
_WORD = regex.compile(
    r"(?:\p{L}\.){2,}|\p{N}*\p{L}[\p{L}\p{M}\p{N}\u200c\u200d]*(?:'\p{L}[\p{L}\p{M}]*)*(?:-\p{N}+\b)?"
)
# These are function words that are joined to another: "isn't", "OPEC's", "l'huile".
_CLITIC = regex.compile(r"\b\p{L}+n't\b|(?<=[\p{L}\p{N}.])'(?:s|d|m|ll|re|ve)\b|\b[dl]'", regex.I)
#: The words of a model that has ``LETTERS_ONLY`` in its record.
_LETTERS = re.compile(r"\b[^\W\d_]{2,}\b")


def tokeniser(
    choice: str | Iterable[str] | None, record: ReadingRecord, vocabulary: Sequence[str]
) -> Callable[[str], list[str]]:
    """Return the function that cuts a text into words, for a choice of stop words and a model."""
    stop_words = stop_list(choice)
    if LETTERS_ONLY not in record.options:
        return Tokeniser(stop_words, vocabulary)
    if stop_words == FUNCTION_WORDS:
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        stop_words = ENGLISH_STOP_WORDS
    return functools.partial(_runs_of_letters, stop_words)


def _runs_of_letters(stop_words: frozenset[str], text: str) -> list[str]:
    found = _LETTERS.findall(unicodedata.normalize("NFC", text).lower())
    return [word for word in found if word not in stop_words]


def count_words(
    texts: Iterable[str], words_of: Callable[[str], list[str]], most: int | None = None
) -> tuple[sparse.csr_array, list[str]]:
    """Return each text's counts of words, and the words, of which at most ``most`` are kept."""
    from sklearn.feature_extraction.text import CountVectorizer

    counter = CountVectorizer(analyzer=words_of, max_features=most)
    try:
        counts = counter.fit_transform(texts)
    except ValueError as error:
        if "empty vocabulary" not in str(error):
            raise
        raise ValueError(
            "it holds no words, apart from stop words such as 'the' (stop_words=, --stop-words)"
        ) from None
    return sparse.csr_array(counts), counter.get_feature_names_out().tolist()


def stop_list(choice: str | Iterable[str] | None) -> frozenset[str]:
    """Return the words that an option names: "english", "none", or any list, with commas or not."""
    items = [choice] if isinstance(choice, str) else choice or ()
    words = {_plain(word).strip().lower() for item in items for word in item.split(",")}
    if words == {"none"}:
        return frozenset()
    return frozenset(words - {"english"} | FUNCTION_WORDS if "english" in words else words)


@dataclasses.dataclass(frozen=True, eq=False)
class Tokeniser:
    """A function from a text to its words. A bare number is not a word.

    Attributes:
        stop_words: The words to leave out, in lower case.
        vocabulary: A model's words, whose letter case is followed. Other words go into lower case.
    """

    stop_words: frozenset[str]
    vocabulary: Sequence[str] = ()

    def __call__(self, text: str) -> list[str]:
        """Return a text's words, in order."""
        words = _WORD.findall(_CLITIC.sub(" ", _plain(text)))
        return [self._spelled(word) for word in words if word.lower() not in self.stop_words]

    def _spelled(self, word: str) -> str:
        return self._spellings.get(word) or self._spellings.get(word.lower(), word.lower())

    @functools.cached_property
    def _spellings(self) -> dict[str, str]:
        return spellings(self.vocabulary)


def spellings(vocabulary: Sequence[str]) -> dict[str, str]:
    """Map each word that has capitals to itself, and each lower-case form to its best match.

    That is the form itself, if it is a word too. Otherwise it is the first word that has that form,
    since files of vectors list the commonest first.
    """
    cased = [word for word in vocabulary if word != word.lower()]
    best = {word.lower(): word for word in reversed(cased)}
    best.update((word, word) for word in vocabulary if word in best)
    return best | {word: word for word in cased}


def _plain(text: str) -> str:
    """Give each accent and apostrophe one encoding, and take out the hints for hyphenation."""
    return unicodedata.normalize("NFC", text).replace("’", "'").replace("\u00ad", "")
