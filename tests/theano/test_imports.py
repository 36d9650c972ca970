"""How the package is reached. `tests/test_imports.py` checks how its modules depend on each other."""

from tests.scripts import python


def test_the_package_is_an_attribute_of_tensorc():
    assert python("-c", "import tensorc; print(tensorc.theano.tensor.dvector().ndim)") == "1\n"
