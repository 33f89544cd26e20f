import pytest
from studies import Lab


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)
