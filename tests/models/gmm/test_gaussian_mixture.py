import pickle

import kaldi_native_io
import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import save_file
from sklearn import exceptions, mixture
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from gpuspk.errors import UserError
from gpuspk.models.gmm.file import save_mixture
from gpuspk.models.gmm.gaussian_mixture import GaussianMixture
from gpuspk.models.gmm.start import STARTS
from gpuspk.settings.mfcc import MfccSettings

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def blobs(count=1200, clusters=4, dims=3, apart=6.0, seed=0):
    random = np.random.default_rng(seed)
    centres = 50 + apart * random.normal(size=(clusters, dims))
    return centres[random.integers(clusters, size=count)] + random.normal(size=(count, dims))


def given_start(frames, components):
    return {
        "weights_init": np.full(components, 1 / components),
        "means_init": frames[:components],
        "precisions_init": np.tile(1 / frames.var(0), (components, 1)),
    }


@pytest.fixture(scope="module")
def fitted():
    return GaussianMixture(4, random_state=0).fit(blobs())


def test_from_the_same_start_everything_matches_scikit_learn():
    frames = blobs(apart=2)
    arguments = {"covariance_type": "diag", "random_state": 0, **given_start(frames, 6)}
    ours, theirs = (kind(6, **arguments).fit(frames) for kind in (GaussianMixture, mixture.GaussianMixture))
    assert set(theirs.get_params()) <= set(ours.get_params())
    for name in (name for name in vars(theirs) if name.endswith("_")):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-4, err_msg=name)
    for name in ("score_samples", "score", "predict", "predict_proba", "aic", "bic", "fit_predict"):
        found, expected = getattr(ours, name)(frames), getattr(theirs, name)(frames)
        np.testing.assert_allclose(found, expected, atol=1e-4, rtol=1e-6, err_msg=name)
        assert np.asarray(found).dtype == np.asarray(expected).dtype


@pytest.mark.parametrize(("clusters", "dims", "apart"), [(5, 2, 1000), (12, 6, 4), (70, 12, 3)])
def test_its_own_start_is_as_good_as_scikit_learns(clusters, dims, apart):
    frames, held_out = np.split(blobs(200 * clusters, clusters, dims, apart).astype("f4"), 2)
    ours = GaussianMixture(clusters, random_state=0).fit(frames)
    theirs = mixture.GaussianMixture(clusters, covariance_type="diag", random_state=0).fit(frames.astype("f8"))
    assert ours.score(held_out) > theirs.score(held_out) - 0.02


@pytest.mark.parametrize("method", STARTS)
def test_the_likelihood_never_falls_and_a_seed_repeats(method):
    first, second = (GaussianMixture(7, init_params=method, random_state=3, tol=0, max_iter=12) for _ in range(2))
    assert np.diff(first.fit(blobs()).lower_bounds_).min() > -1e-5
    np.testing.assert_array_equal(first.means_, second.fit(blobs()).means_)


def test_more_starts_keep_the_best_and_warm_starts_go_on():
    frames, arguments = blobs(clusters=9), {"init_params": "random", "random_state": 1, "tol": 0}
    once = GaussianMixture(9, max_iter=4, **arguments).fit(frames)
    assert GaussianMixture(9, max_iter=4, n_init=6, **arguments).fit(frames).lower_bound_ > once.lower_bound_
    warm = GaussianMixture(9, max_iter=2, warm_start=True, **arguments).fit(frames).fit(frames)
    np.testing.assert_allclose(warm.means_, once.means_, rtol=1e-5)


def test_it_works_in_scikit_learns_tools(fitted):
    pipeline = make_pipeline(StandardScaler(), GaussianMixture(random_state=0))
    search = GridSearchCV(pipeline, {"gaussianmixture__n_components": [1, 4]}, cv=2).fit(blobs())
    assert search.best_estimator_[-1].n_components == 4
    assert pickle.loads(pickle.dumps(fitted)).score(blobs()) == fitted.score(blobs())
    assert repr(fitted) == "GaussianMixture(n_components=4, random_state=0)"
    with pytest.raises(exceptions.NotFittedError):
        clone(fitted).predict(blobs())
    with pytest.warns(exceptions.ConvergenceWarning, match="max_iter"):
        GaussianMixture(4, max_iter=1).fit(blobs())


