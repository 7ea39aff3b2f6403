"""Text to labels. A column is of integers if every label in every file is a whole number, else of text."""

import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from .chunk import Field, first, is_text
from .numbers import NUMBER, booleans_as_digits, matches, present, with_points

# Codes, not amounts: 007, 12E4, and more digits than int64 is sure to hold.
_CODE = r"^[+-]?(0\d|\d{19}|\d+[eE]\d+$)"
_WHOLE = r"^[+-]?\d+(\.0*|,00?)?$"
_EXPONENT = r"\d\.?[eE]"
_MOST_WORDS = 2000


class ReadAgain(Exception):
    """Labels that were read as integers turned out to be text."""


class Labels:
    """Reads the columns that share one set of labels, and remembers which type they have shown."""

    def __init__(self, *, text: bool = False, refuse_text: str | None = None, keys: bool = False) -> None:
        """`refuse_text` says why only integers will do. Unlike classes, `keys` may be spelt 0.5."""
        self.text = text
        self.notes: dict[str, str] = {}
        self.declared, self._refuse_text, self._keys = text, refuse_text, keys
        self._saw_numbers = False
        self._spellings: dict[int, str] = {}
        self.words: set[str] = set()
        """The first text labels that were found, in whichever batches."""

    def __call__(self, cells: Field) -> Any:
        # Labels repeat, so all the work is done on the distinct ones.
        encoded = cells.array.dictionary_encode()
        words = tidied(encoded.dictionary)

        def row_of(word: int) -> int:
            return int(pc.index(encoded.indices, word).as_py())

        if self.declared or (self.text and self._keys):
            return _text(words, encoded.indices)
        digits = booleans_as_digits(present(words))
        is_number, integers = _is_number(digits), _integers(digits)
        is_word, is_fraction = pc.invert(is_number), pc.and_(is_number, pc.is_null(integers))
        self._saw_numbers |= first(is_number) is not None
        odd = first(pc.or_(is_word, is_fraction) if self._keys else is_word)
        if not self._keys and is_fraction.true_count > is_word.true_count:
            if odd is not None:
                problem = "which is not a number. If these numbers are labels, list them in classes=."
                raise cells.error(row_of(odd), problem)
            # Amounts or scores: the accumulator knows whether it can use them.
            return with_points(digits).take(encoded.indices)
        if self.text:
            if clash := self._second_spelling(words):
                raise cells.error(
                    row_of(clash[0]),
                    f"and another label is {clash[1]!r}. Among text labels these are two classes. "
                    "Spell them alike, or list all the labels in classes=.",
                )
            if "missing" not in self.notes and (word := _spelt_as_missing(words, digits)) is not None:
                problem = "which is read as a label. If it stands for a missing one, leave the cell empty."
                self.notes["missing"] = str(cells.error(row_of(word), problem))
            self.words.update(words[: max(_MOST_WORDS - len(self.words), 0)].to_pylist())
            return _text(words, encoded.indices)
        if odd is None and not (self._saw_numbers or self._refuse_text):
            odd = first(pc.not_equal(words, ""))  # With no number beside it, NA is a name.
        if odd is None:
            return integers.take(encoded.indices)
        if self._refuse_text:
            raise cells.error(row_of(odd), self._refuse_text)
        if self._saw_numbers and not self._keys:
            self.notes["text"] = str(cells.error(row_of(odd), "so the labels that look like numbers are text too."))
        self.text = True
        raise ReadAgain

    def _second_spelling(self, words: Any) -> tuple[int, str] | None:
        """A word that spells a number which is known under another spelling, and that spelling."""
        for index in pc.indices_nonzero(matches(words, r"^-?(0|[1-9]\d*)(\.0+)?$")).to_pylist():
            word = words[index].as_py()
            if (known := self._spellings.setdefault(int(word.partition(".")[0]), word)) != word:
                return index, known
        return None


def tidied(words: Any) -> Any:
    """Without outer spaces, and with one coding of accents."""
    words = pc.utf8_trim_whitespace(words)
    if first(accented := pc.invert(pc.string_is_ascii(words))) is None:
        return words
    # Not Arrow's utf8_normalize: in older releases its NFC takes accents apart, and leaves them so.
    composed = [unicodedata.normalize("NFC", word) for word in words.filter(accented).to_pylist()]
    return pc.replace_with_mask(words, accented, pa.array(composed, words.type))


def plain_integers(array: Any) -> Any:
    """The integers if all are spelt in the usual way, or None. Ids hardly repeat, so `Labels` would be slow."""
    if pa.types.is_integer(array.type):
        return array
    if is_text(array):
        with suppress(pa.ArrowInvalid):
            array[:1].cast(pa.int64())  # A cast that fails in every row is slow.
            if (integers := array.cast(pa.int64())).cast(array.type).equals(array):
                return integers
    return None


def as_ids(array: Any) -> Any:
    """Text in which 7, 7.0 and "7" are one id, whatever the other rows hold. An empty cell has none."""
    if pa.types.is_floating(array.type):
        array = pc.if_else(pc.is_nan(array), None, array).cast(pa.float64())
        with suppress(pa.ArrowInvalid):
            array = array.cast(pa.int64())  # or a long one would be spelt with an exponent
    if plain_integers(array) is not None:
        return array.cast(pa.string())
    text = pc.replace_substring_regex(tidied(array.cast(pa.string())), r"^(0|-?[1-9]\d*)\.0+$", r"\1")
    return pc.if_else(pc.equal(text, ""), None, text)


def _spelt_as_missing(words: Any, digits: Any) -> int | None:
    """A word that would be missing among numbers. NA is let pass, as the code of a country."""
    if not digits.null_count:
        return None
    return first(pc.and_not(pc.is_null(digits), pc.is_in(words, pa.array(["", "NA", "na"]))))


def _text(words: Any, indices: Any) -> Any:
    """Trimming may have made two words equal, or one empty, which is a missing label."""
    distinct = pc.if_else(pc.equal(words, ""), None, words).dictionary_encode()
    return distinct.take(indices)


def _is_number(digits: Any) -> Any:
    return pc.and_not(matches(digits, NUMBER), matches(digits, _CODE))


def _integers(digits: Any) -> Any:
    """The whole numbers as int64, and null for the rest."""
    digits = pc.if_else(_is_number(digits), digits, None)
    # By way of text, not float64, which would round long ids.
    plain = pc.replace_substring_regex(pc.if_else(matches(digits, _WHOLE), digits, None), r"^\+|[.,].*", "")
    scaled = with_points(pc.if_else(matches(digits, _EXPONENT), digits, None))
    exact = pc.and_(pc.equal(pc.floor(scaled), scaled), pc.less(pc.abs(scaled), 2.0**53))
    return pc.coalesce(plain.cast(pa.int64()), pc.if_else(exact, scaled, None).cast(pa.int64()))


def parse_labels(words: Sequence[str], text: bool = False) -> list[Any]:
    """Labels that a person typed, as they would be read from a file."""
    tidy = tidied(pa.array(words, pa.string()))
    integers = _integers(booleans_as_digits(tidy))
    return list((tidy if text or integers.null_count else integers).to_pylist())
