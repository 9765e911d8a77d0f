"""scikit-learn's conventions for estimators, without importing it."""

import inspect
import sys
import warnings
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from gpuspk.errors import UserError


class NotNumbers(UserError, TypeError):
    """scikit-learn raises a TypeError for such input."""


class Estimator:
    """What `clone`, `Pipeline` and `GridSearchCV` ask of a density estimator."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        if unknown := sorted(params.keys() - self.get_params().keys()):
            raise UserError(f"Invalid parameter {unknown[0]!r}. Valid ones are {', '.join(self.get_params())}.")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        shown = (
            f"{name}={value!r}"
            for name, value in self.get_params().items()
            if repr(value) != repr(defaults[name].default)
        )
        return f"{type(self).__name__}({', '.join(shown)})"

    def _name_features(self, names: Any) -> Self:
        """Keep `feature_names_in_`, or drop it for None."""
        vars(self).pop("feature_names_in_", None)
        if names is not None:
            self.feature_names_in_ = np.array(names, dtype=object)
        return self

    def _check_feature_names(self, X: Any) -> None:
        """Refuse a table with other columns than at `fit`. The words are those that scikit-learn's checks look for."""
        names, kind = feature_names(X), type(self).__name__
        known = [*self.feature_names_in_] if hasattr(self, "feature_names_in_") else None
        if names == known:
            return
        if known is None:
            return warnings.warn(f"X has feature names, but {kind} was fitted without feature names", stacklevel=4)
        if names is None:
            message = f"X does not have valid feature names, but {kind} was fitted with feature names"
            return warnings.warn(message, stacklevel=4)
        lists = {"unseen at fit time": {*names} - {*known}, "seen at fit time, yet now missing": {*known} - {*names}}
        faults = "".join(
            f"Feature names {title}:\n" + "".join(f"- {name}\n" for name in sorted(some)[:5])
            for title, some in lists.items()
            if some
        )
        raise UserError(
            "The feature names should match those that were passed during fit.\n"
            + (faults or "Feature names must be in the same order as they were in fit.\n")
        )

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type="density_estimator", target_tags=TargetTags(required=False))


def feature_names(X: Any) -> list[str] | None:
    """The columns of a table of pandas, Polars or Arrow, if any of them is named by text."""
    columns = [*getattr(X, "column_names", getattr(X, "columns", ()))]
    return [*map(str, columns)] if any(isinstance(name, str) for name in columns) else None


def sklearn_class(name: str, otherwise: type) -> Any:
    """scikit-learn's exception or warning, if the caller has imported it and so may be catching it."""
    return getattr(sys.modules.get("sklearn.exceptions"), name, otherwise)


def random_source(random_state: Any) -> Any:
    """A NumPy generator for None, a seed or a generator. None follows `np.random.seed`, as in scikit-learn."""
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return random_state
    return np.random if random_state is None else np.random.RandomState(random_state)


def as_tensor(values: Any) -> Tensor:
    """Numbers as a float32 or float64 tensor, sharing their memory where that can be done."""
    if hasattr(values, "toarray") or (isinstance(values, Tensor) and values.layout != torch.strided):
        raise NotNumbers("Expected a dense array, but found a sparse one. Convert it with toarray() or to_dense().")
    if isinstance(values, Tensor):
        tensor = values.detach()
    else:
        try:
            array = np.asarray(values)
            array = array.astype(array.dtype.type if array.dtype.kind in "fc" else float, copy=False)
        except (TypeError, ValueError) as error:
            raise NotNumbers(f"Expected a dense array of numbers: {error}") from error
        tensor = torch.from_dlpack(array.copy() if min(array.strides, default=0) < 0 else array)
    if tensor.is_complex():
        raise UserError("Complex data not supported. Give real numbers.")
    return tensor if tensor.dtype == torch.float64 else tensor.float()


def precision_of(given: Any) -> torch.dtype:
    """float64, unless `given` has shorter floats."""
    return torch.float32 if str(getattr(given, "dtype", "")).endswith(("float32", "float16")) else torch.float64


def like(result: Tensor, given: Any) -> Any:
    """`result` in the form and precision of `given`: a tensor on its device, or an array."""
    result = result.to(precision_of(given)) if result.is_floating_point() else result
    return result.to(given.device) if isinstance(given, Tensor) else result.cpu().numpy()
