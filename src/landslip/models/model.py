"""A study's fitted model: everything that is fixed across years, scenarios and areas."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

import numpy as np

from landslip.conditioning.factor import Variable
from landslip.models.applicability import Applicability
from landslip.models.blending import blend
from landslip.models.class_scores import ClassScorePredictor
from landslip.models.compiled.batches import apply_in_batches, iter_slices
from landslip.models.compiled.predictor import Predictor
from landslip.models.default_predictor import ExplainedPredictor
from landslip.models.encoding import Encoding
from landslip.models.registry import AHP_MODEL_NAME, uses_raw_features

if TYPE_CHECKING:
    import xarray as xr

MAX_LOG_ODDS_RATIO = 30


@dataclass(frozen=True, eq=False)
class UncompiledPredictor:
    """Any scikit-learn classifier as a predictor. It cannot be saved."""

    estimator: Any

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self.estimator.predict_proba(X)[:, 1].astype(np.float32)


class Extent(TypedDict):
    crs: str | None
    bounds: list[float]


class Prediction(NamedTuple):
    member_scores: dict[str, np.ndarray]
    uncertainty: np.ndarray
    """The standard deviation of the recommended model's susceptibility."""
    leading_factor: np.ndarray | None
    """Indices into `Model.leading_factor_names`, or None if that is empty."""
    dissimilarity: np.ndarray


