"""Ensembles that average their members' probabilities, weighted by AUC.

A run and `WeightedEnsemble` share `compute_auc_weights` and `blend`.
"""

from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.ensemble import VotingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, _safe_indexing, indexable
from sklearn.utils.validation import check_is_fitted

from landslip.models.blending import blend
from landslip.models.validation import encode_binary_labels


def compute_auc_weights(
    y: np.ndarray,
    training_scores: Iterable[np.ndarray],
    splits: Iterable[tuple[np.ndarray, np.ndarray]],
    refit_and_predict: Callable[[np.ndarray, np.ndarray], Iterable[np.ndarray]],
) -> list[float]:
    """Return the AUC of each member, in-sample if `splits` is empty and otherwise out-of-fold.

    Args:
        y: The binary labels.
        training_scores: Each member's scores for all rows, from its fit on all rows.
        splits: Pairs of training and test row indices. The test rows must partition `y`.
        refit_and_predict: Given one pair, refits the members and returns their test scores.
    """
    member_scores = [scores.copy() for scores in training_scores]
    test_counts = np.zeros(len(y), int)
    for train_rows, test_rows in splits:
        test_counts[test_rows] += 1
        fold_scores = refit_and_predict(train_rows, test_rows)
        for scores, test_scores in zip(member_scores, fold_scores, strict=True):
            scores[test_rows] = test_scores
    if test_counts.any() and (test_counts != 1).any():
        raise ValueError("cv must put every row in exactly one test set.")
    return [float(roc_auc_score(y, scores)) for scores in member_scores]


class WeightedEnsemble(VotingClassifier):
    """A soft-voting binary classifier that weights each member by its AUC.

    Args:
        estimators: Pairs of a name and a classifier that has `predict_proba`.
        weighting: "train" for the AUC on the training rows, which favours members that overfit,
            such as a random forest; or "out-of-fold" for the cross-validated AUC.
        cv: The cross-validation for "out-of-fold", as in scikit-learn's `cross_val_predict`.

    Attributes:
        weights_: The AUC of each member.
    """

    # Parameters of the base class that are fixed here.
    voting = "soft"
    weights = None
    n_jobs = None
    flatten_transform = True
    verbose = False

    def __init__(
        self, estimators: list[tuple[str, Any]], weighting: str = "train", cv: Any = 5
    ) -> None:
        self.estimators = estimators
        self.weighting = weighting
        self.cv = cv

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the members and their weights on features `X` and binary labels `y`."""
        if self.weighting not in ("train", "out-of-fold"):
            raise ValueError(f"weighting must be 'train' or 'out-of-fold', got {self.weighting!r}.")
        _, labels = encode_binary_labels(y)
        super().fit(X, y)
        splits = ()
        if self.weighting == "out-of-fold":
            (X,) = indexable(X)
            splits = check_cv(self.cv, labels, classifier=True).split(X, labels)

        def refit_and_predict(train_rows: np.ndarray, test_rows: np.ndarray) -> list[np.ndarray]:
            members = [
                clone(member).fit(_safe_indexing(X, train_rows), labels[train_rows])
                for member in self.estimators_
            ]
            return [_predict_positive(member, _safe_indexing(X, test_rows)) for member in members]

        training_scores = [_predict_positive(member, X) for member in self.estimators_]
        self.weights_ = np.array(
            compute_auc_weights(labels, training_scores, splits, refit_and_predict)
        )
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the weighted mean of the members' (rows, 2) probabilities for `X`."""
        check_is_fitted(self)
        return blend([member.predict_proba(X) for member in self.estimators_], self.weights_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _predict_positive(member: Any, X: ArrayLike) -> np.ndarray:
    """Return the probability of label 1, which is zero if the training fold lacked that label."""
    return member.predict_proba(X)[:, member.classes_ == 1].sum(axis=1)
