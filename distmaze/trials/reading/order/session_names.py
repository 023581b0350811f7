"""The parts of sessions' names, and what sorting them as text does."""

import re
from collections.abc import Collection, Mapping
from itertools import groupby
from typing import Any

_EARLIER_AND_LATER = (("pre", "post"), ("before", "after"), ("train", "test"), ("morning", "(afternoon|evening)"))


def letters(text: str) -> str:
    """Its letters, in lower case: "dayb" for "Day 7b"."""
    return "".join(filter(str.isalpha, text.lower()))


def numbers(text: str) -> tuple[int, ...]:
    """Its runs of digits: (1, 12) for "w1d12"."""
    return tuple(int(digits) for digits in re.findall(r"\d+", text))


def shared_start(texts: Collection[str]) -> str:
    """What they all begin with."""
    shared = ""
    for characters in zip(*texts, strict=False):
        if len(set(characters)) > 1:
            break
        shared += characters[0]
    return shared


def is_alphabetical(names: list[str]) -> bool:
    """Whether sorting as text could have listed them so."""
    return names in (sorted(names), sorted(names, key=str.lower))


def may_be_out_of_order(names: list[str], distinct_words: int, from_files: bool) -> bool:
    """Whether names that are words may be listed in another order than that in which they happened."""
    start = len(shared_start(names))
    are_lettered = all(len(name) == start + 1 for name in names)  # A, B, C
    if are_lettered:
        return not is_alphabetical(names)
    if not is_alphabetical(names):
        return False
    # Two words are often in alphabetical order by chance, so it takes a further sign.
    listing = " ".join(names).lower()
    is_backwards = any(re.search(f"{later}.* .*{earlier}", listing) for earlier, later in _EARLIER_AND_LATER)
    return from_files or distinct_words > 2 or is_backwards


def sorted_by(names: list[str], keys: Mapping[str, Any], rests: Mapping[str, str]) -> list[str]:
    """By each name's key, and then by the rest of its text: day7, day7b, day7c. Empty if that does not tell."""
    by_key = sorted(names, key=keys.__getitem__)
    order = []
    for _, group in groupby(by_key, key=keys.__getitem__):
        tied = _tied_in_order(list(group), rests, is_listed_by_key=by_key == names)
        if not tied:
            return []
        order += tied
    return order


def _tied_in_order(tied: list[str], rests: Mapping[str, str], is_listed_by_key: bool) -> list[str]:
    """Endings such as a, b or am, pm tell the order. Whole words do not, so there the listing must be trusted."""
    endings = {name: (letters(rests[name]), numbers(rests[name])) for name in tied}
    if len(set(endings.values())) < len(tied):
        return []
    words = [word for word, _ in endings.values() if word]
    differing_letters = max(map(len, words), default=0) - len(shared_start(words))
    if differing_letters <= 2:
        return sorted(tied, key=endings.__getitem__)
    if is_listed_by_key and not may_be_out_of_order(tied, len(set(words)), from_files=False):
        return tied
    return []
