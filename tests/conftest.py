import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# With no GPU, Triton's kernels run in its interpreter. It reads this when it is first imported.
if not shutil.which("nvidia-smi"):
    os.environ.setdefault("TRITON_INTERPRET", "1")

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets, which is not part of the repository."""
    folder = Path(os.environ.get("STREAMMETRICS_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no data in {folder}: set STREAMMETRICS_DATA")
    return folder
