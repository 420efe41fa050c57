"""What a weak learner sees of its subwindow: a 3 × 3 covariance in a tangent space, and means.

Every array here has one column a window, so that each loop runs on many windows at once. A
symmetric matrix is six rows: its entries 00, 01, 02, 11, 12 and 22.

Outer loops take their bounds from the arrays. With constants, LLVM would unroll them, which
doubles the code and makes it no faster.
"""

import math

import numpy as np

from fddb360_datasets.baselines.cascade.features import (
    ABS_DX,
    ABS_DY,
    GREY,
    MEANS,
    PRODUCT,
    inlined,
)

ROW, COLUMN = np.triu_indices(3)
SIZE = 6 + MEANS  # a descriptor's rows: the covariance, then the means

# The rows of what is known of a subwindow: the sums of SIZE channels, then its rectangle.
LEFT, TOP, WIDTH, HEIGHT = range(SIZE, SIZE + 4)
SUMS = SIZE + 4

# The rows of `describe`'s working array: three features' sums, their scales, and 1 / area.
TOTAL, SCALE, SHARE = 0, 3, 6
WORK = 7

RIDGE = np.float32(0.02)  # added to each variance, so that a flat subwindow has a logarithm
FLAT_GREY, FLAT_GRADIENT = 4.0, 4.0  # grey levels; contrast below this is mostly noise

# The channels that give a whole window's lighting.
LIGHTING_CHANNELS = np.array([GREY, PRODUCT[GREY, GREY], ABS_DX, ABS_DY])

# log X is the integral over t in [0, 1] of A (I + t A)⁻¹, with A = X - I. Gauss–Legendre
# quadrature of it is the Padé approximant, which needs no eigenvalues and no branch.
_nodes, _weights = np.polynomial.legendre.leggauss(8)
NODES = tuple(np.float32(node) for node in (_nodes + 1) / 2)
WEIGHTS = tuple(np.float32(weight) for weight in _weights / 2)
ONE, HALF = np.float32(1), np.float32(0.5)


def channels_of(subsets: np.ndarray) -> np.ndarray:
    """The SIZE channels that a learner on each subset (..., 3) of the features reads."""
    products = PRODUCT[subsets[..., ROW], subsets[..., COLUMN]]
    means = np.broadcast_to(np.arange(GREY, GREY + MEANS), (*subsets.shape[:-1], MEANS))
    return np.concatenate([products, means], axis=-1)


@inlined
def measure_lighting(sums: np.ndarray, count: int, out: np.ndarray) -> None:
    """Each window's mean grey, and the factors that normalise its grey and its gradients."""
    for i in range(count):
        share = 1 / np.float64(sums[WIDTH, i] * sums[HEIGHT, i])
        mean = sums[0, i] * share
        out[0, i] = mean
        variance = sums[1, i] * share - mean * mean
        out[1, i] = 1 / (math.sqrt(variance if variance > 0 else 0.0) + FLAT_GREY)
        out[2, i] = 1 / ((sums[2, i] + sums[3, i]) * share / 2 + FLAT_GRADIENT)


