"""What happens to a test when the machine lacks something that it needs."""

import os
import warnings

import pytest


def unavailable(reason):
    """Skip, with a warning. CI must have everything, so there it fails."""
    if os.environ.get("CI", "").lower() in ("true", "1"):
        pytest.fail(f"{reason} (CI may not skip this)", pytrace=False)
    warnings.warn(f"TESTS NOT RUN: {reason}", stacklevel=2)
    pytest.skip(reason)
