import pytest
from scripted import start_server


@pytest.fixture
def server():
    with start_server() as mock_server:
        yield mock_server
