"""The `Predictor` protocol, and the checks that keep kernels within array bounds."""

from typing import Any, ClassVar, Protocol

import numpy as np


class Predictor(Protocol):
    """A fitted model as a pure, thread-safe function.

    A predictor can be saved if it is a frozen dataclass of arrays, scalars, tuples and other such
    dataclasses, and its class is in `serialization.SERIALIZABLE_KINDS`.
    """

    def __call__(self, features: np.ndarray, /) -> np.ndarray:
        """Return one value per row of `features`, a float32 array of shape (cells, factors)."""
        ...


class CachingPredictor:
    """The base of a dataclass that derives arrays for its kernels in a `cached_property`."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __getstate__(self) -> dict[str, Any]:
        """Omit the cached values, so that a model has the same hash before and after use."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


class CompilationError(TypeError, ValueError):
    """An estimator's type or settings have no compiled equivalent.

    The manual promises a `TypeError` or a `ValueError`, so this is both.
    """


def check_invariant(condition: Any, problem: str) -> None:
    """Raise ValueError, describing `problem`, unless `condition` is true."""
    if not condition:
        raise ValueError(f"The model is corrupt: {problem}.")


def check_array_layout(array: Any, name: str, dtype_kind: str, *shape: int | None) -> None:
    """Check that `array` has NumPy's `dtype_kind` code and `shape`, where None is any length."""
    check_invariant(isinstance(array, np.ndarray), f"{name} must be an array")
    has_shape = array.ndim == len(shape) and all(
        expected in (None, actual) for expected, actual in zip(shape, array.shape, strict=True)
    )
    if array.dtype.kind != dtype_kind or not has_shape:
        raise ValueError(
            f"The model is corrupt: {name} must have dtype kind {dtype_kind!r} and shape {shape}, "
            f"got {array.dtype.kind!r} and {array.shape}."
        )


def check_finite_array(array: Any, name: str, *shape: int | None) -> None:
    """Check that `array` is a non-empty, finite float array of `shape`."""
    check_array_layout(array, name, "f", *shape)
    check_invariant(array.size and np.isfinite(array).all(), f"{name} must be non-empty and finite")


def as_feature_matrix(features: Any, factor_count: int) -> np.ndarray:
    """Return `features` as float32 (cells, `factor_count`), copying only to convert the dtype."""
    matrix = np.asarray(features, np.float32)
    if matrix.ndim != 2 or matrix.shape[1] != factor_count:
        raise ValueError(f"The input must have shape (cells, {factor_count}), got {matrix.shape}.")
    return matrix
