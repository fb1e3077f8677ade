"""Where a wheel has what C and C++ projects need."""

from pathlib import Path


def install_prefix() -> Path:
    """The folder whose bin, include and lib hold the tools, the headers, the libraries and the CMake package."""
    prefix = Path(__file__).parent
    if not (prefix / "include").is_dir():
        raise RuntimeError("this kcall was not installed by pip; `cmake --install` makes a prefix from its build")
    return prefix
