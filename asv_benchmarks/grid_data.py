"""The kinds of data for grid.py. Each function gives `n` dense rows, or the columns and values of sparse ones."""

import numpy as np
import scipy.sparse as sp

STORED = 25  # values in a sparse row


def clusters(rng, n, d, sparse):
    """Overlapping clusters of unequal sizes and spreads, along axes of falling variance."""
    groups = (12 * rng.random(n) ** 1.5).astype(int)
    if sparse:
        return rng.pareto(0.6, (n, STORED)) * 20 + groups[:, None] * 37, rng.random((n, STORED)) / 3
    spreads = np.arange(1, d + 1) ** -0.5
    X = rng.standard_normal((n, d)) * rng.uniform(0.2, 0.6, 12)[groups, None] + rng.standard_normal((12, d))[groups]
    return X * spreads @ np.linalg.qr(rng.standard_normal((d, d)))[0] / np.linalg.norm(spreads)


def noise(rng, n, d, sparse):
    """No structure, so nothing to prune by."""
    if sparse:
        return rng.integers(d, size=(n, STORED)), rng.random((n, STORED)) / 3
    return rng.random((n, d)) * (12 / d) ** 0.5


def records(rng, n, d, sparse):
    """Skewed amounts, counts and flags in unequal units, with ties and repeated rows."""
    picks = np.where(rng.random(n) < 0.1, rng.integers(1 + n // 20, size=n), np.arange(n))
    if sparse:
        return (rng.pareto(0.4, (n, STORED)) * 5)[picks], np.full((n, STORED), 0.2)
    amounts = np.exp(rng.standard_normal((n, 3)) @ rng.normal(0, 0.4, (3, d)) + rng.normal(0, 0.6, (n, d)))
    X = np.choose(np.arange(d) % 3, [amounts.round(2), amounts.round(), amounts > 2]) * rng.lognormal(0, 1, d)
    return X[picks] / np.linalg.norm(X.std(axis=0))


def categories(rng, n, d, sparse):
    """One-hot answers, some far more common than others, so that most distances tie."""
    answers = np.minimum(rng.zipf(1.6, (n, STORED if sparse else -(-d // 8))), 8) - 1
    if sparse:
        return answers + 8 * np.arange(STORED), np.ones(answers.shape)
    return np.eye(8)[answers].reshape(n, -1)[:, :d]


KINDS = {kind.__name__: kind for kind in (clusters, noise, records, categories)}


def make_rows(n, d, form, seed, kind="clusters"):
    made = KINDS[kind](np.random.default_rng(seed), n, d, form == "sparse")
    if form != "sparse":
        return made.astype(form, order="F" if seed % 4 == 0 else "C")
    places = np.arange(n, dtype=np.int32).repeat(STORED), (made[0].ravel() % d).astype(np.int32)
    return sp.csr_array((made[1].ravel(), places), shape=(n, d))
