"""Text to labels. A column is of integers if every label in every file is a whole number, else of text."""

import unicodedata
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from ..inputs.classes.labels import PADDING
from .chunk import Field, first, is_text
from .columns import quoted
from .numbers import NUMBER, Numbers, booleans_as_digits, matches, present, with_points

# Codes, not amounts: 007, 12E4, and more digits than int64 is sure to hold.
_CODE = r"^[+-]?(0\d|\d{19}|\d+[eE]\d+$)"
_WHOLE = r"^[+-]?\d+(\.0*|,00?)?$"
_EXPONENT = r"\d\.?[eE]"
# Amounts as they are formatted for people: 1,879.34, $12 or 5 %.
_SEPARATOR = r"[.,'\x{2019} \x{a0}\x{202f}]"
_DIGITS = rf"(\d+|\d{{1,3}}({_SEPARATOR}\d\d\d?)*{_SEPARATOR}\d\d\d)([.,]\d+)?"
_FORMATTED = rf"^[+-]?(\p{{Sc}}\s?-?)?{_DIGITS}([\s\x{{a0}}]?[%\p{{Sc}}])?$"
# What programs write for a missing value. In other cases, as "none", these are ordinary labels.
_MISSING_WORDS = {"null", "NULL", "Null", "NaN", "nan", "NAN", "None", "N/A", "n/a", "#N/A", "<NA>", "NaT", "\\N"}
_MISSING_WORDS |= {"#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!"}  # as they are in a workbook


class ReadAgain(Exception):
    """A late row has shown that earlier labels were read in the wrong way."""


