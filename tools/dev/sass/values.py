"""What is known of a register in many threads."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

WORD = 0xFFFFFFFF

# An Unknown, an int, or an array with an int64 for each thread. A register's is unsigned, and a predicate's 0 or 1.
Value = Any


class Unknown(NamedTuple):
    missing: str = ""  # What would have to be modelled to know the value. Nothing can tell what data holds.
    # When ptxas runs out of predicates, it keeps them in the bits of a register, where some may be known.
    known_bits: int = 0
    bits: Value = 0


DATA = Unknown()


def first_unknown(values: Sequence[Value]) -> Unknown | None:
    """What depends on data stays unknown however much is modelled, so data comes first."""
    reasons = [value.missing for value in values if isinstance(value, Unknown)]
    return Unknown(min(reasons)) if reasons else None


def select(condition: Value, on: Value, off: Value) -> Value:
    if on is off:
        return on
    unknown = first_unknown([condition, on, off])
    if unknown is None:
        return np.where(condition, on, off)
    (on_known, on_bits), (off_known, off_bits) = _split(on), _split(off)
    if not (known := on_known & off_known):
        return unknown
    if isinstance(condition, Unknown):
        known &= ~int(np.bitwise_or.reduce(on_bits ^ off_bits, axis=None))
        return _join(known, on_bits, unknown)
    return _join(known, np.where(condition, on_bits, off_bits), unknown)


def set_bits(value: Value, mask: int, to: Value) -> Value:
    """Sets each bit in `mask` to the predicate `to`."""
    known, bits = _split(value)
    if isinstance(to, Unknown):
        return _join(known & ~mask, bits, first_unknown([value, to]))
    return _join(known | mask, bits & ~mask | to * mask, first_unknown([value]))


def any_bit(value: Value, mask: int) -> Value:
    known, bits = _split(value)
    return (bits & mask != 0) * 1 if known & mask == mask else first_unknown([value])


def _split(value: Value) -> tuple[int, Value]:
    return (value.known_bits, value.bits) if isinstance(value, Unknown) else (WORD, value)


def _join(known: int, bits: Value, unknown: Unknown | None) -> Value:
    return bits if known == WORD or unknown is None else Unknown(unknown.missing, known, bits & known)
