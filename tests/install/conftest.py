import shutil

import pytest

pytest.register_assert_rewrite("installed")


@pytest.fixture
def project(tmp_path):
    """A user's folder."""
    (folder := tmp_path / "my prójéct").mkdir()
    return folder


@pytest.fixture(scope="session")
def clone(tmp_path_factory):
    """The last commit, with the checkout's dependencies. ccache serves build folders that are directly in it."""
    from installed import ODD, ROOT, run

    folder = tmp_path_factory.mktemp("clone") / ODD
    run("git", "clone", "--quiet", ROOT, folder)
    (folder / ".deps").symlink_to((ROOT / ".deps").resolve())
    yield folder
    shutil.rmtree(folder)