class Labels:
    """Reads the columns that share one set of labels, and remembers which type they have shown."""

    def __init__(
        self, *, text: bool = False, named: Collection[Any] = (), refuse_text: str | None = None, keys: bool = False
    ) -> None:
        """`named` are the labels that settings name, and `refuse_text` says why only integers will do.

        Unlike classes, `keys` may be spelt 0.5, and only an empty cell is a missing one.
        """
        self.text = text
        self.declared, self._refuse_text, self._keys, self._named = text, refuse_text, keys, set(named)
        self.remark: str | None = None
        self.read_as_missing: str | None = None  # the first word that was
        self._missing = set() if keys else _MISSING_WORDS - self._named
        self._saw_numbers = self._saw_na = False
        self._examples: dict[bool, dict[str, str]] = {True: {}, False: {}}  # of numbers and of words, by role

    def __call__(self, cells: Field, numbers: Numbers, role: str) -> Any:
        # Labels repeat, so all the work is done on the distinct ones.
        encoded = cells.array.dictionary_encode()
        words = tidied(encoded.dictionary)

        def error(word: int, problem: str) -> InputError:
            return cells.error(int(pc.index(encoded.indices, word).as_py()), problem)

        if self.text and self._keys:
            return _text(words, encoded.indices)
        if self.declared:
            return _text(self._without_missing(words), encoded.indices)
        digits = booleans_as_digits(present(words))
        is_number, integers = _is_number(digits), _integers(digits)
        is_word, is_fraction = pc.invert(is_number), pc.and_(is_number, pc.is_null(integers))
        self._saw_numbers |= first(is_number) is not None
        odd = first(pc.or_(is_word, is_fraction) if self._keys else is_word)
        is_formatted = pc.and_not(matches(digits, _FORMATTED), matches(digits, NUMBER))
        amounts = is_fraction.true_count + is_formatted.true_count
        if not self._keys and amounts and amounts >= is_word.true_count - is_formatted.true_count:
            if odd is None:  # Amounts or scores: the accumulator knows whether it can use them.
                return numbers(cells)
            problem = "which is not a number."
            if is_formatted[odd].as_py():
                problem = "an amount with thousands separators or a unit. Save the numbers without them."
            raise error(odd, f"{problem} If these are labels, list them in classes=.")
        if self.text:
            if (
                not {PADDING, str(PADDING)} & self._named
                and (padding := first(pc.equal(words, str(PADDING)))) is not None
            ):
                raise error(padding, f"which marks padding. Pass ignore={PADDING}, or classes= if it is a class.")
            for kind, marks in ((True, is_number), (False, is_word)):
                if (word := first(marks)) is not None:
                    self._examples[kind].setdefault(role, words[word].as_py())
            return _text(self._without_missing(words), encoded.indices)
        if odd is None and not (self._saw_numbers or self._refuse_text):
            # With no number beside them, NA and none are names.
            odd = first(pc.and_not(pc.not_equal(words, ""), self._are_missing(words)))
        if odd is None:
            if not self._saw_numbers:
                self._without_missing(words)  # to note the word for a message
            return integers.take(encoded.indices)
        if self._refuse_text:
            raise error(odd, self._refuse_text)
        if self._saw_numbers and not self._keys:
            self.remark = str(error(odd, "so the labels that look like numbers are text too."))
        self.text = True
        raise ReadAgain

    def ids(self, array: Any) -> Any:
        """Return the names of rows as integers if all in every file are, and otherwise as text."""
        if not self.text and (integers := plain_integers(array)) is not None:
            self._saw_numbers = True
            return integers
        must_start_over, self.text = self._saw_numbers and not self.text, True
        if must_start_over:
            raise ReadAgain
        return array.cast(pa.string())

    def _without_missing(self, words: Any) -> Any:
        """Return the words with "" for each that spells a missing value.

        NA is a name among codes in capitals, such as DE and EMEA. Beside any other word it is R's missing value.
        """
        if "NA" not in self._missing and "NA" not in self._named:
            others = pc.and_not(pc.invert(matches(words, "^[A-Z]*$")), self._are_missing(words))
            if self.declared or first(others) is not None:
                self._missing.add("NA")
                if self._saw_na:
                    raise ReadAgain
            self._saw_na |= "NA" not in self._missing and first(pc.equal(words, "NA")) is not None
        if (word := first(missing := self._are_missing(words))) is None:
            return words
        self.read_as_missing = self.read_as_missing or words[word].as_py()
        return pc.if_else(missing, "", words)

    def _are_missing(self, words: Any) -> Any:
        return pc.is_in(words, pa.array(self._missing, words.type))

    def refuse_words_against_numbers(self) -> None:
        """Refuse yes and no against 1 and 0, as `update` does, which has their types to go by."""
        numbers, words = self._examples[True], self._examples[False]
        if len(numbers) == len(words) == 1 and numbers.keys() != words.keys():
            truth, predicted = (quoted((numbers | words)[role]) for role in ("y_true", "y_pred"))
            raise InputError(
                f"The truth has labels such as {truth} and the predictions such as {predicted}. Words never match "
                "numbers, so spell them alike. If they are different classes, list them all in classes=."
            )


def tidied(words: Any) -> Any:
    """Return the words without outer spaces, and with one coding of accents."""
    words = pc.utf8_trim_whitespace(words)
    if first(accented := pc.invert(pc.string_is_ascii(words))) is None:
        return words
    # Not Arrow's utf8_normalize: in older releases its NFC takes accents apart, and leaves them so.
    composed = [unicodedata.normalize("NFC", word) for word in words.filter(accented).to_pylist()]
    return pc.replace_with_mask(words, accented, pa.array(composed, words.type))


def plain_integers(array: Any) -> Any:
    """Return the integers if all are spelt in the usual way, or None. Ids hardly repeat, so `Labels` would be slow."""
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


def _text(words: Any, indices: Any) -> Any:
    """Trimming may have made two words equal, or one empty, which is a missing label."""
    distinct = pc.if_else(pc.equal(words, ""), None, words).dictionary_encode()
    return distinct.take(indices)


def _is_number(digits: Any) -> Any:
    return pc.and_not(matches(digits, NUMBER), matches(digits, _CODE))


def _integers(digits: Any) -> Any:
    """Return the whole numbers as int64, and null for the rest."""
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
