"""Gives one spelling to what can be written in several ways, a whole column at a time."""

import functools
import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from samegrain.matching.columns.spellings import read_date, read_number
from samegrain.matching.compare.fields import DATE, EMAIL, NUMBER, PHONE
from samegrain.matching.normalise import fold, fold_text

NULLS = ("null", "none", "n/a", "#n/a", "\\n", "unknown", "undefined")
INVERTED_NAME = r"^\s*([^,]*[^,\s])\s*,\s*([^,]*[^,\s])\s*$"

# Greek, Cyrillic, Armenian, Hebrew, Arabic and Georgian. Other scripts lose too much in Latin letters.
_ALPHABETS = re.compile("[\u0370-\u06ff\u10a0-\u10ff]+")
_WORD = re.compile(r"[^\W_]+")
_LEGAL_FORMS = {
    "corp": "株式会社 (株) 주식회사 (주) 股份有限公司",
    "ltd": "有限会社 (有) 유한회사 (유) 有限责任公司 有限責任公司 有限公司",
    "llc": "合同会社 (同)",
}
_LATIN_FORMS = {written: form for form, spellings in _LEGAL_FORMS.items() for written in spellings.split()}
_LEGAL_FORM = re.compile("|".join(map(re.escape, _LATIN_FORMS)))
_HAN_DIGITS, _HAN_POWERS = "〇一二三四五六七八九", {"十": 10, "百": 100, "千": 1000}
_HAN_NUMBER = re.compile(f"[{_HAN_DIGITS}{''.join(_HAN_POWERS)}]+(?=丁目|番|号|號|条|線|階|楼|层|室|巷|弄|段)")


def by_kind(text: pa.Array, kind: int, form: str) -> pa.Array:
    if kind == DATE:
        month_first = form == "month-first"
        plain = pc.match_substring_regex(text, r"^\d{4}-\d\d-\d\d$|^\d{8}$")
        return _respell(text, plain, lambda value: read_date(fold_text(value), month_first))
    if kind == NUMBER:
        plain = pc.match_substring_regex(text, r"^[1-9]\d*$" if form else r"^-?[1-9]\d*(\.\d*[1-9])?$")
        return _respell(text, plain, lambda value: read_number(fold_text(value), form == "decimal-comma"))
    if kind == EMAIL:
        return _mailbox(pc.utf8_lower(pc.utf8_trim_whitespace(text)))
    if kind == PHONE:  # without the prefixes for dialling out, which differ from place to place
        return pc.replace_substring_regex(text, r"^[\s(+]*0{1,2}|\(0\)", "")
    return given_name_first(text) if form == "surname-first" else text


def given_name_first(names: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(names, INVERTED_NAME, r"\2 \1")


def in_latin_letters(folded: pa.Array) -> pa.Array:
    """With alphabets transliterated, and East Asian legal forms and street numbers written as in English."""
    return _respell(folded, pc.string_is_ascii(folded), romanise)


def without_nulls(text: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(text, pa.array(NULLS, text.type)), None, text)


def without(placeholders: pa.Array, text: pa.Array) -> pa.Array:
    """Placeholders are known whatever their case and punctuation, but -1 is not 1, nor 9.9 99."""

    def bare(values: pa.Array) -> pa.Array:
        values = fold(values)
        number = pc.match_substring_regex(values, r"^-?\d*\.?\d+$")
        return pc.if_else(number, values, pc.replace_substring_regex(values, r"[^\pL\pN]+", ""))

    return pc.if_else(pc.is_in(bare(text), bare(placeholders), skip_nulls=True), None, text)


def with_synonyms(text: pa.Array, groups: tuple[tuple[str, ...], ...]) -> pa.Array:
    """Each word or phrase of a group is written as the group's first."""
    usual, longest = _usual_phrases(groups)

    def respelled(value: str) -> str:
        words, parts, at, end = list(_WORD.finditer(value)), list[str](), 0, 0
        while at < len(words):
            phrases = (tuple(word[0].lower() for word in words[at : at + count]) for count in range(longest, 0, -1))
            if phrase := next((phrase for phrase in phrases if phrase in usual), ()):
                parts, end = [*parts, value[end : words[at].start()], usual[phrase]], words[at + len(phrase) - 1].end()
            at += max(len(phrase), 1)
        return "".join([*parts, value[end:]])

    words = pc.split_pattern_regex(pc.utf8_lower(text), r"[^\pL\pN]+")
    starting = pc.is_in(words.flatten(), pa.array({phrase[0] for phrase in usual}, text.type))
    rows = pa.array(np.arange(len(text)))
    return _respell(text, pc.invert(pc.is_in(rows, pc.list_parent_indices(words).filter(starting))), respelled)


@functools.lru_cache(16)
def _usual_phrases(groups: Sequence[Sequence[str]]) -> tuple[dict[tuple[str, ...], str], int]:
    """Groups that share a phrase are one."""
    same: dict[tuple[str, ...], list[tuple[str, ...]]] = {}
    for group in groups:
        phrases = filter(None, (tuple(_WORD.findall(romanise(fold_text(phrase)))) for phrase in group))
        joined = [*dict.fromkeys(member for phrase in phrases for member in same.get(phrase, [phrase]))]
        same |= dict.fromkeys(joined, joined)
    return {phrase: " ".join(group[0]) for phrase, group in same.items()}, max(map(len, same), default=0)


def romanise(folded: str) -> str:
    from anyascii import anyascii

    folded = _ALPHABETS.sub(lambda found: anyascii(found[0]).lower(), folded)
    folded = _LEGAL_FORM.sub(lambda found: f" {_LATIN_FORMS[found[0]]} ", folded)
    return _HAN_NUMBER.sub(lambda found: str(_han_number(found[0])), folded)


def _han_number(text: str) -> int:
    total = digits = 0
    for character in text:
        if character in _HAN_POWERS:
            total, digits = total + max(digits, 1) * _HAN_POWERS[character], 0
        else:
            digits = 10 * digits % 10**18 + _HAN_DIGITS.index(character)
    return total + digits


def _mailbox(address: pa.Array) -> pa.Array:
    """Without a +tag and, at Gmail, which ignores them, without dots."""
    address = pc.replace_substring_regex(address, r"^(?:mailto:)?([^+@]+)(?:\+[^@]*)?@", r"\1@")
    box = pc.replace_substring_regex(address, r"\.|@g(oogle)?mail\.com$", "")
    at_gmail = pc.match_substring_regex(address, r"^[^@]+@g(oogle)?mail\.com$")
    return pc.if_else(at_gmail, pc.replace_substring_regex(box, "$", "@gmail.com", max_replacements=1), address)


def _respell(text: pa.Array, plain: pa.Array, read: Callable[[str], str | None]) -> pa.Array:
    """Python reads each distinct value that is not plain already. What it cannot read stays as it is."""
    unusual = pc.invert(pc.fill_null(plain, True))
    if not unusual.true_count:
        return text
    distinct = text.filter(unusual).dictionary_encode()
    values = pa.array([read(value) or value for value in distinct.dictionary.to_pylist()], text.type)
    return pc.replace_with_mask(text, unusual, values.take(distinct.indices))
