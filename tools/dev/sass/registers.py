"""The registers of many threads, with the values that follow from their indices and the kernel's arguments.

That is enough to tell which branches each thread takes, and which of its loads are on. No data is needed.
"""

import functools
import operator
import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from sass.listing import Instruction
from sass.values import DATA, WORD, Unknown, Value, any_bit, first_unknown, select, set_bits

_REGISTER = re.compile(r"(U?R)(\d+|Z)(\.64|\.U32)?")
_PREDICATE = re.compile(r"U?P(\d|T)")
# These get their results from memory, or test floats.
_GIVES_DATA = re.compile(r"LD[GSL]?|LDSM|ATOM.*|SYNCS|FCHK|[FDH]SETP2?")
_SPILL_SLOT = re.compile(r"\[R1(?:\+(0x\w+))?\]")
_INDEXED_CONSTANT = re.compile(r"c\[0x0\]\[(U?R\d+)(?:\+(0x\w+))?\]")
_AND, _OR = 0xC0, 0xFC  # Of its first two sources, as the tables of LOP3.
_COMPARISONS = {name.upper(): getattr(operator, name) for name in ("lt", "le", "eq", "ne", "ge", "gt")}
_CONNECTIVES = {"AND": operator.and_, "OR": operator.or_, "XOR": operator.xor}


class Registers:
    def __init__(self, inputs: Mapping[str, Value]) -> None:
        """`inputs` has the special registers and the words of the constant bank, by their names in a listing."""
        self._values: dict[str, Value] = {"RZ": 0, "URZ": 0, "SRZ": 0, "PT": 1, "UPT": 1, **inputs}

    def copy(self) -> "Registers":
        return Registers(self._values)

    def merge(self, other: "Registers", from_other: Value) -> None:
        for name, value in other._values.items():
            self._values[name] = select(from_other, value, self._values.get(name, value))

    def read(self, operand: str) -> Value:
        if (value := self._values.get(operand)) is not None:
            return value
        if operand.startswith("stack"):
            return DATA
        if re.fullmatch(r"-?0x\w+", operand):
            return int(operand, 16) & WORD
        if indexed := _INDEXED_CONSTANT.fullmatch(operand):
            return self._constant_at(self.read(indexed[1]), int(indexed[2] or "0", 16))
        if operand[0] not in "-~!":
            # Either a register that nothing has written, or a form such as |R2| or R2.H1.
            register = _REGISTER.match(operand.lstrip("|"))
            value = self._values.get(register[0], DATA) if register else None
            return first_unknown([value]) or Unknown(operand)
        if isinstance(value := self.read(operand[1:]), Unknown):
            return first_unknown([value])
        # A negation is a complement plus one, which may carry.
        return value ^ 1 if operand[0] == "!" else (value ^ WORD) + (operand[0] == "-")

    def _constant_at(self, index: Value, offset: int) -> Value:
        """A block of a shared launch picks its arguments so. Threads that are elsewhere may hold any index."""
        if isinstance(index, Unknown):
            return first_unknown([index])
        word: Value = 0
        for each in np.unique(index).tolist():
            word = select(index == each, self._values.get(f"c[0x0][{each + offset:#x}]", 0), word)
        return word

    def address(self, operand: str) -> Value:
        """Of a global access, such as desc[UR4][R2.64+0x10]."""
        terms = operand.rpartition("[")[2].rstrip("]").split("+")
        total = 0
        for term in terms:
            if not (register := _REGISTER.fullmatch(term)):
                total = total + int(term, 16)
                continue
            name = register[1] + register[2]
            words = [self.read(name), 0 if register[3] == ".U32" else self.read(_next(name))]
            if (unknown := first_unknown(words)) is not None:
                return unknown
            total = total + words[0] + (words[1] << 32)
        return total

    def execute(self, instruction: Instruction, guard: Value) -> None:
        """`guard` is None if all the threads execute it."""
        results, sources, model = _decode(instruction)
        values: Sequence[Value] = [DATA] * len(results)
        if results and (model or not _GIVES_DATA.fullmatch(instruction.opcode)):
            values = self._compute(instruction, results, sources, model)
        for name, value in zip(results, values, strict=True):
            if name not in ("RZ", "URZ", "PT", "UPT"):
                self._values[name] = value if guard is None else select(guard, value, self._values.get(name, value))

    def _compute(
        self, instruction: Instruction, results: Sequence[str], sources: Sequence[str], model: "Model | None"
    ) -> Sequence[Value]:
        inputs = [self.read(source) for source in sources]
        if model in (_copy, _pack_predicates, _unpack_predicates):  # These can make use of partly known values.
            return model(instruction.modifiers, *inputs) or ()
        unknown = first_unknown(inputs)
        if unknown is not None and model is _logic and (values := _mask_bits(*inputs)):
            return values[: len(results)]
        values = model(instruction.modifiers, *inputs) if model and unknown is None else None
        if values is None:
            name = ".".join([instruction.opcode, *instruction.modifiers])
            return [Unknown(name) if unknown is None else unknown] * len(results)
        return [value & WORD for value in values[: len(results)]]


