"""The configs that are one move away from another. They are only text: the compiler judges what is legal."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

Fields = dict[str, str]  # A flag that is set has an empty value.
Vocabulary = Mapping[str, Sequence[str]]  # For each schedule, the moves to try besides doubling and halving.

# A field at its default is not in a config's text, so these are how it gets turned on. "2,..." is a 2 for each sweep.
_MOVES = {
    "gpu_loop": ["unroll=2"],
    "gpu_transpose": ["unroll", "copy_unroll"],
    "gpu_lines": [
        "teams=2",
        "blocks=2",
        "residence=registers",
        "residence=shared unroll=4,... full_unroll=4,...",
        "residence=global unroll=4,... full_unroll=4,...",
    ],
    "cpu_rows": [
        "keep",
        "full_unroll=4,...",
        "prefetch_sweep=0",
        "prefetch_sweep=0 prefetch_bytes=2048",
        "nontemporal_from=1",
    ],
    "cpu_transpose": ["padding=16", "prefetch_rows=4", "nontemporal_from=1"],
    "strips": ["height=2", "full_unroll=4,..."],
}
# These say where or when, and not how much, so twice as much would mean nothing.
_POSITIONS = {"shape", "axis", "prefetch_sweep", "nontemporal_from", "max_length"}
# These often gain only together: one is doubled, and the other halved.
_TRADES = [("team", "teams"), ("team", "blocks"), ("threads", "unroll")]


def _parse(text: str) -> Fields:
    return dict(word.partition("=")[::2] for word in text.split())


def _print(fields: Fields) -> str:
    return " ".join(f"{name}={value}" if value else name for name, value in fields.items())


def vocabulary(chosen: Iterable[str]) -> Vocabulary:
    """What is chosen for one kernel is tried on the others, so a new field needs no entry in this file."""
    moves = {schedule: list(known) for schedule, known in _MOVES.items()}
    for config in chosen:
        schedule, *words = config.split()
        known = moves.setdefault(schedule, [])
        for word in words:
            if "," not in word and word.partition("=")[0] not in _parse(" ".join(known)):
                known.append(word)
    return moves


def neighbours(config: str, sweeps: int, moves: Vocabulary) -> list[str]:
    schedule, _, text = config.partition(" ")
    fields = _parse(text)
    changed = [*_changes(fields, sweeps)]
    for move in map(_parse, moves.get(schedule, [])):
        # A number that is already set is varied from its own value.
        if not all(fields.get(name, "").strip("0,") and value[:1].isdigit() for name, value in move.items()):
            changed.append(fields | {name: _for_each_sweep(value, sweeps) for name, value in move.items()})
    return list(dict.fromkeys(f"{schedule} {_print(other)}".strip() for other in changed if other != fields))


def _for_each_sweep(value: str, sweeps: int) -> str:
    return ",".join([value.removesuffix(",...")] * sweeps) if value.endswith(",...") else value


def _changes(fields: Fields, sweeps: int) -> Iterator[Fields]:
    for name, value in fields.items():
        yield {other: fields[other] for other in fields if other != name}
        if not value[:1].isdigit():
            continue
        if name == "prefetch_sweep":
            yield from (fields | {name: str(sweep)} for sweep in range(sweeps))
        if name not in _POSITIONS:
            entries = range(value.count(",") + 1)
            for chosen in [entries, *[[entry] for entry in entries]]:
                yield from (fields | {name: _scale(value, factor, chosen)} for factor in (0.5, 2))
    for first, second in _TRADES:
        if first in fields:
            for factor in (0.5, 2):
                pair = {
                    first: _scale(fields[first], factor, [0]),
                    second: _scale(fields.get(second, "1"), 1 / factor, [0]),
                }
                if "0" not in pair.values():
                    yield fields | pair


def _scale(value: str, factor: float, chosen: Sequence[int]) -> str:
    return ",".join(str(int(int(entry) * factor)) if i in chosen else entry for i, entry in enumerate(value.split(",")))
