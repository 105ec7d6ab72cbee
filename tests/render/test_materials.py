"""What holds for every material: its samples follow its pdf, and it obeys physics."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernelbook as kb
from tests.render.scattering import (
    chi_square_score,
    direction,
    directions,
    evaluate,
    lattice,
    sample,
    uniform,
)

TINT = 0.9, 0.5, 0.1
ROUGH = [
    kb.Diffuse(TINT),
    kb.Conductor(TINT, 0.4),
    kb.Conductor(TINT, 1),
    kb.Dielectric(TINT, 0.5),
    kb.Dielectric(TINT, 1, ior=0.6),
    kb.Coated(TINT, 0.4),
    kb.Coated(TINT, 1, ior=2.5),
    kb.Principled(TINT, 0, 0.4),
    kb.Principled(TINT, 0.5, 0.7),
    kb.Principled(TINT, 1, 1),
]
PARTLY_SMOOTH = [kb.Coated(TINT), kb.Principled(TINT, 0.3, 0)]
SMOOTH = [kb.Conductor(TINT), kb.Dielectric(TINT)]
KINDS = [kb.Diffuse, kb.Conductor, kb.Dielectric, kb.Coated, kb.Principled]


def each(materials):
    return pytest.mark.parametrize("material", materials, ids=lambda m: type(m).__name__)


@pytest.fixture
def cpu():
    with kb.use("cpu"):
        yield


def score_of_samples(sampled, evaluated, z, count=100_000, rows=16):
    """One more bin holds the samples that failed or were specular."""
    drawn = sample(sampled, direction(z), uniform(count))
    wi = drawn.wi[(drawn.pdf > 0) & drawn.weight.any(1)]
    angles = np.arccos(wi[:, 2].clip(-1, 1)), np.arctan2(wi[:, 1], wi[:, 0])
    observed, _, _ = np.histogram2d(*angles, rows, [(0, np.pi), (-np.pi, np.pi)])
    # Finely from pole to pole, as the pdf of a refraction ends in a step along a parallel.
    down, around = ((np.arange(rows * n) + 0.5) / (rows * n) * np.pi for n in (64, 8))
    _, pdf = evaluate(evaluated, direction(z), direction(np.cos(down)[:, None], 2 * around - np.pi))
    mass = pdf.reshape(len(down), -1) * np.sin(down)[:, None] * 2 * np.pi**2 / len(pdf)
    expected = count * mass.reshape(rows, 64, rows, 8).sum((1, 3))
    assert expected.sum() < 1.001 * count
    return chi_square_score(
        np.append(observed, count - len(wi)), np.append(expected, max(count - expected.sum(), 0))
    )


@each(ROUGH + PARTLY_SMOOTH)
def test_samples_follow_the_pdf(cpu, material):
    for z in (1, 0.6, 0.15, -0.3, -0.9):
        assert score_of_samples(material, material, z) < 4, z


def test_the_chi_square_test_notices_a_slightly_wrong_pdf(cpu):
    assert score_of_samples(kb.Conductor(1, 0.5), kb.Conductor(1, 0.51), 0.6) > 4


@each(ROUGH + PARTLY_SMOOTH)
def test_a_samples_weight_is_f_over_its_pdf(backend, material):
    wo = directions(200, seed=1)
    drawn = sample(material, wo, uniform(200))
    value, pdf = evaluate(material, wo, drawn.wi)
    kept = (drawn.pdf > 0) & drawn.weight.any(1)
    assert kept.sum() > 60
    assert_allclose(np.linalg.norm(drawn.wi, axis=1), 1, atol=1e-5)
    assert_allclose(drawn.pdf[kept], pdf[kept], rtol=2e-3)
    assert_allclose(drawn.weight[kept], value[kept] / pdf[kept, None], rtol=2e-3)
    ior = getattr(material, "ior", 1) ** np.sign(wo[:, 2])
    crosses = wo[:, 2] * drawn.wi[:, 2] < 0
    assert_allclose(drawn.eta[kept], np.where(crosses, ior, 1)[kept], rtol=1e-6)


@each(ROUGH + PARTLY_SMOOTH)
def test_light_takes_a_path_alike_in_both_directions(backend, material):
    a, b = directions(200, seed=2), directions(200, seed=3)

    def f(wo, wi):
        # Radiance over the square of its medium's index is what a path conserves.
        is_inside = isinstance(material, kb.Dielectric) & (wo[:, 2:] < 0)
        index = np.where(is_inside, getattr(material, "ior", 1), 1)
        return evaluate(material, wo, wi)[0] / abs(wi[:, 2:]) / index**2

    assert f(a, b).any(1).sum() > 60
    assert_allclose(f(a, b), f(b, a), rtol=2e-3, atol=1e-6)


@each([m for m in ROUGH + PARTLY_SMOOTH + SMOOTH if not isinstance(m, kb.Dielectric)])
def test_both_sides_of_an_opaque_surface_are_alike(cpu, material):
    wo, u, mirror = directions(200, seed=4), uniform(200), [1, 1, -1]
    front, back = sample(material, wo, u), sample(material, wo * mirror, u)
    assert_allclose(front.wi, back.wi * mirror)
    assert_allclose(front.weight, back.weight)
    assert not np.any([part.any() for part in evaluate(material, wo, -wo)])


@each(SMOOTH)
def test_a_smooth_surface_can_only_be_sampled(backend, material):
    wo = directions(50, seed=5)
    drawn = sample(material, wo, uniform(50))
    value, pdf = evaluate(material, wo, drawn.wi)
    assert drawn.weight.all()
    assert not (drawn.pdf.any() or value.any() or pdf.any())


@each(ROUGH)
def test_near_numbers_give_near_directions(cpu, material):
    steps = np.linspace(0.01, 0.99, 2000)
    for across, choice in itertools.product((0.1, 0.45, 0.8), (0, 0.999)):
        line = np.stack(np.broadcast_arrays(steps, across, choice), -1)
        for u in (line, line[:, [1, 0, 2]]):
            drawn = sample(material, direction(0.7), u)
            jumps = np.linalg.norm(np.diff(drawn.wi, axis=0), axis=1)
            assert jumps[np.diff(drawn.eta) == 0].max() < 0.1


COSINES = np.array([1, 0.8, 0.5, 0.25, 0.1, 0.03, 0.003, -0.05, -0.6, -0.95])
ROUGHNESSES = 0, 0.035, 0.06, 0.1, 0.2, 0.35, 0.5, 0.7, 0.85, 1


def furnace(material, count=8192):
    """The share of the energy from each of COSINES that goes anywhere."""
    drawn = sample(material, direction(COSINES)[:, None], lattice(count))
    return (drawn.weight[:, 0] * drawn.eta**2).reshape(len(COSINES), count).mean(1)


@pytest.mark.large
def test_ideal_white_surfaces_lose_nothing(backend):
    for material in (kb.Diffuse(1), kb.Conductor(1), kb.Dielectric(), kb.Dielectric(ior=0.7)):
        assert_allclose(furnace(material, 256), 1, atol=1e-5)


@pytest.mark.parametrize("roughness", ROUGHNESSES)
def test_white_layered_materials_create_no_light_and_lose_little(cpu, roughness):
    coats = [kb.Coated(1, roughness, ior) for ior in (1, 1.15, 1.5, 2.2, 4)]
    for material in coats + [kb.Principled(1, metallic, roughness) for metallic in (0, 0.5, 1)]:
        kept = furnace(material)
        assert kept.max() < 1.002, material
        assert kept[abs(COSINES) >= 0.25].min() > 0.96, material
        assert kept.min() > 0.84, material


@pytest.mark.parametrize("kind", [kb.Conductor, kb.Dielectric])
def test_single_bounces_lose_light_only_when_rough(cpu, kind):
    kept = np.array([furnace(kind(1, roughness)) for roughness in ROUGHNESSES])
    assert kept.max() < 1.0001
    assert kept[np.array(ROUGHNESSES) <= 0.2][:, abs(COSINES) >= 0.5].min() > 0.98


def test_the_roughest_metal_reflects_what_the_integral_says(cpu):
    z = abs(COSINES)
    assert_allclose(furnace(kb.Conductor(1, 1)), 1 - z * np.log1p(1 / z), atol=2e-3)


def extremes(kind):
    choices = {
        "color": [(0, 0, 0), (1, 1e-20, 0.5)],
        "roughness": [0, 0.0316, 0.0317, 1],
        "metallic": [0, 1],
        "ior": [1, 1.0011, 4] + [0.1, 0.9989, 10] * (kind is kb.Dielectric),
    }
    fields = [choices[name] for name in kind.dtype.names]
    return [kind(*values) for values in itertools.product(*fields)]


@pytest.mark.large
@pytest.mark.parametrize("kind", KINDS)
def test_results_are_finite_at_every_edge(backend, kind):
    heights = np.array([0, 1e-30, 1e-12, 1.1e-6, 1e-3, np.sqrt(1 - 1 / 16), 1 - 1e-7, 1])
    ways = direction(np.append(heights, -heights)[:, None], [0, 1, np.pi]).reshape(-1, 3)
    corners = np.array(list(itertools.product([0, 1e-7, 0.5, 1 - 2**-24], repeat=3)))
    for material in extremes(kind):
        drawn = sample(material, ways[:, None], corners)
        again = evaluate(material, ways.repeat(len(corners), 0), drawn.wi)
        paired = evaluate(material, ways[:, None], np.concatenate([ways, -ways]))
        for result in (drawn.weight, drawn.pdf, drawn.eta, *again, *paired):
            assert ((result >= 0) & (result < 1e18)).all(), material
        assert (drawn.weight * drawn.eta[:, None] ** 2).max() < 200, material
        assert_allclose(np.linalg.norm(drawn.wi, axis=1), 1, atol=1e-3, err_msg=repr(material))
