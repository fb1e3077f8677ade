import os


def seeds(default):
    """The seeds of a random test, as FIRST-LAST. KCALL_TEST_SEEDS picks others."""
    first, _, last = os.environ.get("KCALL_TEST_SEEDS", default).partition("-")
    return range(int(first), int(last or first) + 1)
