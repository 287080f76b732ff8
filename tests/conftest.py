import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of public models and reference answers, which is not part of the project."""
    folder = Path(os.environ.get("TENSORVE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public models are absent: set TENSORVE_DATA to their folder")
    return folder
