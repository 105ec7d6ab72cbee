"""Runs a material's methods on arrays, and says in NumPy what they should give."""

from types import SimpleNamespace

import numpy as np

import kernelbook as kb
from kernelbook import Array, vec3, vec4
from kernelbook.lang import index


@kb.kernel(fast_math=True)
def _evaluate(material, wo: Array[vec3], wi: Array[vec3], out: Array[vec4]):
    i = index()
    value, pdf = material.evaluate(wo[i], wi[i])
    out[i] = vec4(value, pdf)


@kb.kernel(fast_math=True)
def _sample(material, wo: Array[vec3], u: Array[vec3], out: Array[vec4, 2]):
    i = index()
    wi, weight, pdf, eta = material.sample(wo[i], u[i].xy, u[i].z)
    out[i, 0], out[i, 1] = vec4(wi, eta), vec4(weight, pdf)


def _rows(*arrays):
    return [np.array(each, np.float32).reshape(-1, 3) for each in np.broadcast_arrays(*arrays)]


def evaluate(material, wo, wi):
    """f |wi.z|, and the pdf."""
    wo, wi = _rows(wo, wi)
    out = np.zeros((len(wo), 4), np.float32)
    _evaluate[len(wo)](material, wo, wi, out)
    return out[:, :3].astype(float), out[:, 3].astype(float)


def sample(material, wo, u):
    """The third column of `u` is the choice."""
    wo, u = _rows(wo, u)
    out = np.zeros((len(wo), 2, 4), np.float32)
    _sample[len(wo)](material, wo, u, out)
    first, second = out[:, 0].astype(float), out[:, 1].astype(float)
    return SimpleNamespace(wi=first[:, :3], eta=first[:, 3], weight=second[:, :3], pdf=second[:, 3])


def direction(z, turn=0.7):
    z, turn = np.broadcast_arrays(z, turn)
    radius = np.sqrt(1 - z * z)
    return np.stack([radius * np.cos(turn), radius * np.sin(turn), z], -1)


def directions(count, seed):
    """Random, on both sides, and not quite grazing."""
    rng = np.random.default_rng(seed)
    z = rng.uniform(0.02, 1, count) * rng.choice([-1, 1], count)
    return direction(z, rng.uniform(0, 2 * np.pi, count))


def uniform(count, seed=0):
    return np.random.default_rng(seed).random((count, 3), np.float32)


def lattice(count):
    """Evenly spread points of the unit cube, for means with little noise."""
    steps = np.arange(count)[:, None] + 0.5
    return np.minimum(steps * [0.7548776662466927, 0.5698402909980532, 1 / count] % 1, 1 - 1e-7)


def fresnel(cosine, eta):
    """From the complex form of the equations, which covers metals and total reflection."""
    far = np.sqrt(1 - (1 - cosine**2) / eta**2 + 0j)
    across = (cosine - eta * far) / (cosine + eta * far)
    along = (eta * cosine - far) / (eta * cosine + far)
    return (abs(across) ** 2 + abs(along) ** 2) / 2


def schlick(head_on, cosine):
    return np.array(head_on) + (1 - np.array(head_on)) * (1 - cosine[:, None]) ** 5


def facets(wo, wi, roughness, eta=1.0):
    """Walter's D G, in tangents as he writes it, and each direction's cosine with the facet."""
    half = wo + np.reshape(eta, (-1, 1)) * wi
    half *= np.sign(half[:, 2:]) / np.linalg.norm(half, axis=1, keepdims=True)
    alpha = roughness**2
    tan2_h, tan2_o, tan2_i = (1 / w[:, 2] ** 2 - 1 for w in (half, wo, wi))
    d = alpha**2 / (np.pi * half[:, 2] ** 4 * (alpha**2 + tan2_h) ** 2)
    hidden = sum((np.sqrt(1 + alpha**2 * tan2) - 1) / 2 for tan2 in (tan2_o, tan2_i))
    out, into = (wo * half).sum(1), (wi * half).sum(1)
    faces_both = (out * wo[:, 2] > 0) & (into * wi[:, 2] > 0)
    return faces_both * d / (1 + hidden), abs(out), abs(into)


def mirrors(wo, wi, roughness):
    """f |wi.z| of facets that reflect everything, and their cosine."""
    dg, cosine, _ = facets(wo, wi, roughness)
    return (wo[:, 2] * wi[:, 2] > 0) * dg / (4 * abs(wo[:, 2])), cosine


def chi_square_score(observed, expected):
    """Pearson's statistic in standard deviations (Wilson and Hilferty), with small bins pooled."""
    small = expected < 5
    observed = np.append(observed[~small], observed[small].sum())
    expected = np.append(expected[~small], expected[small].sum())
    freedom = max(len(expected) - 1, 1)
    statistic = ((observed - expected) ** 2 / np.maximum(expected, 5)).sum()
    variance = 2 / (9 * freedom)
    return ((statistic / freedom) ** (1 / 3) - (1 - variance)) / np.sqrt(variance)
