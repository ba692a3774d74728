"""Detect names that differ only in type, letter case or spaces, and so probably mean one item."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence

# An integer as a CSV reader or a spreadsheet may spell it, such as "007" or "7.0".
_INTEGER_PATTERN = re.compile(r"(-?)0*(\d+)(?:\.0*)?")


def normalize_names(names: Sequence[Hashable]) -> list[str]:
    """Return a key for each name, which ignores its type, letter case and spaces."""
    is_text = all(issubclass(name_type, str) for name_type in set(map(type, names)))
    # Normalizing one long string is several times as fast as normalizing each name.
    keys = _normalize_text("\0".join(map(str, names))).split("\0")
    if len(keys) != len(names):  # There is no name, or one contains the separator.
        keys = [_normalize_text(str(name)) for name in names]
    if is_text:
        return keys  # Among strings, "01" and "1" are different names.
    matches = map(_INTEGER_PATTERN.fullmatch, keys)
    return [match[1] + match[2] if match else key for match, key in zip(matches, keys, strict=True)]


def check_distinct_keys(names: Sequence[Hashable], keys: Sequence[str], argument: str) -> None:
    """Raise `ValueError` if two of the distinct `names` have one key from `normalize_names`."""
    if len(set(keys)) == len(keys):
        return
    names_by_key: dict[str, Hashable] = {}
    for key, name in zip(keys, names, strict=True):
        if (other := names_by_key.setdefault(key, name)) is not name:
            raise ValueError(
                f"{argument} has both {other!r} and {name!r}, {_describe_difference(other, name)}"
            )


def check_unknown_spellings(
    unknown_names: Iterable[Hashable], known_names: Iterable[Hashable], argument: str, noun: str
) -> None:
    """Raise `ValueError` if one of `unknown_names` is another spelling of one of `known_names`."""
    if not (unknown_names := list(unknown_names)):
        return
    known_names = list(known_names)
    keys = normalize_names(known_names + unknown_names)
    known_by_key = dict(zip(keys, known_names, strict=False))
    for key, name in zip(keys[len(known_names) :], unknown_names, strict=True):
        if key in known_by_key:
            known = known_by_key[key]
            raise ValueError(
                f"{argument} has an unknown {noun} name: {name!r}; there is a {noun} {known!r}, "
                f"{_describe_difference(name, known)}"
            )


def _normalize_text(text: str) -> str:
    # `split` does not take a zero-width space or a byte-order mark for a space.
    text = text.replace("\N{ZERO WIDTH SPACE}", "").replace("\N{BYTE ORDER MARK}", "")
    return unicodedata.normalize("NFC", "".join(text.split()).casefold())


def _describe_difference(name: Hashable, other: Hashable) -> str:
    if isinstance(name, str) and isinstance(other, str):
        if unicodedata.normalize("NFC", name) == unicodedata.normalize("NFC", other):
            return f"and they differ only in Unicode form ({name!a} and {other!a}); use one form"
        return "and they differ only in letter case or spaces; use one spelling"
    types = f"{type(name).__name__} and {type(other).__name__}"
    return f"and they differ only in type ({types}); convert them to one type"
