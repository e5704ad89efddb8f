"""FRTB's formulas from weighted sensitivities to a charge (MAR21.4, MAR21.5), for many books at once.

Every array has a row for each book. A charge doubles when all its sensitivities do, so by Euler's theorem the
sensitivities times the charge's slopes add up to it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from risk.kernel.arrays import Array, Indices

Buckets = Sequence[tuple[Indices, Array]]  # each bucket's columns, and rho between them


class Charge(NamedTuple):
    """The charge for one risk class and measure in one correlation scenario."""

    value: Array
    by_bucket: Array  # K_b
    slopes: Array  # of the value, in each weighted sensitivity; for curvature, the up shocks and then the down ones


def delta_or_vega_charge(weighted: Array, buckets: Buckets, gamma: Array) -> Charge:
    """MAR21.4. Only where the sum under the root is negative, each S_b is clipped to K_b in size."""
    correlated, bucket_of = np.empty(weighted.shape), _bucket_of(buckets)
    for columns, rho in buckets:
        correlated[:, columns] = weighted[:, columns] @ rho
    k, s = _root(_by_bucket(weighted * correlated, buckets)), _by_bucket(weighted, buckets)
    is_clipped = ((k * k + s * (s @ gamma)).sum(axis=1, keepdims=True) < 0) & (np.abs(s) > k)
    s = np.where(is_clipped, np.sign(s) * k, s)
    across = s @ gamma
    value = _root((k * k + s * across).sum(axis=1))
    k_slopes = _ratio(correlated, k[:, bucket_of])
    s_slopes = np.where(is_clipped[:, bucket_of], np.sign(s)[:, bucket_of] * k_slopes, 1.0)
    return Charge(value, k, _ratio(k[:, bucket_of] * k_slopes + across[:, bucket_of] * s_slopes, value[:, None]))


def curvature_charge(up: Array, down: Array, buckets: Buckets, gamma: Array) -> Charge:
    """MAR21.5. Each bucket takes the direction with the larger K_b, or in a tie the larger sum."""
    cvr, bucket_of = np.stack([up, down]), _bucket_of(buckets)
    correlated = np.maximum(cvr, 0.0)
    for columns, rho in buckets:
        correlated[..., columns] += _unless_both_negative(cvr[..., columns], rho - np.eye(len(columns)))
    ks, sums = _root(_by_bucket(cvr * correlated, buckets)), _by_bucket(cvr, buckets)
    is_up = (ks[0] > ks[1]) | (ks[0] == ks[1]) & (sums[0] > sums[1])
    k, s = np.where(is_up, ks[0], ks[1]), np.where(is_up, sums[0], sums[1])
    across = _unless_both_negative(s, gamma)
    value = _root((k * k + s * across).sum(axis=1))
    slopes = _ratio(correlated * (k > 0)[:, bucket_of] + across[:, bucket_of], value[:, None])
    return Charge(value, k, np.hstack([slopes[0] * is_up[:, bucket_of], slopes[1] * ~is_up[:, bucket_of]]))


def _unless_both_negative(amounts: Array, correlations: Array) -> Array:
    """For each amount, the sum of the others times their correlation and psi, which is 0 where both are negative."""
    return np.where(amounts < 0, np.maximum(amounts, 0.0) @ correlations, amounts @ correlations)


def _bucket_of(buckets: Buckets) -> Indices:
    numbers = np.empty(sum(len(columns) for columns, _ in buckets), np.intp)
    for number, (columns, _) in enumerate(buckets):
        numbers[columns] = number
    return numbers


def _by_bucket(amounts: Array, buckets: Buckets) -> Array:
    return np.stack([amounts[..., columns].sum(axis=-1) for columns, _ in buckets], axis=-1)


def _root(squares: Array) -> Array:
    return np.sqrt(np.maximum(squares, 0.0))


def _ratio(above: Array, below: Array) -> Array:
    return np.divide(above, below, out=np.zeros(above.shape), where=below > 0)