@dataclass(frozen=True, eq=False)
class Model:
    """The predictors of a study, with their encoding and class breaks.

    A *member* is one fitted estimator. A named *model* is one member or an ensemble of several.
    """

    variables: tuple[Variable, ...]
    """The input columns. Their `classes` are those present in the training samples."""
    encoding: Encoding | None
    members: dict[str, Predictor]
    weights: dict[str, float]
    """The ensemble weight of each member. Empty if there is no ensemble."""
    model_members: dict[str, tuple[str, ...]]
    """The member names of each mapped model."""
    recommended: str
    uncertainty: Predictor | None = None
    """None if the recommended model supplies its own uncertainty."""
    applicability: Applicability | None = None
    """The dissimilarity to the training samples; above 1 is outside the area of applicability."""
    ranges: dict[str, list[float]] = field(default_factory=dict)
    """The minimum and maximum of each continuous factor in the training samples."""
    breaks: dict[str, list[float]] = field(default_factory=dict)
    stream_area: float = 0
    cell_size: float = 0
    response_evidence: dict[str, list[float]] = field(default_factory=dict)
    """By source: an estimate of the rainfall or forest effect, and its standard error."""
    unselected_factors: list[str] = field(default_factory=list)
    """The factors that feature selection removed."""
    held_ranges: dict[str, list[float]] = field(default_factory=dict)
    """The interval to which each access factor is clipped, so recording bias is not mapped."""
    neutral_factors: list[str] = field(default_factory=list)
    """The factors that are given their average effect, in an area other than the training area."""
    extent: Extent | None = None
    """The area to which `breaks` apply. None in format 1."""
    runout_modes: list[dict[str, Any]] = field(default_factory=list)
    """The runout calibration of `extent`, as in results.json. Empty if there is none."""

    def hold_features(self, X: np.ndarray) -> np.ndarray:
        """Return `X` with `held_ranges` and `neutral_factors` applied, as `predict` does."""
        if not (self.held_ranges or self.neutral_factors):
            return X
        return self._hold_columns(np.array(X, np.float32, order="F").T).T

    def _hold_columns(self, columns: np.ndarray) -> np.ndarray:
        """Apply `hold_features` in place to (factors, cells) `columns`, and return them."""
        for values, variable in zip(columns, self.variables, strict=True):
            if variable.name in self.neutral_factors:
                values.fill(np.nan)
            elif variable.name in self.held_ranges:
                values.clip(*self.held_ranges[variable.name], out=values)
        return columns

    def _predict_held(self, predictor: Predictor, X: np.ndarray) -> np.ndarray:
        """Return `predictor(hold_features(X))`, copying only one batch of `X` at a time."""
        if not (self.held_ranges or self.neutral_factors):
            return predictor(X)
        return apply_in_batches(
            lambda columns: predictor(self._hold_columns(columns).T), X, len(self.variables)
        )

    def compute_dissimilarity(self, X: np.ndarray) -> np.ndarray:
        """Return the output of `applicability`, or zeros for a model without training samples."""
        return apply_in_batches(
            lambda columns: self._compute_batch_dissimilarity(self._hold_columns(columns)),
            X,
            len(self.variables),
        )

    def _compute_batch_dissimilarity(self, columns: np.ndarray) -> np.ndarray:
        if self.applicability is None:
            return np.zeros(columns.shape[1], np.float32)
        return self.applicability.predict_batch(columns)

    def predict(self, X: np.ndarray, name: str | None = None) -> np.ndarray:
        """Compute the susceptibility from one model.

        Args:
            X: Raw factor values, with one column for each of `variables`.
            name: A key of `model_members`. Defaults to `recommended`.

        Returns:
            One float32 value in [0, 1] for each row.
        """
        name = name or self.recommended
        return self.combine_members(name, self.predict_members(X, self.model_members[name]))

    def predict_map(self, dataset: "xr.Dataset", name: str | None = None) -> "xr.DataArray":
        """Compute a susceptibility map. Outside the training area, local effects are neutralised.

        Args:
            dataset: The factors, as from `compute_factors` with this model's `cell_size`.
            name: A key of `model_members`. Defaults to `recommended`.

        Returns:
            A DataArray with the coordinates and CRS of `dataset`, lazy if that is Dask-backed.
        """
        from landslip.models.dataset_prediction import predict_dataset  # xarray is slow to import

        return predict_dataset(self, dataset, name)

    def predict_all(self, X: np.ndarray) -> dict[str, np.ndarray]:
        """Return every model's susceptibility for `X`, evaluating each member once."""
        member_scores = self.predict_members(X, tuple(self.members))
        return {name: self.combine_members(name, member_scores) for name in self.model_members}

    def predict_members(self, X: np.ndarray, names: Sequence[str]) -> dict[str, np.ndarray]:
        """Return the score of each member in `names` for the raw factor values `X`."""
        scores = {}
        encoded_names = []
        for name in names:
            if name == AHP_MODEL_NAME:
                # Its ratings are not fitted, so they contain no recording bias or local effect.
                scores[name] = self.members[name](X)
            elif uses_raw_features(name):
                scores[name] = self._predict_held(self.members[name], X)
            else:
                scores[name] = np.empty(len(X), np.float32)
                encoded_names.append(name)
        if self.encoding and encoded_names:
            for rows in iter_slices(len(X)):
                encoded = self.encoding(self.hold_features(X[rows]))
                for name in encoded_names:
                    scores[name][rows] = self.members[name](encoded)
        return scores

    def combine_members(self, name: str, member_scores: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return the susceptibility of the model `name` from its `member_scores`."""
        member_names = self.model_members[name]
        if len(member_names) == 1:
            return member_scores[member_names[0]]
        return blend(
            [member_scores[member] for member in member_names],
            [self.weights[member] for member in member_names],
        )

    def predict_with_uncertainty(self, X: np.ndarray) -> Prediction:
        """Return every member's score for `X`, with the recommended model's auxiliary maps."""
        if explained := self._explained_predictor:

            def map_batch(columns: np.ndarray) -> np.ndarray:
                # One copy serves both predictors. The second overwrites it.
                dissimilarity = self._compute_batch_dissimilarity(self._hold_columns(columns))
                return np.vstack([dissimilarity, explained.map_batch(columns)])

            maps = apply_in_batches(map_batch, X, len(self.variables))
            dissimilarity, susceptibility, uncertainty, leading_factor = maps
            other_names = [name for name in self.members if name != self.recommended]
            scores = self.predict_members(X, other_names) | {self.recommended: susceptibility}
            return Prediction(scores, uncertainty, leading_factor, dissimilarity)
        uncertainty = np.full(len(X), np.nan, np.float32)
        if self.uncertainty is not None:
            uncertainty = self._predict_held(self.uncertainty, X)
        scores = self.predict_members(X, tuple(self.members))
        return Prediction(scores, uncertainty, None, self.compute_dissimilarity(X))

    def compute_odds_ratio(
        self, column: int, before: np.ndarray, after: np.ndarray
    ) -> np.ndarray | None:
        """Return the recommended model's odds ratio when `column` changes from `before` to `after`.

        Returns None if the ratio depends on the other columns.
        """
        explained = self._explained_predictor
        if explained is None or not self.variables[column].rising:
            return None
        log_odds_after = explained.compute_monotonic_term(column, after)
        log_odds_before = explained.compute_monotonic_term(column, before)
        log_ratio = log_odds_after - log_odds_before
        return np.exp(np.clip(log_ratio, -MAX_LOG_ODDS_RATIO, MAX_LOG_ODDS_RATIO))

    def compute_contributions(self, X: np.ndarray) -> np.ndarray:
        """Return the log-odds that each of `leading_factor_names` adds, for each row of `X`."""
        explained = self._explained_predictor
        if explained is None:
            raise ValueError(f"The model '{self.recommended}' has no factor contributions.")
        return explained.contributions.compute_sums(self.hold_features(X)).T

    @property
    def leading_factor_names(self) -> tuple[str, ...]:
        """The classes of the leading-factor map. Empty if the recommended model has no such map."""
        explained = self._explained_predictor
        return explained.groups if explained else ()

    @property
    def unused_factor_names(self) -> list[str]:
        """The factors that have no effect on the recommended model."""
        names = [variable.name for variable in self.variables]
        used_names = set()
        for member_name in self.model_members[self.recommended]:
            member = self.members[member_name]
            if isinstance(member, ClassScorePredictor):
                used_names |= {names[factor.column] for factor in member.factors}
            elif uses_raw_features(member_name):
                used_names |= set(names) - set(self.unselected_factors)
            elif self.encoding:
                used_names |= {names[column] for column in self.encoding.source_columns}
        return [name for name in names if name not in used_names]

    @property
    def high_class_count(self) -> int:
        """The number of top classes that count as high: two in five, and at least one."""
        class_count = len(self.breaks[self.recommended]) + 1
        return max(class_count * 2 // 5, 1)

    @property
    def high_threshold(self) -> float:
        """The susceptibility above which a cell is in a high class; 1 if there is one class."""
        breaks = self.breaks[self.recommended]
        return breaks[-self.high_class_count] if breaks else 1.0

    @property
    def _explained_predictor(self) -> ExplainedPredictor | None:
        predictor = self.members.get(self.recommended)
        return predictor if isinstance(predictor, ExplainedPredictor) else None
