"""A diagonal Gaussian mixture with scikit-learn's interface, on any torch device."""

import json
import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from gpuspk.device import resolve_device
from gpuspk.errors import UserError
from gpuspk.models.gmm import em
from gpuspk.models.gmm.estimator import (
    Estimator,
    as_tensor,
    feature_names,
    like,
    precision_of,
    random_source,
    sklearn_class,
)
from gpuspk.models.gmm.file import load_mixture, save_mixture
from gpuspk.models.gmm.kaldi import write_kaldi
from gpuspk.models.gmm.origin import centred, origin, origins, shifted
from gpuspk.models.gmm.start import STARTS, start
from gpuspk.ops.mixture import component_scores, log_likelihoods, statistics
from gpuspk.ops.mixture.ragged import Ragged
from gpuspk.ops.mixture.sparse import largest
from gpuspk.ops.mixture.types import Mixtures, Statistics
from gpuspk.ops.mixture.update import adapt
from gpuspk.ops.tiles import tile_rows
from gpuspk.settings.gmm import GmmSettings
from gpuspk.settings.mfcc import MfccSettings

# Each model's device, the parameters last seen, and their tensors. Scoring may not change an estimator's attributes.
_prepared: WeakKeyDictionary[Any, tuple[Any, tuple[Tensor, ...], Any]] = WeakKeyDictionary()


