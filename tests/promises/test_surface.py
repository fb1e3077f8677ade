"""Holds the public surface. surface.txt only grows: CONTRIBUTING.md says how."""

import re
import shutil
from pathlib import Path

import pytest
import surface

LINES = [line.split(" ", 1) for line in Path(__file__).with_name("surface.txt").read_text().splitlines()]


def released(part):
    return {fact for name, fact in LINES if name == part.__name__}


def least_sizes(facts):
    """Each struct that may grow, with a size that it has had."""
    return [(m[1], int(m[2])) for fact in facts if (m := re.fullmatch(r"sizeof (\w+) >= (\d+)", fact))]


@pytest.mark.parametrize("part", surface.PARTS)
def test_surface_is_as_listed(part, request):
    if part in (surface.c, surface.cpp) and not shutil.which("clang-22"):
        pytest.skip("no clang-22 to read the headers with")
    if part is surface.pytorch:
        request.getfixturevalue("torch")
    now, listed = set(part()), released(part)
    assert listed
    sizes = dict(least_sizes(now))
    outgrown = {f"sizeof {name} >= {size}" for name, size in least_sizes(listed) if sizes.get(name, 0) > size}
    assert not listed - outgrown - now, "a release had these, so they must stay"
    added = "".join(f"\n{part.__name__} {fact}" for fact in sorted(now - listed))
    assert not added, f"if these are meant to be public for good, add them to surface.txt:{added}"


def test_new_fields_start_past_a_released_size():
    """The padding at the end of an older caller's struct is within its struct_size, and may hold anything."""
    sizes = {}
    for name, fact in LINES:
        if name == "c" and (field := re.fullmatch(r"(\w+)\.\w+: .* at (\d+)", fact)):
            assert int(field[2]) >= sizes.get(field[1], 0), fact
        sizes.update(least_sizes([fact]))
    assert sizes
