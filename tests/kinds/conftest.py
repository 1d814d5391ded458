import pytensor
import pytest


@pytest.fixture
def uncompiled():
    """A graph that is evaluated a few times is not worth compiling."""
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield
