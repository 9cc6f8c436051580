"""The conversion of ε to a reduced distance."""

import math

import pytest

from pgoptics.kernels.distance import make_kernel_parameters


@pytest.mark.parametrize("eps", [0.0, 1e-170, 0.1, 0.3, 1.0, 2**0.5, 3**0.5, 100.0, 1e150])
def test_reduced_eps_is_greatest_value_within_eps(eps):
    reduced_eps = make_kernel_parameters(5, eps).reduced_eps
    assert math.sqrt(reduced_eps) <= eps < math.sqrt(math.nextafter(reduced_eps, math.inf))


def test_reduced_eps_of_infinity():
    assert make_kernel_parameters(5, math.inf).reduced_eps == math.inf
