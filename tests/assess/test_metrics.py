import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as oracle

from landslip.assess.metrics import (
    agreement,
    auc,
    auc_interval,
    compute_bootstrap_aucs,
    rank_models,
    rate_curve,
    roc_curve,
    scores,
)

# The test scores in Table 5 of the Rudraprayag paper.
TABLE_5 = {
    "ANN": (0.817, 0.838, 86.45, 0.027, 0.164),
    "SVM": (0.785, 0.792, 85.63, 0.067, 0.125),
    "RF": (0.667, 0.708, 86.95, 0.085, 0.146),
    "LR": (0.825, 0.829, 84.7, 0.131, 0.18),
    "ANN-SVM": (0.715, 0.723, 87.45, 0.302, 0.387),
    "ANN-LR": (0.705, 0.709, 86.69, 0.139, 0.186),
    "LR-SVM": (0.667, 0.708, 87.62, 0.228, 0.0287),
    "LR-RF": (0.748, 0.77, 86.98, 0.102, 0.159),
    "SVM-RF": (0.859, 0.881, 88.69, 0.189, 0.217),
    "ANN-RF": (0.821, 0.885, 89.91, 0.109, 0.164),
    "ANN-LR-SVM": (0.785, 0.812, 89.77, 0.163, 0.275),
    "ANN-RF-SVM": (0.857, 0.889, 92.03, 0.172, 0.241),
    "RF-SVM-LR": (0.815, 0.835, 92.29, 0.089, 0.149),
    "ANN-LR-RF": (0.878, 0.893, 93.98, 0.117, 0.138),
    "ANN-RF-SVM-LR": (0.873, 0.889, 92.63, 0.0761, 0.172),
}


def make_scored_samples(seed, row_count=300):
    rng = np.random.default_rng(seed)
    labels = rng.random(row_count) < 0.3
    return labels, 0.3 * labels + 0.7 * rng.random(row_count)


@given(st.integers(0, 999))
def test_scores_match_scikit_learn(seed):
    labels, values = make_scored_samples(seed)
    values = values.round(1)
    assert scores(labels, values) == pytest.approx(
        {
            "auc": oracle.roc_auc_score(labels, values),
            "precision": oracle.precision_score(labels, values > 0.5),
            "accuracy": oracle.accuracy_score(labels, values > 0.5),
            "mae": oracle.mean_absolute_error(labels, values),
            "rmse": oracle.root_mean_squared_error(labels, values),
        }
    )
    weights = np.arange(len(labels)) % 4 / 3
    expected = oracle.roc_auc_score(labels, values, sample_weight=weights)
    assert auc(labels, values, weights) == pytest.approx(expected)


@pytest.mark.filterwarnings("error")
def test_metrics_undefined_return_nan():
    actual = scores([0, 0], [0.1, 0.2])
    assert np.isnan([actual["auc"], actual["precision"], roc_curve([1], [0.5]).area]).all()
    assert np.isnan(list(scores([], []).values())).all()
    assert np.isnan(auc_interval([1, 1, 0, 0], [4, 3, 2, 1], [0, 0, 0, 1])).all()
    assert np.isnan(agreement([[4, 0], [0, 0]])["kappa"])
    with pytest.raises(ValueError, match="NaN"):
        auc([0, 1], [0.1, np.nan])


def test_rank_models_reproduces_paper_ranking():
    columns = ["precision", "accuracy", "auc", "mae", "rmse"]
    ranked = rank_models(pd.DataFrame.from_dict(TABLE_5, orient="index", columns=columns))
    assert list(ranked.loc["ANN-LR-RF"])[5:] == pytest.approx([1, 1, 1, 8, 3, 14, 2.8, 1])
    assert list(ranked.sort_values("priority").index[1:3]) == ["ANN-RF-SVM-LR", "RF-SVM-LR"]


def test_rank_models_ties_break_by_auc_then_name():
    tied = pd.DataFrame({"auc": [0.9, 0.9, 0.8], "rmse": [0.3, 0.2, 0.4]})
    assert list(rank_models(tied).compound_factor) == [1.75, 1.25, 3]
    equal_totals = pd.DataFrame(
        {"auc": [0.8, 0.9, np.nan, np.nan], "mae": [1, 2, 3, 3]}, list("abdc")
    )
    assert list(rank_models(equal_totals).priority) == [2, 1, 4, 3]


def test_curves_worked_example():
    background_scores = [0.9, 0.7, 0.4, 0.1]
    assert roc_curve([1, 0, 1, 0], background_scores).area == 0.75
    curve = rate_curve([0.9, 0.4], [*background_scores, np.nan])
    assert curve.area == 0.625
    assert (list(curve.x), list(curve.y)) == ([0, 0.25, 0.5, 0.75, 1], [0, 0.5, 0.5, 1, 1])


def test_roc_curve_thinning_preserves_ends_and_area():
    labels, values = make_scored_samples(0, 20_000)
    curve = roc_curve(labels, np.maximum(values, 0.4))
    assert len(curve.x) <= 200
    assert [curve.x[0], curve.y[0], curve.x[-1], curve.y[-1]] == [0, 0, 1, 1]
    assert np.trapezoid(curve.y, curve.x) == pytest.approx(curve.area, abs=5e-4)


def test_auc_interval_matches_delong_despite_duplicates():
    labels, values = make_scored_samples(1)
    is_concordant = values[labels][:, None] > values[~labels]
    components = is_concordant.mean(0), is_concordant.mean(1)
    standard_error = np.sqrt(sum(component.var() / len(component) for component in components))
    blocks = np.arange(len(labels))
    interval = auc_interval(labels, values, blocks, 0)
    assert interval == pytest.approx(
        is_concordant.mean() + np.array([-1.96, 1.96]) * standard_error, abs=0.01
    )
    copies = (np.tile(column, 9) for column in (labels, values, blocks))
    assert auc_interval(*copies, 0) == pytest.approx(interval)


@pytest.mark.parametrize("positive_fraction", [0.2, 0.8])
def test_bootstrap_aucs_with_ties_match_weighted_scikit_learn(positive_fraction):
    rng = np.random.default_rng(1)
    labels = rng.random(300) < positive_fraction
    values = np.round(rng.normal(size=300) + labels, 1)
    blocks = np.arange(300) % 12
    block_weights = np.random.default_rng(5).multinomial(12, np.full(12, 1 / 12), 60)
    expected = [
        oracle.roc_auc_score(labels, values, sample_weight=weights[blocks])
        for weights in block_weights
    ]
    np.testing.assert_allclose(compute_bootstrap_aucs(labels, values, blocks, 5, 60), expected)


def test_agreement_worked_example():
    truth = [0, 0, 0, 0, 1, 1, 1, 2, 2, 2]
    mapped = [0, 0, 0, 1, 0, 1, 1, 2, 0, 0]
    kappa = oracle.cohen_kappa_score(truth, mapped)
    assert agreement(oracle.confusion_matrix(truth, mapped)) == pytest.approx(
        {"overall": 0.6, "kappa": kappa, "quantity": 0.2, "allocation": 0.2}
    )
