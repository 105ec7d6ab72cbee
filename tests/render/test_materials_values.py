"""Each material against its formula, and what its class does on the host and in a kernel."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernelbook as kb
from kernelbook import Array, f32, vec2, vec3
from kernelbook.render.materials._metals import color_from_ior
from tests.render.scattering import (
    direction,
    directions,
    evaluate,
    facets,
    fresnel,
    lattice,
    mirrors,
    sample,
    schlick,
)

TINT = np.array([0.9, 0.5, 0.1])
WO, WI = directions(200, seed=1), directions(200, seed=2)
REFLECTS = WO[:, 2] * WI[:, 2] > 0
LAMBERT = (REFLECTS * abs(WI[:, 2]) / np.pi)[:, None]


def assert_evaluates_to(material, expected, rtol=1e-3):
    assert_allclose(evaluate(material, WO, WI)[0], expected, rtol=rtol, atol=1e-6)


def test_diffuse_is_lambertian(backend):
    assert_evaluates_to(kb.Diffuse(TINT), TINT * LAMBERT)


@pytest.mark.parametrize("roughness", [0.1, 0.5, 1])
def test_rough_conductor(backend, roughness):
    value, cosine = mirrors(WO, WI, roughness)
    assert_evaluates_to(kb.Conductor(TINT, roughness), value[:, None] * schlick(TINT, cosine))


def test_smooth_conductor(backend):
    drawn = sample(kb.Conductor(TINT), WO, [0.3, 0.6, 0.9])
    assert_allclose(drawn.wi, WO * [-1, -1, 1], atol=1e-6)
    assert_allclose(drawn.weight, schlick(TINT, abs(WO[:, 2])), rtol=1e-5)


@pytest.mark.parametrize(("roughness", "ior"), [(0.2, 1.5), (0.7, 1.33), (0.7, 0.5)])
def test_rough_dielectric(backend, roughness, ior):
    eta = ior ** np.sign(WO[:, 2])
    value, cosine = mirrors(WO, WI, roughness)
    reflected = value * fresnel(cosine, eta)
    dg, out, into = facets(WO, WI, roughness, eta)
    crossed = dg * (1 - fresnel(out, eta)) * out * into / (abs(WO[:, 2]) * (out - eta * into) ** 2)
    expected = np.where(REFLECTS[:, None], reflected[:, None], TINT * crossed[:, None])
    assert_evaluates_to(kb.Dielectric(TINT, roughness, ior), expected)


def test_smooth_dielectric_obeys_fresnel_and_snell(backend):
    glass, eta = kb.Dielectric(TINT), 1.5 ** np.sign(WO[:, 2])
    reflected = fresnel(abs(WO[:, 2]), eta)
    below = sample(glass, WO, np.outer(reflected - 1e-3, [0, 0, 1]))
    assert_allclose(below.wi, WO * [-1, -1, 1], atol=1e-6)
    assert (below.weight == 1).all()
    can = reflected < 0.99
    wo, eta = WO[can], eta[can, None]
    above = sample(glass, wo, np.outer(reflected[can] + 1e-3, [0, 0, 1]))
    assert_allclose(above.wi[:, :2] * eta, -wo[:, :2], atol=1e-5)
    assert (above.wi[:, 2] * wo[:, 2] < 0).all()
    assert_allclose(above.weight, TINT / eta**2, rtol=1e-5)
    assert_allclose(above.eta, eta[:, 0], rtol=1e-6)


def test_a_boundary_between_like_media_is_not_there(backend):
    drawn = sample(kb.Dielectric(roughness=0.5, ior=1), WO, [0.3, 0.6, 0.01])
    assert_allclose(drawn.wi, -WO, atol=1e-4)
    assert_allclose(drawn.weight, 1, rtol=1e-6)


@pytest.mark.parametrize("ior", [1, 1.33, 1.5, 2.4])
def test_a_smooth_coat_sums_the_bounces_beneath_it(backend, ior):
    z = (np.arange(10_000) + 0.5) / 10_000
    trapped = (2 * z * fresnel(z, 1 / ior)).mean()
    through = (1 - fresnel(abs(WO[:, 2:]), ior)) * (1 - fresnel(abs(WI[:, 2:]), ior)) / ior**2
    expected = LAMBERT * through * TINT / (1 - TINT * trapped)
    assert_evaluates_to(kb.Coated(TINT, ior=ior), expected, rtol=0.012)


def test_a_black_base_leaves_the_reflection(backend):
    value, cosine = mirrors(WO, WI, 0.4)
    assert_evaluates_to(kb.Coated(0, 0.4, 1.7), np.outer(value * fresnel(cosine, 1.7), [1, 1, 1]))
    assert_evaluates_to(kb.Principled(0, 0, 0.4), value[:, None] * schlick([0.04] * 3, cosine))


@pytest.mark.large
@pytest.mark.parametrize("z", [0.9, -0.2])
def test_a_smooth_layer_mirrors_what_fresnel_says(backend, z):
    blend = schlick(0.7 * 0.04 + 0.3 * TINT, np.array([abs(z)]))[0]
    pairs = (kb.Coated(TINT), fresnel(abs(z), 1.5)), (kb.Principled(TINT, 0.3, 0), blend)
    for material, expected in pairs:
        drawn = sample(material, direction(z), lattice(20_000))
        mirrored = drawn.pdf == 0
        assert abs(drawn.wi[mirrored] - direction(z) * [-1, -1, 1]).max() < 1e-6
        assert_allclose(drawn.weight[mirrored].sum(0) / 20_000, expected, rtol=2e-3)


def test_principled_blends_a_plastic_with_a_metal(backend):
    plastic, metal = (evaluate(kb.Principled(TINT, m, 0.3), WO, WI)[0] for m in (0, 1))
    assert_evaluates_to(kb.Principled(TINT, 0.25, 0.3), 0.75 * plastic + 0.25 * metal)
    value, cosine = mirrors(WO, WI, 0.3)
    steep = REFLECTS & (abs(WO[:, 2]) > 0.6) & (abs(WI[:, 2]) > 0.6)
    single = value[:, None] * schlick(TINT, cosine)
    assert_allclose(metal[steep], single[steep], rtol=1e-3, atol=4e-3)
    coat = value[:, None] * schlick([0.04] * 3, cosine)
    assert_allclose(plastic[steep], (coat + 0.96 * TINT * LAMBERT)[steep], rtol=0.05)


@kb.kernel(fast_math=True)
def made_in_a_kernel(x: f32, out: Array[vec3, 2]):
    materials = (
        kb.Diffuse(x),
        kb.Conductor(color=(x, 0.5, 0.25), roughness=x),
        kb.Dielectric(roughness=x, ior=10 * x),
        kb.Coated(vec3(x), x, ior=4 * x),
        kb.Principled(x, metallic=x),
    )
    for i, material in enumerate(materials):
        _, weight, _, _ = material.sample(vec3(0.6, 0, 0.8), vec2(0.4, 0.6), 0.9)
        out[i, 0], out[i, 1] = weight, material.albedo()


@pytest.mark.parametrize(("given", "x"), [(0.5, 0.5), (7, 1), (-3, 0)])
def test_kernels_make_the_same_materials_and_clamp_their_fields(backend, given, x):
    out = np.zeros((5, 2, 3), np.float32)
    made_in_a_kernel[1](given, out)
    materials = (
        kb.Diffuse(x),
        kb.Conductor((x, 0.5, 0.25), x),
        kb.Dielectric(1, x, max(10 * x, 0.1)),
        kb.Coated(x, x, max(4 * x, 1)),
        kb.Principled(x, x),
    )
    for (weight, albedo), material in zip(out, materials, strict=True):
        expected = sample(material, [0.6, 0, 0.8], [0.4, 0.6, 0.9]).weight[0]
        assert_allclose(weight, expected, rtol=1e-3)
        assert_allclose(albedo, material.color)


def test_defaults():
    assert repr(kb.Diffuse()) == "Diffuse(color=vec3(0.5, 0.5, 0.5))"
    assert repr(kb.Conductor()) == "Conductor(color=vec3(0.9, 0.9, 0.9), roughness=0.0)"
    assert repr(kb.Dielectric()) == "Dielectric(color=vec3(1.0, 1.0, 1.0), roughness=0.0, ior=1.5)"
    assert repr(kb.Coated()) == "Coated(color=vec3(0.5, 0.5, 0.5), roughness=0.0, ior=1.5)"
    assert repr(kb.Principled(1)).endswith("vec3(1.0, 1.0, 1.0), metallic=0.0, roughness=0.5)")


def test_any_field_may_be_a_texture():
    texture = kb.Texture(np.ones((2, 2)))
    material = kb.Coated(texture, texture, ior=texture)
    assert material.color is material.roughness is material.ior is texture


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: kb.Diffuse((255, 0, 0)), ValueError, "`color` of kb.Diffuse must be from 0 to 1"),
        (lambda: kb.Diffuse((0, np.nan, 0)), ValueError, "must be from 0 to 1"),
        (lambda: kb.Conductor(roughness=-0.1), ValueError, "`roughness` of kb.Conductor must be"),
        (lambda: kb.Dielectric(ior=0), ValueError, "from 0.1 to 10, not 0"),
        (lambda: kb.Coated(ior=np.inf), ValueError, "from 1 to 4, not inf"),
        (lambda: kb.Diffuse("wood.png"), TypeError, "three numbers or a kb.Texture, not 'wood"),
        (lambda: kb.Diffuse(None), TypeError, "not None"),
        (lambda: kb.Diffuse((1, 1, 1, 1)), TypeError, "three numbers"),
        (lambda: kb.Diffuse((1, (1, 1))), TypeError, "three numbers"),
        (lambda: kb.Diffuse(np.ones((4, 4, 3))), TypeError, r"kb.Texture\(picture\)"),
        (lambda: kb.Principled(metallic=(1, 1, 1)), TypeError, "is a number or a kb.Texture"),
        (lambda: kb.Diffuse(colour=1), TypeError, "takes color, once each, but got `colour`"),
        (lambda: kb.Conductor.metal("tin"), ValueError, r"gold \(Au\).*not 'tin'"),
        (lambda: color_from_ior(1, -1), ValueError, "not negative"),
    ],
)
def test_bad_fields_are_named(make, error, message):
    with pytest.raises(error, match=message):
        make()


def test_a_material_cannot_change_behind_a_scenes_back():
    given = vec3(0.25)
    material = kb.Conductor(given)
    given.x = 1
    for same in (material, copy.deepcopy(material), pickle.loads(pickle.dumps(material))):
        with pytest.raises(AttributeError, match=r"scene\.set_material"):
            same.roughness = 1
        with pytest.raises(AttributeError, match=r"scene\.set_material"):
            del same.color
        with pytest.raises(ValueError, match="read-only"):
            same.color.x = 1
        assert same.color.tolist() == [0.25] * 3


def test_metals():
    gold = kb.Conductor.metal("Gold", roughness=0.25)
    assert repr(gold) == repr(kb.Conductor.metal("Au", 0.25))
    assert gold.roughness == 0.25
    # Gold's index near 650, 550 and 450 nm.
    eta, k = np.array([0.14, 0.38, 1.44]), np.array([3.98, 2.39, 1.6])
    assert_allclose(color_from_ior(eta, k), fresnel(1.0, eta + 1j * k))
    assert_allclose(gold.color, color_from_ior(eta, k), atol=0.04)
