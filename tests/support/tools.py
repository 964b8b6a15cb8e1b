"""Outside tools that a test needs."""

import os
import shutil

import pytest


def missing(reason):
    """Skips the test, except in CI, where everything must be installed."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def require(tool):
    return shutil.which(str(tool)) or missing(f"{tool} is not installed; ./dev test installs it")