@pytest.mark.filterwarnings("ignore:.*does not inherit from", "ignore::sklearn.exceptions.SkipTestWarning")
def test_it_passes_scikit_learns_checks():
    check_estimator(GaussianMixture())
    check_dataframe_column_names_consistency("GaussianMixture", GaussianMixture())


def test_columns_in_another_order_are_refused_by_every_model_that_follows(tmp_path):
    table = pd.DataFrame(blobs(), columns=["a", "b", "c"])
    model = GaussianMixture(2, random_state=0, warm_start=True).fit(table)
    model.save(tmp_path / "model")
    for other in (model, *model.adapt([table]), *model.fit_many([table]), GaussianMixture.load(tmp_path / "model")):
        with pytest.raises(UserError, match="same order"):
            other.score(table[["b", "a", "c"]])
    with pytest.raises(UserError, match="same order"):
        model.fit(table[["b", "a", "c"]])
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.score(blobs())
    assert not hasattr(model.set_params(warm_start=False).fit(blobs()), "feature_names_in_")


@pytest.mark.parametrize("shift", [1e4, 1e7, -1e9, (0, 1e12, -1e8)])
@pytest.mark.parametrize("given", [False, True])
def test_a_shift_does_not_change_the_fit(shift, given):
    near = np.round((blobs(apart=3) - 50) * 1024) / 1024  # so that the shift itself rounds nothing away
    far = near + shift
    expected, found = (
        GaussianMixture(4, random_state=0, variance_floor=0.01, **given_start(frames, 4) if given else {}).fit(frames)
        for frames in (near, far)
    )
    adapted = expected.adapt([near[:99]], parts="mv")[0], found.adapt([far[:99]], parts="mv")[0]
    for first, second in ((expected, found), adapted):
        np.testing.assert_allclose(second.means_ - shift, first.means_, atol=1e-3)
        np.testing.assert_allclose(second.covariances_, first.covariances_, rtol=1e-3)
        np.testing.assert_allclose(second.score_samples(far), first.score_samples(near), atol=0.01)


def test_each_set_of_a_batch_has_its_own_offset():
    near, far = GaussianMixture(1).fit_many([blobs(), blobs() + 1e10])
    np.testing.assert_allclose(far.covariances_, near.covariances_, rtol=1e-5)


def test_parameters_can_be_set_by_hand_and_sampled():
    model = GaussianMixture(2, random_state=0)
    model.weights_, model.means_, model.precisions_cholesky_ = [0.25, 0.75], [[0], [100]], [[1], [0.5]]
    frames, labels = model.sample(4000)
    assert (model.predict(frames) == labels).all()
    np.testing.assert_allclose([labels.mean(), frames[labels == 1].std()], [0.75, 2], rtol=0.05)
    before = model.score([[101]])
    model.covariances_[1] *= 4
    assert model.score([[102]]) == pytest.approx(before - np.log(2), abs=1e-3)


@pytest.mark.parametrize("method", ["score", "score_samples", "predict", "statistics"])
@pytest.mark.parametrize(("frames", "message"), [([[0, 0, np.nan]], "NaN"), ([[-np.inf] * 3], "NaN"), ([[0]], "has 1")])
def test_bad_frames_are_not_scored(fitted, method, frames, message):
    with pytest.raises(UserError, match=message):
        getattr(fitted, method)(frames)


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda frames: frames.astype(">f4"),
        lambda frames: frames[::-1].copy()[::-1],
        lambda frames: np.broadcast_to(frames, frames.shape),  # read-only
        lambda frames: torch.tensor(frames, dtype=torch.float32, requires_grad=True),
    ],
)
@pytest.mark.filterwarnings("error")
def test_frames_come_in_many_forms(fitted, form):
    frames = form(blobs())
    scores = fitted.score_samples(frames)
    assert isinstance(scores, torch.Tensor) == isinstance(frames, torch.Tensor)
    np.testing.assert_allclose(scores, fitted.score_samples(blobs()), atol=1e-4)