def _next(name: str, step: int = 1) -> str:
    """The register or constant that holds a later word of a wide value."""
    if constant := re.fullmatch(r"(c\[\w+\])\[(0x\w+)\]", name):
        return f"{constant[1]}[{int(constant[2], 16) + 4 * step:#x}]"
    if indexed := _INDEXED_CONSTANT.fullmatch(name):
        return f"c[0x0][{indexed[1]}+{int(indexed[2] or '0', 16) + 4 * step:#x}]"
    return re.sub(r"(?<=R)\d+", lambda number: str(int(number[0]) + step), name)


# Takes the modifiers and the sources' values. It gives the results in order, or None for a form that it does not know.
Model = Callable[..., Sequence[Value] | None]


@functools.cache
def _decode(instruction: Instruction) -> tuple[list[str], list[str], Model | None]:
    """The names that an instruction writes and those that it reads, a word each."""
    opcode, modifiers = instruction.opcode, instruction.modifiers
    operands = [operand.replace("[RZ]", "[0x0]") for operand in instruction.operands]
    if opcode in ("BAR", "WARPSYNC", "NANOSLEEP") or not operands:
        return [], [], None
    words = 4 if "128" in modifiers else 2 if "64" in modifiers else 1
    if opcode in ("LDL", "STL") and (slot := _SPILL_SLOT.fullmatch(operands[opcode == "LDL"])):
        slots = [f"stack {int(slot[1] or '0', 16) + 4 * word}" for word in range(words)]
        held = [_next(operands[opcode == "STL"], word) for word in range(words)]
        return (held, slots, _copy) if opcode == "LDL" else (slots, held, _copy)
    # This is how ptxas moves a constant on a unit that is idle. A NaN's bits are not in the listing.
    if opcode == "HFMA2" and operands[1:-2] == ["-RZ", "RZ"] and "NAN" not in operands[3] + operands[4]:
        high, low = np.array(operands[3:], float).astype(np.float16).view(np.uint16).tolist()
        return operands[:1], [hex(high << 16 | low)], _copy
    if opcode in ("R2P", "P2R"):
        mask = int(operands[-1], 16) if operands[-1].startswith("0x") else 0x7F
        names = [f"P{bit}" for bit in range(7) if mask >> bit & 1]
        if opcode == "P2R":
            shift = 8 * int(modifiers[0].removeprefix("B")) if modifiers else 0
            return operands[:1], [operands[2], hex(mask << shift), *names], _pack_predicates
        source, _, byte = operands[1].partition(".B")
        return names, [source, hex(mask << 8 * int(byte or 0))], _unpack_predicates
    predicates = [bool(_PREDICATE.fullmatch(operand)) for operand in operands] + [False] * 3
    if predicates[0]:
        count = 2 if predicates[1] or opcode.removeprefix("U") in ("LOP3", "SHFL", "ATOMG", "ATOM") else 1
        count = 1 if opcode.startswith("VOTE") else count
    elif _REGISTER.fullmatch(operands[0]):
        count = 2 if opcode.startswith("VOTE") else predicates.index(False, 1)
    else:
        count = 0
    results, sources = operands[:count], operands[count:]
    is_pair = {"WIDE", "F64", "S64", "U64"} & set(modifiers) or opcode in ("CS2R", "DADD", "DMUL", "DFMA")
    if is_pair and opcode not in ("SHF", "USHF") and "32" not in modifiers:
        words = 2
    if count and not predicates[0]:
        results[1:1] = [_next(results[0], step) for step in range(1, words)]
        if opcode.endswith("IMAD") and {"WIDE", "HI"} & set(modifiers):
            sources.insert(3, _next(sources[2]))
        elif words == 2:
            sources += [_next(source) for source in sources[:1]]
    model = _MODELS.get(opcode) or _MODELS.get(opcode.removeprefix("U"))
    if model is _logic and predicates[0]:
        results.reverse()
    return results, sources, model


