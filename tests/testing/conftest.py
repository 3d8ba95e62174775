import pytest

from tests.testing.helpers import create_sdk


@pytest.fixture
def sdk(claude):
    with create_sdk(claude) as sdk:
        yield sdk
