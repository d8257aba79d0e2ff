"""The yardstick for the rating kernels: an iteration of CPT-v EM in SciPy, in double precision."""

import numpy as np
import pandas as pd
from scipy import sparse


class SciPyEM:
    """For a frame with ids from 0 and ratings from 1 to 5."""

    def __init__(self, frame: pd.DataFrame, n_components: int) -> None:
        n_items = int(frame["item"].max()) + 1
        slots = frame["item"].to_numpy(np.int32) * 5 + frame["rating"].to_numpy(np.int32) - 1
        self.one_hot = sparse.csr_array(
            (np.ones(len(frame)), (frame["user"].to_numpy(np.int32), slots)),
            shape=(int(frame["user"].max()) + 1, 5 * n_items),
        )
        self.beta = np.random.default_rng(0).uniform(0.1, 0.3, (n_items, 5, n_components))
        self.beta /= self.beta.sum(axis=1, keepdims=True)
        self.theta = np.full(n_components, 1 / n_components)
        self.mu = np.full((5, 1), len(frame) / self.one_hot.shape[0] / n_items)

    def iterate(self) -> None:
        unchosen = (1 - self.mu) * self.beta
        unrated = unchosen.sum(axis=1, keepdims=True)
        table = np.log(self.mu * self.beta / unrated).reshape(-1, len(self.theta))
        q = self.one_hot @ table + np.log(self.theta) + np.log(unrated).sum(axis=(0, 1))
        q = np.exp(q - q.max(axis=1, keepdims=True))
        q /= q.sum(axis=1, keepdims=True)
        known, sizes = (self.one_hot.T @ q).reshape(self.beta.shape), q.sum(axis=0)
        hidden = (sizes - known.sum(axis=1, keepdims=True)) / unrated * unchosen
        counts = known + hidden + 1
        self.beta = counts / counts.sum(axis=1, keepdims=True)
        self.theta = (sizes + 1) / (sizes + 1).sum()
        self.mu = (known.sum(axis=(0, 2)) / (known + hidden).sum(axis=(0, 2)))[:, None]