def _signed(x: Value) -> Value:
    return ((x & WORD) ^ 0x80000000) - 0x80000000


def _unsigned(x: Value) -> Value:
    return x & WORD


def _reading(modifiers: Sequence[str]) -> Callable[[Value], Value]:
    return _unsigned if "U32" in modifiers else _signed


def _copy(modifiers: Sequence[str], *words: Value) -> Sequence[Value]:
    """Word for word, so one that is unknown does not spoil the others."""
    return words


def _move(modifiers: Sequence[str], *words: Value) -> Sequence[Value] | None:
    return words if set(modifiers) <= {"32", "64"} else None


def _add(modifiers: Sequence[str], *terms: Value) -> Sequence[Value] | None:
    """With .X, the last two terms are carries."""
    total = sum(terms)
    return [total, (total >> 32 > 0) * 1, (total >> 32 > 1) * 1] if set(modifiers) <= {"X"} else None


def _multiply_add(modifiers: Sequence[str], a: Value, b: Value, *addends: Value) -> Sequence[Value] | None:
    read = _reading(modifiers)
    product = np.multiply(read(a), read(b), dtype=np.int64)  # It may wrap, which keeps its bits.
    if not {"WIDE", "HI"} & set(modifiers):
        return [product + sum(addends)]
    low = (product & WORD) + addends[0] + sum(addends[2:])
    high = (product >> 32 & WORD) + addends[1] + (low >> 32)
    return [low, high, high >> 32 & 1][1 if "HI" in modifiers else 0 :]


def _shift_add(modifiers: Sequence[str], low: Value, addend: Value, *rest: Value) -> Sequence[Value] | None:
    if "HI" not in modifiers:
        shifted = (low << rest[0]) & WORD
        return _add((), shifted, addend, *rest[1:])
    high, shift, *carry = (_signed(low) >> 32, *rest) if "SX32" in modifiers else rest
    return _add((), ((high << shift) | ((low & WORD) >> (32 - shift))) & WORD, addend, *carry)


def _funnel_shift(modifiers: Sequence[str], low: Value, shift: Value, high: Value) -> Sequence[Value]:
    most = 63 if {"U64", "S64"} & set(modifiers) else 32
    shift = shift & (most - 1 | 1) if "W" in modifiers else np.minimum(shift, most)
    wide = np.asarray(_signed(high) << 32 | low)
    if "L" in modifiers:
        wide = wide << shift
    elif {"S32", "S64"} & set(modifiers):
        wide = wide >> shift
    else:
        wide = (wide.astype(np.uint64) >> np.asarray(shift).astype(np.uint64)).astype(np.int64)
    return [wide >> 32 if "HI" in modifiers else wide]


def _look_up(table: int, a: Value, b: Value, c: Value) -> Value:
    minterms = (
        (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c) for row in range(8) if table >> row & 1
    )
    return functools.reduce(operator.or_, minterms, 0) & WORD