@pytest.mark.parametrize(
    ("frames", "components"),
    [
        (np.full((50, 3), 7.1), 4),
        (np.zeros((500, 39)), 64),
        (np.c_[blobs(), np.full(1200, 1e4)], 4),
        (np.r_[blobs(), np.zeros((600, 3))], 5),
        (np.array([[9999], [0]]), 2),
        (np.array([[9999], [0]]), 1),
        (np.r_[blobs(), [[1e7, 0, 0]]], 5),
        (blobs() + 1e5, 4),
        (blobs() * 1e12, 4),
        (blobs(40), 40),
    ],
)
def test_degenerate_frames_give_a_sound_model(frames, components):
    frames = frames.astype("f4")
    model = GaussianMixture(components, random_state=0).fit(frames)
    assert model.mixtures.fault() is None
    assert model.covariances_.min() >= model.reg_covar
    deviations = (frames[:, None] - model.means_) ** 2 / model.covariances_ + np.log(2 * np.pi * model.covariances_)
    expected = np.logaddexp.reduce(np.log(model.weights_) - deviations.sum(-1) / 2, 1)
    np.testing.assert_allclose(model.score_samples(frames), expected, atol=0.02)
    np.testing.assert_allclose(model.weights_ @ model.means_, frames.mean(0, "f8"), rtol=1e-4)
    assert model.score(frames) >= GaussianMixture(1).fit(frames).score(frames) - 1e-3


def test_a_starved_component_is_seeded_anew():
    frames = blobs()
    start = given_start(frames, 4) | {"means_init": np.r_[frames[:3], [[900.0] * 3]]}
    assert GaussianMixture(4, **start).fit(frames).weights_.min() > 0.05


@pytest.mark.parametrize(
    ("arguments", "frames", "message"),
    [
        ({}, [[0, 1], [2, np.nan]], "Frame 1 holds NaN"),
        ({}, [[0], [np.inf]], "infinity"),
        ({}, [[0], [1e300]], "too large"),
        ({"n_components": 3}, [[0], [1]], "Found 2 frames, but 3"),
        ({}, [1, 2, 3], "2D array"),
        ({}, [["a"], ["b"]], "numbers"),
        ({}, [[1j], [2]], "Complex"),
        ({"covariance_type": "full"}, [[0], [1]], "Use 'diag'"),
        ({"n_components": 0}, [[0], [1]], "n_components"),
        ({"init_params": "best"}, [[0], [1]], "kmeans"),
        ({"reg_covar": -1}, [[0], [1]], "reg_covar"),
        ({"means_init": [[0, 0]]}, [[0], [1]], r"shape \(1, 1\)"),
        ({"weights_init": [0.5]}, [[0], [1]], "sum to 1"),
        ({"precisions_init": [[0]]}, [[0], [1]], "positive"),
        ({"device": "cuda:99"}, [[0], [1]], "cuda:99"),
    ],
)
def test_mistakes_are_named(arguments, frames, message):
    with pytest.raises(UserError, match=message):
        GaussianMixture(**arguments).fit(frames)


def test_a_batch_trains_as_its_members_do_alone():
    sets = [blobs(count, seed=count) for count in (300, 5000, 40, 310)]
    trainer = GaussianMixture(3, tol=0, max_iter=5, **given_start(sets[0], 3) | {"means_init": 50 + np.eye(3)})
    for frames, model in zip(sets, trainer.fit_many(sets), strict=True):
        np.testing.assert_allclose(model.means_, trainer.fit(frames).means_, rtol=1e-4)
    for frames, model in zip(sets, GaussianMixture(4, random_state=0).fit_many(sets), strict=True):
        assert model.score(frames) > -5.8  # four separate unit blobs give -5.64


def test_each_model_of_a_batch_stops_when_it_has_converged():
    sets = [blobs(count, seed=count) for count in (300, 2000, 40, 310)]
    trainer = GaussianMixture(3, tol=1e-2, **given_start(sets[0], 3) | {"means_init": 50 + np.eye(3)})
    models = trainer.fit_many(sets)
    assert len({model.n_iter_ for model in models}) > 1
    for frames, model in zip(sets, models, strict=True):
        assert model.converged_ and model.n_iter_ == trainer.fit(frames).n_iter_
        np.testing.assert_allclose(model.lower_bounds_, trainer.lower_bounds_, rtol=1e-5)
        np.testing.assert_allclose(model.means_, trainer.means_, rtol=1e-4)