@inlined
def describe(
    sums: np.ndarray,
    lighting: np.ndarray,
    subset: np.ndarray,
    count: int,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    """Turn the sums over subwindows into normalised descriptors. `out` has exactly SIZE rows."""
    for i in range(count):
        work[SHARE, i] = ONE / (np.float32(sums[WIDTH, i]) * np.float32(sums[HEIGHT, i]))
        out[6, i] = (np.float32(sums[6, i]) * work[SHARE, i] - lighting[0, i]) * lighting[1, i]
    for j in range(len(subset)):
        feature = subset[j]
        if feature < GREY:  # a position gets unit variance, however the subwindow is moved
            for i in range(count):
                side = np.float32(sums[WIDTH + feature, i])
                other = np.float32(sums[HEIGHT - feature, i])
                middle = np.float32(sums[LEFT + feature, i]) + (side - ONE) * HALF
                work[TOTAL + j, i] = middle * side * other
                work[SCALE + j, i] = work[SHARE, i] / math.sqrt(
                    (side * side - ONE) / np.float32(12)
                )
        else:
            factor = 1 if feature == GREY else 2
            for i in range(count):
                work[TOTAL + j, i] = sums[6 + feature - GREY, i]
                work[SCALE + j, i] = work[SHARE, i] * lighting[factor, i]

    for entry in range(len(out) - MEANS):
        j, k = ROW[entry], COLUMN[entry]
        ridge = RIDGE if j == k else np.float32(0)
        for i in range(count):
            # In doubles, where the large sums of positions cancel exactly.
            area = np.float64(np.int32(sums[WIDTH, i] * sums[HEIGHT, i]))
            scatter = area * sums[entry, i] - np.float64(work[TOTAL + j, i]) * work[TOTAL + k, i]
            out[entry, i] = np.float32(scatter) * work[SCALE + j, i] * work[SCALE + k, i] + ridge

    for row in range(7, len(out)):
        for i in range(count):
            out[row, i] = np.float32(sums[row, i]) * work[SHARE, i] * lighting[2, i]


def congruence(whitening: np.ndarray) -> np.ndarray:
    """The 6 × 6 matrices that take C to W C Wᵀ, for each W (..., 3, 3)."""
    left, right = whitening[..., ROW, :], whitening[..., COLUMN, :]
    both = left[..., ROW] * right[..., COLUMN] + left[..., COLUMN] * right[..., ROW]
    return np.ascontiguousarray(both / np.where(ROW == COLUMN, 2, 1), np.float32)


@inlined
def to_tangent(rows: np.ndarray, whiten: np.ndarray, count: int, white: np.ndarray) -> None:
    """Replace each covariance C in `rows` with log(W C Wᵀ); `whiten` is `congruence(W)`.

    `white` is a working array of six rows or more.
    """
    for entry in range(len(whiten)):
        w0, w1, w2 = whiten[entry, 0], whiten[entry, 1], whiten[entry, 2]
        w3, w4, w5 = whiten[entry, 3], whiten[entry, 4], whiten[entry, 5]
        identity = ONE if ROW[entry] == COLUMN[entry] else np.float32(0)
        for i in range(count):
            upper = w0 * rows[0, i] + w1 * rows[1, i] + w2 * rows[2, i]
            white[entry, i] = upper + w3 * rows[3, i] + w4 * rows[4, i] + w5 * rows[5, i] - identity

    for i in range(count):
        a, b, c = white[0, i], white[1, i], white[2, i]
        d, e, f = white[3, i], white[4, i], white[5, i]
        trace = a + d + f
        minors = a * d + a * f + d * f - b * b - c * c - e * e
        determinant = a * (d * f - e * e) - b * (b * f - c * e) + c * (b * e - c * d)
        # By Cayley–Hamilton, each term of the quadrature is a mix of I, A and A².
        of_identity = of_a = of_square = np.float32(0)
        for node in range(len(NODES)):
            t = NODES[node]
            share = WEIGHTS[node] / (ONE + t * (trace + t * (minors + t * determinant)))
            of_identity += share * t * t * determinant
            of_a += share * (ONE + t * trace)
            of_square -= share * t
        rows[0, i] = of_a * a + of_square * (a * a + b * b + c * c) + of_identity
        rows[1, i] = of_a * b + of_square * (a * b + b * d + c * e)
        rows[2, i] = of_a * c + of_square * (a * c + b * e + c * f)
        rows[3, i] = of_a * d + of_square * (b * b + d * d + e * e) + of_identity
        rows[4, i] = of_a * e + of_square * (b * c + d * e + e * f)
        rows[5, i] = of_a * f + of_square * (c * c + e * e + f * f) + of_identity
