"""Text classification by kernel ridge regression, with leave-one-out predictions for the labelled rows.

One Cholesky factorisation gives every class and every left-out row exactly, so there are no folds and no seed.
Rasmussen and Williams (2006), Gaussian Processes for Machine Learning, sections 5.4.2 and 6.5.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, log_softmax, logsumexp

from risk import progress
from risk.controls.text.similarity import Similarity

UNLABELLED = -1
RIDGE = 0.1
MOST_WEIGHT = 10  # rows of one text; more would add little, and make the kernel matrix singular in single precision
MOST_AT_ONCE = 12_000  # labelled texts in one factorisation, which takes 600 MB
MOST_PAIRS = 2**24  # of texts, compared at a time outside it
LEAST_TO_CALIBRATE = 30  # rows
STIFFNESS = 5.0  # the ridge penalty on Platt scaling, which keeps a few rows from moving it far


@dataclass(frozen=True)
class Predictions:
    """For each row: the class, its probability, and the nearest text that another row gives that class, or -1.

    `as_new` is the class predicted without any row of the same text.
    """

    predicted: np.ndarray
    confidence: np.ndarray
    nearest: np.ndarray
    as_new: np.ndarray


def memberships(texts: np.ndarray, labels: np.ndarray) -> sparse.csr_array:
    """How many rows give each text each class."""
    known = labels != UNLABELLED
    shape = texts.max() + 1, labels.max() + 1
    return sparse.csr_array((np.ones(known.sum(), int), (texts[known], labels[known])), shape)


def classify(similarity: Similarity, texts: np.ndarray, labels: np.ndarray) -> Predictions:
    """Predict each row from the other rows' labels. `texts` and `labels` are codes from 0, one of each for a row."""
    counts = memberships(texts, labels).astype(np.float32).toarray()
    as_new, variance = _left_out_scores(similarity, counts)
    (text, label), case_of = np.unique([texts, labels], axis=1, return_inverse=True)  # like rows are one case
    known = label != UNLABELLED
    twins = counts[text]  # the labels of the other rows with the same text
    twins[known, label[known]] -= 1
    # The twins are one more observation of the text's scores, so they update its Gaussian posterior.
    rows = twins.sum(axis=1, keepdims=True)
    evidence = variance[text, None] * np.minimum(rows, MOST_WEIGHT)
    scores = as_new[text] + evidence / (evidence + RIDGE) * (twins / np.maximum(rows, 1) - as_new[text])

    # A repeated text is far easier than a new one, so the two are calibrated apart.
    predicted, is_repeated, size = scores.argmax(axis=1), rows[:, 0] > 0, np.bincount(case_of)
    each_text_once = size[known] / (rows[known, 0] + 1)
    confidence = _confidence(scores, as_new[text[known]], label[known], each_text_once)
    if size[checked := known & is_repeated].sum() >= LEAST_TO_CALIBRATE:
        confidence[is_repeated] = _confidence(scores[is_repeated], scores[checked], label[checked], size[checked])
    has_twin = twins[np.arange(len(text)), predicted] > 0
    nearest = text.copy()
    nearest[~has_twin] = _nearest(similarity, text[~has_twin], predicted[~has_twin], counts)
    return Predictions(predicted[case_of], confidence[case_of], nearest[case_of], as_new.argmax(axis=1)[texts])


def _left_out_scores(similarity: Similarity, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each text's score for each class from the other texts, and for a labelled text the variance of those scores.

    Too many texts for one fit are dealt into parts, whose scores are averaged: Zhang, Duchi and Wainwright (2015).
    """
    rows = counts.sum(axis=1)
    labelled = np.flatnonzero(rows)
    parts = math.ceil(len(labelled) / MOST_AT_ONCE)
    scores, variance = np.zeros_like(counts), np.zeros_like(rows)
    with progress.task("Learning the classes", parts) as advance:
        for own in (labelled[part::parts] for part in range(parts)):
            shares, noise = counts[own] / rows[own, None], RIDGE / np.minimum(rows[own], MOST_WEIGHT)
            weights, precision = _solved(similarity(own, own), noise, shares)
            scores[own] += shares - weights / precision[:, None]
            variance[own] = np.maximum(1 / precision - noise, 0)
            for others in _chunks(np.setdiff1d(np.arange(len(counts)), own), len(own)):
                scores[others] += similarity(others, own) @ weights
            advance()
    return scores / parts, variance


def _solved(kernel: np.ndarray, noise: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With A the kernel plus the noise on its diagonal: A⁻¹ targets, and the diagonal of A⁻¹. Overwrites `kernel`."""
    kernel[np.diag_indices(len(kernel))] += noise
    factor = linalg.cholesky(kernel.T, lower=True, overwrite_a=True, check_finite=False)
    inverse, _ = linalg.lapack.strtri(factor, lower=True, overwrite_c=True)
    return inverse.T @ (inverse @ targets), np.einsum("ij,ij->j", inverse, inverse)


def _confidence(scores: np.ndarray, seen: np.ndarray, labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The probability that each top score is right, calibrated on the scores `seen`, weighted by `rows`.

    Temperature scaling (Guo and others, 2017) is overconfident among many classes, so Platt scaling (1999) follows it.
    Both smooth the labels by one extra miss, or a few right rows would give certainty.
    """
    doubt, at, seen = 1 / (rows.sum() + 2), np.arange(len(labels)), seen.astype(float)

    def softmax_loss(log_scale: float) -> float:
        logs = log_softmax(np.exp(log_scale) * seen, axis=1)
        right = logs[at, labels]
        return -rows @ ((1 - doubt) * right + doubt * (logs.sum(axis=1) - right) / (seen.shape[1] - 1))

    scale = math.exp(minimize_scalar(softmax_loss, bounds=(-5, 4), method="bounded").x)

    def log_odds(scores: np.ndarray) -> np.ndarray:
        ordered = scale * np.sort(scores, axis=1).astype(float)
        return ordered[:, -1] - logsumexp(ordered[:, :-1], axis=1)

    odds, is_right = log_odds(seen), np.where(seen.argmax(axis=1) == labels, 1 - doubt, doubt)

    def line_loss(change: np.ndarray) -> float:
        moved = odds * np.exp(change[0]) + change[1]
        return rows @ (np.logaddexp(0, moved) - is_right * moved) + STIFFNESS * change @ change

    log_slope, shift = minimize(line_loss, np.zeros(2), bounds=[(-3, 3)] * 2).x
    return np.minimum(expit(log_odds(scores) * np.exp(log_slope) + shift), 1 - doubt)


def _nearest(similarity: Similarity, texts: np.ndarray, classes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each text, the most similar other text of its class, or -1."""
    nearest = np.full(len(texts), -1)
    for each in np.unique(classes):
        members = np.flatnonzero(counts[:, each])
        for places in _chunks(np.flatnonzero(classes == each), len(members)):
            kernel = similarity(texts[places], members)
            kernel[texts[places, None] == members] = 0
            nearest[places] = np.where(kernel.any(axis=1), members[kernel.argmax(axis=1)], -1)
    return nearest


def _chunks(places: np.ndarray, width: int) -> Iterator[np.ndarray]:
    size = max(MOST_PAIRS // width, 1)
    return (places[start : start + size] for start in range(0, len(places), size))
