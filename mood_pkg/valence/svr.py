"""Support vector regression on standardised features, kept as plain arrays."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from sklearn.svm import SVR


@dataclass(frozen=True)
class Choice:
    features: int
    kernel: str
    cost: float
    gamma: float


def _kernel(choice: Choice, a: np.ndarray, b: np.ndarray, b_squares: np.ndarray) -> np.ndarray:
    """scikit-learn's would check and square all support vectors again for every live frame."""
    products = a @ b.T
    if choice.kernel == "linear":
        return products
    if choice.kernel == "poly":
        products *= choice.gamma
        products += 1
        return np.square(products, out=products)
    products -= b_squares / 2
    products -= np.square(a).sum(1, keepdims=True) / 2
    products *= 2 * choice.gamma
    return np.exp(products, out=products)


@dataclass(frozen=True)
class Regressor:
    choice: Choice
    columns: np.ndarray  # the features that it reads
    centre: np.ndarray
    scale: np.ndarray
    support: np.ndarray
    weights: np.ndarray
    bias: np.ndarray

    @classmethod
    def fit(
        cls, x: np.ndarray, y: np.ndarray, ranking: np.ndarray, choice: Choice, epsilon: float
    ) -> "Regressor":
        columns = ranking[: choice.features]
        x = x[:, columns].astype(float)
        centre, spread = x.mean(0), x.std(0)
        # Rows get unit length on average, so that cost and gamma suit any number of features.
        scale = np.where(spread > 1e-9, 1 / spread.clip(1e-9), 0) / np.sqrt(len(columns))
        x, unit = (x - centre) * scale, y.std() or 1
        svr = SVR(kernel="precomputed", C=choice.cost, epsilon=epsilon)
        # The copy keeps numpy from BLAS's symmetric product, which can crash on large matrices.
        svr.fit(_kernel(choice, x, x.copy(), np.square(x).sum(1)), (y - y.mean()) / unit)
        bias = svr.intercept_ * unit + y.mean()
        return cls(choice, columns, centre, scale, x[svr.support_], svr.dual_coef_[0] * unit, bias)

    @cached_property
    def _squares(self) -> np.ndarray:
        return np.square(self.support).sum(1)

    def predict(self, x: np.ndarray) -> np.ndarray:
        out = np.full(len(x), self.bias[0])
        for start in range(0, len(x) if len(self.support) else 0, 2048):
            part = (x[start : start + 2048, self.columns] - self.centre) * self.scale
            out[start : start + 2048] += (
                _kernel(self.choice, part, self.support, self._squares) @ self.weights
            )
        return out.clip(-1, 1)

    def arrays(self) -> dict[str, np.ndarray]:
        return {x.name: np.ascontiguousarray(getattr(self, x.name)) for x in fields(self)[1:]}


def smoothing_weight(step: float, seconds: float) -> float:
    """The share that a new value gets in an exponential average, `step` seconds after the last."""
    return -float(np.expm1(-step / seconds)) if seconds else 1
