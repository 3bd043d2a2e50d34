"""The two small optimisations behind the shipped weights."""

import numpy as np
from scipy.optimize import minimize

RIDGE = 2e-4


def fit_softmax(tables, wanted, shares, offsets):
    """Return weights under which each wanted row of a table scores above its unwanted rows.

    `shares` is the weight of a wanted row in each table, and `offsets` holds each row's fixed part of the score.
    """
    rows, is_wanted, offset = np.vstack(tables), np.concatenate(wanted), np.concatenate(offsets)
    sizes = np.array([len(table) for table in tables])
    starts, table_of = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(tables)), sizes)
    hits = np.flatnonzero(is_wanted)
    worth = np.asarray(shares)[table_of[hits]]
    worth /= worth.sum()
    scale = rows.std(axis=0) + 0.05
    rows = rows / scale

    def loss(weights):
        scores = rows @ weights + offset
        scores -= np.maximum.reduceat(scores, starts)[table_of]
        odds = np.exp(scores)
        totals = np.add.reduceat(odds * ~is_wanted, starts)[table_of[hits]] + odds[hits] + 1e-300
        slope = odds * np.bincount(table_of[hits], worth / totals, len(tables))[table_of]
        slope[hits] = worth * (odds[hits] / totals - 1)
        value = worth @ (np.log(totals) - scores[hits]) + RIDGE * np.sum((weights / scale) ** 2)
        return value, slope @ rows + 2 * RIDGE * weights / scale**2

    return minimize(loss, np.zeros(rows.shape[1]), jac=True, method="L-BFGS-B", options={"ftol": 1e-7}).x / scale


def fit_logistic(rows, outcomes, shares):
    rows, outcomes, shares = np.array(rows), np.array(outcomes, float), np.array(shares) / np.sum(shares)

    def loss(weights):
        scores = rows @ weights
        value = shares @ (np.logaddexp(0, scores) - outcomes * scores) + RIDGE / 4 * weights @ weights
        return value, (shares * (0.5 + 0.5 * np.tanh(scores / 2) - outcomes)) @ rows + RIDGE / 2 * weights

    return minimize(loss, np.zeros(rows.shape[1]), jac=True, method="L-BFGS-B").x