def test_adapted_speakers_are_told_apart(fitted):
    speakers = [blobs() + shift for shift in np.eye(3)]
    models = fitted.adapt([frames[: 100 * (index + 1)] for index, frames in enumerate(speakers)])
    utterances = [frames[-count:] for frames, count in zip(speakers, (50, 80, 60), strict=True)]
    ratios = fitted.log_likelihood_ratios(models, utterances)
    expected = [[model.score(frames) - fitted.score(frames) for model in models] for frames in utterances]
    np.testing.assert_allclose(ratios, expected, atol=1e-4)
    assert ratios.argmax(1).tolist() == [0, 1, 2]
    assert fitted.statistics(blobs(), np.full(1200, 0.5)).counts.sum().item() == pytest.approx(600)


def test_a_saved_model_keeps_its_parameters_and_features(tmp_path):
    model = GaussianMixture(4, features=MfccSettings(cepstra=3, energy="none", deltas=0)).fit(blobs())
    model.save(tmp_path / "model")
    loaded = GaussianMixture.load(tmp_path / "model")
    assert (loaded.features, loaded.n_components, loaded.score(blobs())) == (model.features, 4, model.score(blobs()))


KALDI = """<DiagGMM> 
<GCONSTS>  [ -4.2 -9.1 ]
<WEIGHTS>  [ 0.25 0.75 ]
<MEANS_INVVARS>  [
  1 -0.5 
  12 0 ]
<INV_VARS>  [
  1 0.25 
  4 2e-01 ]
</DiagGMM> 
"""  # noqa: W291


@pytest.mark.parametrize("text", [KALDI, KALDI.replace("\n", "\r\n"), KALDI.replace("<GCONSTS>  [ -4.2 -9.1 ]", "")])
def test_kaldis_text_is_read(tmp_path, text):
    (tmp_path / "final.txt").write_bytes(text.encode())
    model = GaussianMixture.load(tmp_path / "final.txt")
    assert (model.means_.tolist(), model.covariances_.tolist()) == ([[1, -2], [3, 0]], [[1, 4], [0.25, 5]])


def test_what_is_written_for_kaldi_scores_alike_by_its_reader_and_formula(tmp_path, fitted):
    fitted.save(path := tmp_path / "final.dubm")
    fitted.save_kaldi(tmp_path / "other")
    text = path.read_text()
    assert text == (tmp_path / "other").read_text()

    def part(kind, token):
        return np.array(kind.read(f"{path}:{text.index(token) + len(token)}"), float)

    constants = part(kaldi_native_io.DoubleVector, "<GCONSTS>")
    scaled, precisions = (part(kaldi_native_io.DoubleMatrix, token) for token in ("<MEANS_INVVARS>", "<INV_VARS>"))
    scores = np.logaddexp.reduce(constants + blobs() @ scaled.T - blobs() ** 2 @ precisions.T / 2, 1)
    np.testing.assert_allclose(scores, fitted.score_samples(blobs()), atol=1e-3)
    np.testing.assert_allclose(GaussianMixture.load(path).means_, fitted.means_, rtol=1e-14)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (KALDI[:-20], "end is missing"),
        (KALDI.replace("12 0", "12"), "not a whole"),
        (KALDI.replace("0.75", "0.5"), "sum to 1"),
        (KALDI.replace("<INV_VARS>", "<VARS>"), "INV_VARS"),
        ("\0B<DiagGMM> ", "binary=false"),
        ("<FullGMM> ", "not one diagonal"),
    ],
)
def test_other_files_of_kaldi_are_refused(tmp_path, text, message):
    (tmp_path / "model").write_text(text)
    with pytest.raises(UserError, match=message):
        GaussianMixture.load(tmp_path / "model")


def test_other_files_are_refused(tmp_path, fitted):
    fitted.save(tmp_path / "whole")
    (tmp_path / "cut").write_bytes((tmp_path / "whole").read_bytes()[:-9])
    save_file({"x": torch.ones(1)}, tmp_path / "other")
    save_mixture(tmp_path / "newer", fitted.mixtures, version="2")
    for name, message in {"cut": "not a whole", "other": "other tensors", "newer": "Upgrade", "no": "no such"}.items():
        with pytest.raises(UserError, match=message):
            GaussianMixture.load(tmp_path / name)


def test_verbose_shows_progress(capsys):
    GaussianMixture(2, verbose=2, verbose_interval=1).fit(blobs())
    assert "Iteration 1: mean log-likelihood" in capsys.readouterr().err