@dataclass(eq=False, repr=False)
class GaussianMixture(Estimator):
    """`sklearn.mixture.GaussianMixture(covariance_type="diag")`, with batches of models, adaptation and files.

    Frames are arrays or tensors (frames, dims), and results come back in the same form. Fitted attributes are
    NumPy arrays in float64; `mixtures` gives them as tensors for `gpuspk.ops.mixture`.

    Args:
        variance_floor: the least variance, as a share of that of all frames.
        device: auto, cpu, cuda or cuda:N.
        features: how the frames were made, if by gpuspk. It is saved with the model.
    """

    n_components: int = 1
    _: KW_ONLY
    covariance_type: str = "diag"
    tol: float = GmmSettings.tolerance
    reg_covar: float = GmmSettings.added_variance
    max_iter: int = 100
    n_init: int = 1
    init_params: str = "kmeans"
    weights_init: Any = None
    means_init: Any = None
    precisions_init: Any = None
    random_state: Any = None
    warm_start: bool = False
    verbose: int = 0
    verbose_interval: int = 10
    variance_floor: float = 0.0
    device: str | torch.device = "auto"
    features: MfccSettings | None = None

    converged_: bool = field(init=False)
    n_iter_: int = field(init=False)
    lower_bound_: float = field(init=False)  # the mean log-likelihood before the last update
    lower_bounds_: list[float] = field(init=False)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train by EM, and keep the best of `n_init` starts."""
        self._fit([X], [self])
        return self

    def fit_many(self, sets: Sequence[Any]) -> list[Self]:
        """One new model with these arguments for each set of frames, all trained in one batch."""
        models = [self._copy() for _ in sets]
        if models:
            self._fit(sets, models)
        return models

    def fit_predict(self, X: Any, y: Any = None) -> Any:
        return self.fit(X).predict(X)

    def score_samples(self, X: Any) -> Any:
        """log p(x) of each frame."""
        return like(self._scores(X, 0), X)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(self._scores(X, 1).mean(dtype=torch.float64))

    def predict(self, X: Any) -> Any:
        """The likeliest component of each frame."""
        return like(torch.cat([*map(largest, self._component_scores(X))]), X)

    def predict_proba(self, X: Any) -> Any:
        """The posteriors, (frames, components)."""
        return like(torch.cat([scores.softmax(-1, dtype=precision_of(X)) for scores in self._component_scores(X)]), X)

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Random frames and the component of each, sorted by component."""
        weights, means, variances = (part.cpu().numpy() for part in self.mixtures.parameters)
        if n_samples < 1:
            raise UserError(f"n_samples must be 1 or more, not {n_samples}.")
        source = random_source(self.random_state)
        labels = np.repeat(np.arange(len(weights)), source.multinomial(n_samples, weights / weights.sum()))
        return means[labels] + source.standard_normal((n_samples, means.shape[1])) * variances[labels] ** 0.5, labels

    def aic(self, X: Any) -> float:
        """Akaike's information criterion; lower is better."""
        return -2 * self.score(X) * len(X) + 2 * self._n_parameters()

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion; lower is better."""
        return -2 * self.score(X) * len(X) + math.log(len(X)) * self._n_parameters()

    def statistics(self, X: Any, sample_weight: Any = None) -> Statistics:
        """Counts, first and second moments per component, as tensors. Those of two sets of frames add up."""
        frames = self._frames(X)
        weights = None if sample_weight is None else as_tensor(sample_weight).to(frames.device)
        if weights is not None and (
            weights.shape != frames.shape[:1] or not (weights.isfinite() & (weights >= 0)).all()
        ):
            raise UserError(f"sample_weight must be {len(frames)} finite numbers, none of them negative.")
        return statistics(frames, self.mixtures, weights)

    def adapt(self, sets: Sequence[Any], relevance: float = 16.0, parts: str = "m") -> list[Self]:
        """One MAP-adapted model for each set of frames. `parts` holds m, v and w for means, variances and weights."""
        if not 0 < relevance < math.inf or set(parts) - set("mvw"):
            raise UserError(f"Expected relevance above 0 and parts out of 'mvw', but found {relevance} and {parts!r}.")
        if not len(sets):
            return []
        prior, frames = self.mixtures, [self._frames(values) for values in sets]
        if (zero := origin(prior.weights @ prior.means, (prior.weights @ prior.variances).sqrt())).any():
            prior, frames = shifted(prior, -zero).guarded(strict=True), centred(frames, zero.expand(len(sets), -1))
        sums = Ragged(frames, len(prior.weights)).statistics(prior)
        adapted = shifted(adapt(prior, sums, relevance, parts), zero).to("cpu")
        names = getattr(self, "feature_names_in_", None)
        return [self._copy()._hold(adapted[index])._name_features(names) for index in range(len(sets))]

    def log_likelihood_ratios(self, models: Sequence["GaussianMixture"], utterances: Sequence[Any]) -> Any:
        """The mean of log p(x | model) - log p(x | self) over each utterance: (utterances, models)."""
        if not len(utterances) or any(
            model._parameters().means.shape != self._parameters().means.shape for model in models
        ):
            raise UserError("Give at least one utterance, and models of the same size as the background model.")
        sets = [self._frames(frames, 1) for frames in utterances]
        frames, lengths = torch.cat(sets), torch.tensor([len(frames) for frames in sets]).to(sets[0].device)
        batch = Mixtures.stack([model._parameters() for model in (self, *models)]).to(frames.device).guarded()
        totals = frames.new_zeros(len(sets), len(models) + 1, dtype=torch.float64)
        rows = 8 * tile_rows(len(models) + 1, frames.device)
        for tile, owners in zip(frames.split(rows), torch.repeat_interleave(lengths).split(rows), strict=True):
            totals.index_add_(0, owners, log_likelihoods(tile, batch).double())
        return like((totals[:, 1:] - totals[:, :1]) / lengths[:, None], utterances[0])

    def save(self, path: Path | str) -> None:
        """Write the parameters, `features` and any names of features as safetensors; to a `.dubm`, as Kaldi's text."""
        names = {"feature_names": json.dumps([*self.feature_names_in_])} if hasattr(self, "feature_names_in_") else {}
        save_mixture(path, self._parameters(), self.features, **names)

    def save_kaldi(self, path: Path | str) -> None:
        """Write the parameters in Kaldi's text format for a diagonal GMM, under any name."""
        write_kaldi(Path(path), self._parameters())

    @classmethod
    def load(cls, path: Path | str, device: str | torch.device = "auto") -> Self:
        """Read what `save` or `gpuspk train` wrote, or a diagonal GMM in Kaldi's text format."""
        mixture, features, notes = load_mixture(path)
        model = cls(len(mixture.weights), device=device, features=features)._hold(mixture)
        return model._name_features(json.loads(notes.get("feature_names", "null")))

    @property
    def mixtures(self) -> Mixtures:
        """The parameters as tensors on the device."""
        parameters = self._parameters().parameters
        device, known, prepared = _prepared.get(self, (None, (), None))
        if device != self.device or not all(map(torch.equal, parameters, known)):  # callers may edit the arrays
            known = tuple(part.clone() for part in parameters)
            prepared = Mixtures(*known).to(resolve_device(self.device)).guarded(strict=True)
            _prepared[self] = self.device, known, prepared
        return prepared

    @property
    def precisions_(self) -> np.ndarray:
        return 1 / self.covariances_

    @precisions_.setter
    def precisions_(self, values: Any) -> None:
        self.covariances_ = 1 / as_tensor(values).double().cpu().numpy()

    @property
    def precisions_cholesky_(self) -> np.ndarray:
        return self.covariances_**-0.5

    @precisions_cholesky_.setter
    def precisions_cholesky_(self, values: Any) -> None:
        self.precisions_ = as_tensor(values).double().square()

    @torch.inference_mode()
    def _fit(self, sets: Sequence[Any], models: Sequence["GaussianMixture"]) -> None:
        settings, device = self._settings(), resolve_device(self.device)
        frames = [as_tensor(values).to(device) for values in sets]
        em.check_shapes(frames, self.n_components)
        em.check_values(frames)
        warm = self.warm_start and hasattr(self, "means_")
        for values in sets if warm else ():
            self._check_feature_names(values)
        frames = centred(frames, zeros := origins(frames))
        source, best = random_source(self.random_state), np.full(len(sets), np.nan)
        for _ in range(1 if warm else self.n_init):
            step = em.Step.first(self._start(frames, zeros, settings, source, warm))
            if warm and models[0] is self:
                step.likelihood.fill_(getattr(self, "lower_bound_", -math.inf))
            history: list[list[float]] = [[] for _ in sets]
            converged = [False] * len(sets)
            for step in self._watched(em.iterate(em.collector(frames, self.n_components), step, settings)):  # noqa: B020
                for bounds, bound, done in zip(history, step.likelihood.tolist(), converged, strict=True):
                    bounds += [] if done else [bound]
                converged = step.converged.tolist()
            mixtures = shifted(step.mixtures, zeros).to("cpu")
            for index, (model, bound) in enumerate(zip(models, step.likelihood.tolist(), strict=True)):
                if not bound <= best[index]:
                    model._hold(mixtures[index])._name_features(feature_names(sets[index]))
                    model.lower_bounds_, model.lower_bound_, best[index] = history[index], bound, bound
                    model.converged_, model.n_iter_ = converged[index], len(history[index])
        if self.max_iter and not all(model.converged_ for model in models):
            message = f"EM did not converge in {self.max_iter} iterations. Raise max_iter or tol."
            warnings.warn(message, sklearn_class("ConvergenceWarning", UserWarning), stacklevel=4)

    def _settings(self) -> GmmSettings:
        if self.covariance_type != "diag":
            raise UserError(f"covariance_type={self.covariance_type!r} is not offered. Use 'diag'.")
        if self.init_params not in STARTS:
            raise UserError(f"init_params={self.init_params!r} is not offered. Use one of {STARTS}.")
        for name, least in (("n_components", 1), ("n_init", 1), ("max_iter", 0), ("verbose_interval", 1)):
            if not isinstance(value := getattr(self, name), Integral) or value < least:
                raise UserError(f"{name} must be a whole number from {least}, not {value!r}.")
        if not (self.tol >= 0 and self.reg_covar >= 0):
            raise UserError(f"tol and reg_covar must be 0 or more, not {self.tol} and {self.reg_covar}.")
        return GmmSettings(int(self.n_components), self.max_iter, self.tol, self.variance_floor, self.reg_covar)

    def _start(self, sets: list[Tensor], zeros: Tensor, settings: GmmSettings, source: Any, warm: bool) -> Mixtures:
        """The last fit if `warm`; else the parts that were given, and the rest from `start`. All less `zeros`."""
        given = (self.weights_init, self.means_init, self.precisions_init)
        if warm:
            given = (self.weights_, self.means_, self.precisions_)
        shape = (len(sets), settings.components, sets[0].shape[1])
        parts: list[Any] = [None] * 3
        for index, (name, values) in enumerate(zip(("weights", "means", "precisions"), given, strict=True)):
            if values is not None:
                part, expected = as_tensor(values).to(sets[0].device, torch.float64), shape[1 : 3 if index else 2]
                if part.shape != expected:
                    raise UserError(f"The starting {name} should have the shape {expected}, not {tuple(part.shape)}.")
                parts[index] = (1 / part if index == 2 else part).expand(len(sets), *expected)
        if parts[1] is not None:
            parts[1] = parts[1] - zeros[:, None]
        if any(part is None for part in parts):
            generator = torch.Generator().manual_seed(int.from_bytes(source.bytes(4)))
            found = start(sets, settings, generator, self.init_params, parts[1]).parameters
            parts = [other if part is None else part for part, other in zip(parts, found, strict=True)]
        if fault := Mixtures(*parts)[0].fault():
            raise UserError(f"EM cannot start from these parameters: {fault}.")
        return Mixtures(*parts)

    def _watched(self, steps: Iterator[em.Step]) -> Iterator[em.Step]:
        """With `verbose`, a progress bar; from 2, also the likelihood at every `verbose_interval` iterations."""
        if not self.verbose:
            yield from steps
            return
        from rich.console import Console
        from rich.progress import track

        console = Console(stderr=True)
        for step in track(steps, "EM", self.max_iter, console=console):
            if self.verbose > 1 and step.iteration % self.verbose_interval == 0:
                console.print(f"Iteration {step.iteration}: mean log-likelihood {float(step.likelihood.mean()):.4f}")
            yield step

    def _copy(self) -> Self:
        return type(self)(**self.get_params())

    def _hold(self, mixture: Mixtures) -> Self:
        self.weights_, self.means_, self.covariances_ = (part.numpy().astype(float) for part in mixture.parameters)
        self.n_features_in_ = self.means_.shape[1]
        return self

    def _parameters(self) -> Mixtures:
        if not hasattr(self, "means_"):
            raise sklearn_class("NotFittedError", UserError)("This GaussianMixture is not fitted yet. Call fit first.")
        return Mixtures(*(as_tensor(part).double() for part in (self.weights_, self.means_, self.covariances_)))

    def _n_parameters(self) -> int:
        return 2 * self.means_.size + len(self.means_) - 1

    def _frames(self, X: Any, least: int = 0, check_values: bool = True) -> Tensor:
        dims, frames = self._parameters().means.shape[1], as_tensor(X).to(resolve_device(self.device))
        self._check_feature_names(X)
        em.check_shapes([frames], least)
        if frames.shape[1] != dims:
            raise UserError(
                f"X has {frames.shape[1]} features, but GaussianMixture is expecting {dims} features as input."
            )
        if check_values:
            em.check_values([frames])
        return frames

    def _scores(self, X: Any, least: int) -> Tensor:
        frames = self._frames(X, least, check_values=False)
        scores = log_likelihoods(frames, self.mixtures)
        if not math.isfinite(scores.sum()):  # a bad frame shows in its score, which saves a pass over the rest
            em.check_values([frames])
        return scores

    def _component_scores(self, X: Any) -> Iterator[Tensor]:
        frames, mixture = self._frames(X), self.mixtures
        rows = tile_rows(len(mixture.weights) + 2 * frames.shape[1], frames.device)
        return (component_scores(tile, mixture) for tile in frames.split(rows))
