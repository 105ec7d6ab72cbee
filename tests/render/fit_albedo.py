"""Prints the coefficients of `kernelbook/render/materials/_albedo.py`, in some seconds.

Run it as `python tests/render/fit_albedo.py`. An error that would create light counts for far more
than one that loses it.
"""

import numpy as np
from numpy.polynomial.polynomial import polyval, polyval2d

IORS = np.array([1, 1.02, 1.1, 1.2, 1.33, 1.5, 1.75, 2, 2.5, 3, 3.5, 4])
ROUGHNESSES = np.array([1e-4, 0.032, 0.06, 0.1, *np.linspace(0.04, 1, 25)])
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(24)
COSINES = ((_NODES + 1) / 2) ** 2
MEAN = COSINES * (_NODES + 1) * _WEIGHTS
"""Weights over COSINES, for a cosine-weighted mean."""


def reflectances(cosine):
    """Along a new last axis: Schlick's from 4%, then Fresnel's for each of IORS."""
    c = np.clip(cosine, 1e-7, 1)[..., None]
    g, far = np.sqrt(IORS**2 - 1 + c * c), IORS**2 * c
    exact = (((c - g) / (c + g)) ** 2 + ((far - g) / (far + g)) ** 2) / 2
    return np.concatenate([0.04 + 0.96 * (1 - c) ** 5, exact], -1)


def albedos(cosine, alpha):
    """Of perfect mirrors, then with each of `reflectances`: sums over the visible facets."""
    steps, turn = (np.arange(96)[:, None] + 0.5) / 96, (np.arange(32) + 0.5) / 32 * np.pi
    sine = np.sqrt(1 - cosine**2)
    out = np.hypot(alpha * sine, cosine)
    height = (1 + cosine / out) * steps**2
    radius = np.sqrt(1 - (height - cosine / out) ** 2)
    x, y = alpha * (radius * np.cos(turn) + alpha * sine / out), alpha * radius * np.sin(turn)
    length = np.sqrt(x * x + y * y + height**2)
    facing = (x * sine + height * cosine) / length
    up = np.maximum(2 * facing * height / length - cosine, 0)
    into = np.sqrt(alpha**2 * (1 - up**2) + up**2)
    share = 2 * steps / facing.size * up * (cosine + out) / (up * out + cosine * into)
    return [share.sum(), *np.tensordot(share, reflectances(facing))]


def fit(name, loss, start, importance=1.0):
    """Levenberg-Marquardt on ever higher powers of `loss(p)`, which should not be negative."""
    p = np.array(start, float)

    def residuals(flat, power):
        lost = loss(flat.reshape(p.shape))
        return (30 * np.where(lost < 0, -60 * lost, importance * lost)).ravel() ** power

    best = p.ravel()
    for power in (1, 2, 3):
        damping = 1e-3
        for _ in range(60):
            now = residuals(best, power)
            slopes = np.array([residuals(best + d, power) - now for d in 1e-7 * np.eye(p.size)])
            normal, gradient = 1e14 * slopes @ slopes.T, 1e7 * slopes @ now
            for _ in range(16):
                damped = normal + damping * np.diag(np.diag(normal) + 1e-12)
                trial = best - np.linalg.solve(damped, gradient)
                if (residuals(trial, power) ** 2).sum() < (now**2).sum():
                    best, damping = trial, damping / 5
                    break
                damping = min(damping * 4, 1e6)
    p = best.reshape(p.shape).round(5)
    print(f"# from {loss(p).min():.4f} to {loss(p).max():.4f}")
    print(f"{name} = {p.tolist()}".replace("[", "(").replace("]", ")"))
    return p


def main():
    table = np.array([[albedos(c, r * r) for c in COSINES] for r in ROUGHNESSES])
    r, cosine = np.meshgrid(ROUGHNESSES, COSINES, indexing="ij")
    s = r * r / (cosine + r * r)
    importance = 0.2 + 3 * cosine

    def lost(p):
        return s * (1 - s) * polyval2d(s, r * r, p)

    p = fit("_LOST", lambda p: 1 - table[..., 0] - lost(p), np.zeros((3, 4)), importance)
    missing = np.maximum(lost(p), 0)

    def reflected(p):
        shift, extra = s * r * polyval(r, p[0]), s * r * polyval(r, p[1])
        return (1 - missing[..., None]) * reflectances(cosine + shift) + extra[..., None]

    start = [[0.1, 1.5, -1.1], [0.2, -0.2, 0]]
    p = fit("_SHIFT, _EXTRA", lambda p: reflected(p) - table[..., 1:], start, importance[..., None])
    means = MEAN @ np.minimum(reflected(p), 1)

    r = ROUGHNESSES
    mean, most = missing @ MEAN, missing.max(1)

    def unreturned(p):
        return most * (np.maximum(r * r * polyval(r, p), 1e-3) - mean) / (mean + 1e-3)

    fit("_MEAN_LOST", unreturned, [1, 0, 0, 0, 0])
    fit("_MEAN_SCHLICK", lambda p: means[:, 0] - polyval(r, p), np.zeros(5))
    q, r = np.meshgrid((IORS - 1) / (IORS + 1), r)
    fit(
        "_MEAN_COAT",
        lambda p: means[:, 1:] - polyval2d(q, r, p),
        np.zeros((4, 4)),
        1 + 9 * (r < 0.1),
    )


if __name__ == "__main__":
    main()