def _logic(modifiers: Sequence[str], a: Value, b: Value, c: Value, table: int, other: Value = 0) -> Sequence[Value]:
    result = _look_up(table, a, b, c)
    return [result, (result != 0) & other if "PAND" in modifiers else (result != 0) | other]


def _predicate_logic(modifiers: Sequence[str], a: Value, b: Value, c: Value, *tables: int) -> Sequence[Value]:
    return [_look_up(table, a, b, c) & 1 for table in tables]


def _compare(modifiers: Sequence[str], a: Value, b: Value, other: Value, low_words: Value = None) -> Sequence[Value]:
    read = _reading(modifiers)
    holds = _COMPARISONS[modifiers[0]](read(a), read(b)) * 1
    if "EX" in modifiers:
        holds = np.where(read(a) == read(b), low_words, holds)
    connect = next(_CONNECTIVES[name] for name in modifiers if name in _CONNECTIVES)
    return [connect(holds, other), connect(holds ^ 1, other)]


def _min_or_max(modifiers: Sequence[str], *sources: Value) -> Sequence[Value] | None:
    if not set(modifiers) <= {"U32"}:
        return None
    *values, is_min = sources
    values = list(map(_reading(modifiers), values))
    return [np.where(is_min, functools.reduce(np.minimum, values), functools.reduce(np.maximum, values))]


def _permute(modifiers: Sequence[str], low: Value, selector: Value, high: Value) -> Sequence[Value] | None:
    result = 0
    for place in range(4):
        choice = selector >> 4 * place
        byte = (_signed(high) << 32 | low) >> 8 * (choice & 7) & 0xFF
        result = result | np.where(choice & 8, (byte >> 7) * 0xFF, byte) << 8 * place
    return None if modifiers else [result]


def _each_bit(mask: int) -> list[int]:
    return [1 << bit for bit in range(32) if mask >> bit & 1]


def _pack_predicates(modifiers: Sequence[str], word: Value, mask: int, *predicates: Value) -> Sequence[Value]:
    for bit, predicate in zip(_each_bit(mask), predicates, strict=True):
        word = set_bits(word, bit, predicate)
    return [word]


def _unpack_predicates(modifiers: Sequence[str], word: Value, mask: int) -> Sequence[Value]:
    return [any_bit(word, bit) for bit in _each_bit(mask)]


def _mask_bits(word: Value, mask: Value, _: Value, table: int, other: Value = 0) -> Sequence[Value] | None:
    """What _logic can tell of an unknown word that is combined with a constant."""
    if not isinstance(mask, int) or not isinstance(other, int) or other != 0:
        return None
    if table == _AND:
        return [set_bits(word, ~mask & WORD, 0), any_bit(word, mask)]
    return [set_bits(word, mask, 1), first_unknown([word])] if table == _OR else None


def _extend(modifiers: Sequence[str], x: Value, bits: Value) -> Sequence[Value]:
    x = x & (1 << bits) - 1
    return [x if "U32" in modifiers else x - (x >> bits - 1 << bits)]


# A name with a U in front, for uniform registers, has the same model.
_MODELS: dict[str, Model] = {
    **dict.fromkeys(("MOV", "LDC", "S2R", "S2UR", "CS2R", "R2UR"), _move),
    **dict.fromkeys(("IADD3", "VIADD"), _add),
    **dict.fromkeys(("IMNMX", "VIMNMX", "VIMNMX3"), _min_or_max),
    "VIADDMNMX": lambda modifiers, a, b, *rest: _min_or_max(modifiers, a + b, *rest),
    "IMAD": _multiply_add,
    "LEA": _shift_add,
    "SHF": _funnel_shift,
    "LOP3": _logic,
    "PLOP3": _predicate_logic,
    "ISETP": _compare,
    "SEL": lambda _, a, b, first: [np.where(first, a, b)],
    "IABS": lambda _, x: [abs(_signed(x))],
    "PRMT": _permute,
    "SGXT": _extend,
}
