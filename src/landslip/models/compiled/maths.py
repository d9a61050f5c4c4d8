"""Vectorisable maths for kernels. A call to the C library's `exp` prevents loop vectorisation."""

import numpy as np
from numba import njit

MIN_EXPONENT = np.float32(-87)
MAX_EXPONENT = np.float32(88)
LOG2_E = np.float32(1 / np.log(2))
# ln 2 in two parts, so that the first product of the range reduction is exact.
LN2_HIGH = np.float32(355 / 512)
LN2_LOW = np.float32(np.log(2) - 355 / 512)
ROUNDING_BIAS = np.float32(1.5 * 2**23 + 127)
"""Adding this rounds to an integer, and leaves it in the low bits as a biased float32 exponent."""
MANTISSA_BITS = 23
TAYLOR_COEFFICIENTS = tuple(np.float32(1 / factorial) for factorial in (120, 24, 6, 2, 1, 1))


@njit(cache=True, nogil=True, fastmath={"contract"}, forceinline=True)
def compute_exp(value: float) -> np.float32:
    """Return e^`value` in float32, with relative error 3e-7; 0 below -87, saturating at 88."""
    x = np.float32(value)
    clamped = MAX_EXPONENT if x > MAX_EXPONENT else x
    clamped = MIN_EXPONENT if x < MIN_EXPONENT else clamped
    biased_exponent = np.float32(clamped * LOG2_E + ROUNDING_BIAS)
    exponent = biased_exponent - ROUNDING_BIAS
    remainder = clamped - exponent * LN2_HIGH - exponent * LN2_LOW
    series = np.float32(1 / 720)
    for coefficient in TAYLOR_COEFFICIENTS:
        series = series * remainder + coefficient
    power_of_two = np.int32(biased_exponent.view(np.int32) << MANTISSA_BITS).view(np.float32)
    return np.float32(0) if x < MIN_EXPONENT else series * power_of_two


def compute_sigmoid(log_odds: np.ndarray) -> np.ndarray:
    """Convert `log_odds` to float32 probabilities."""
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-log_odds, dtype=np.float32))
