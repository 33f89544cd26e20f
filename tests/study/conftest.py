import pytest
from studies import Lab

from judge_engine.simulation.corpus import generate


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


@pytest.fixture(scope="session")
def planted():
    """Sixteen simulated models over two half-years, in one domain, with a known capability."""
    return generate(models=16, items=80, domains=("maths",))
