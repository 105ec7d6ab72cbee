"""A damaged file either loads, or is refused with its name and a line. Nothing else happens."""

import os
import random
import re
import warnings

import numpy as np
from PIL import Image

import kernelbook as kb

CASES = int(os.environ.get("KERNELBOOK_FUZZ_SCENES", 300))
FIRST_SEED = int(os.environ.get("KERNELBOOK_FUZZ_SEED", 0))
SETTINGS = """Scale -1 1 1
LookAt 0 1 5 0 0 0 0 1 0
Camera "perspective" "float fov" 40 "float lensradius" 0.1 "float focaldistance" 5
Film "rgb" "integer xresolution" [ 8 ] "float iso" 100
PixelFilter "triangle" "float xradius" 1
Option "bool wavefront" true
Sampler "halton" "integer pixelsamples" 4""".splitlines()
WORLD = """AttributeBegin Attribute "shape" "float radius" 2 Shape "disk" AttributeEnd
ConcatTransform [ 1 0 0 0 0 1 0 0 0 0 1 0 1 2 3 1 ] # a comment
Rotate 30 0 1 0 ActiveTransform All
CoordinateSystem "a" CoordSysTransform "camera" ReverseOrientation
LightSource "point" "blackbody I" 3000 "point3 from" [ 0 1 0 ] "float power" 2
LightSource "distant" "spectrum L" [ 400 1 700 2 ] "point3 to" [ 0 1 0 ] "float scale" 2
LightSource "infinite" "rgb L" [ 1 1 1 ] "float illuminance" 2
AreaLightSource "diffuse" "rgb L" [ 1 2 3 ] "bool twosided" true "float power" 5
AreaLightSource "diffuse" "string filename" "a.png" "float power" 5
Texture "b" "float" "imagemap" "string filename" "a.png" "bool invert" true "float scale" 2
Texture "c" "spectrum" "mix" "texture tex1" "a" "texture amount" "a" "rgb tex2" [ 1 0 0 ]
Texture "d" "spectrum" "scale" "texture tex" "a" "float scale" 2
Material "conductor" "spectrum eta" "metal-Au-eta" "texture k" "a" "texture roughness" "a"
Material "coateddiffuse" "texture reflectance" "a" "float eta" 1.5 "string normalmap" "a.png"
Material "dielectric" "spectrum eta" "glass-BK7" "float uroughness" 0.1
MakeNamedMaterial "a" "string type" "thindielectric" NamedMaterial "a"
MakeNamedMaterial "b" "string type" "diffuse" Material "mix" "string materials" [ "b" "b" ]
MakeNamedMedium "a" "string type" "homogeneous" MediumInterface "a" ""
Shape "sphere" "float radius" 1 "texture alpha" "a"
Shape "cylinder" "float zmin" 0 "float phimax" 90
Shape "trianglemesh" "point3 P" [ 0 0 0 1 0 0 0 1 0 ] "point2 uv" [ 0 0 1 0 0 1 ]
Shape "bilinearmesh" "point3 P" [ 0 0 0 1 0 0 0 1 0 1 1 1 ] "integer indices" [ 0 1 2 3 ]
Shape "loopsubdiv" "point3 P" [ 0 0 0 1 0 0 0 1 0 1 1 1 ] "integer indices" [ 0 1 2 2 1 3 ]
ObjectBegin "a" Import "part.pbrt" ObjectEnd Translate 1 0 0 ObjectInstance "a"
Include "part.pbrt" """.splitlines()
START = """WorldBegin
Texture "a" "float" "imagemap" "string filename" "a.png" "float uscale" 1
Texture "a" "spectrum" "imagemap" "string filename" "a.png" "string encoding" "gamma 2" """
NUMBERS = ["0", "-1", "1", "3", "0.5", "1e-30", "1e-320", "1e14", "3e38", "-3e38", "2147483648"]
ODD = [
    "[",
    "]",
    "[ ]",
    '"',
    '""',
    "#",
    "\\",
    "\0",
    "é",
    "nan",
    "true",
    '"scene.pbrt"',
    '"\0"',
    '"."',
]
TOKEN = re.compile(r'"[^"\n]*"|\S+|\n')
WORDS = sorted(set(TOKEN.findall("\n".join([*SETTINGS, START, *WORLD]))))


def damaged(rng):
    lines = [*rng.sample(SETTINGS, 4), START, *rng.sample(WORLD, 6)]
    tokens = TOKEN.findall("\n".join(lines))
    for _ in range(rng.randint(1, 3)):
        at, kind = rng.randrange(len(tokens)), rng.random()
        if kind < 0.5:
            numbers = [k for k, token in enumerate(tokens) if token[0].isdigit()]
            tokens[rng.choice(numbers)] = rng.choice(NUMBERS)
        elif kind < 0.7:
            alike = [
                w for w in WORDS + ODD if (w[0], " " in w) == (tokens[at][0], " " in tokens[at])
            ]
            tokens[at] = rng.choice(alike or ODD)
        else:
            tokens[at : at + rng.choice([0, 1, 3])] = rng.sample(WORDS + ODD * 5, rng.randint(0, 1))
    text = " ".join(tokens)
    return text[: rng.randrange(len(text))] if rng.random() < 0.1 else text


def test_damaged_files(tmp_path):
    Image.fromarray(np.arange(12, dtype=np.uint8).reshape(2, 2, 3) * 20).save(tmp_path / "a.png")
    (tmp_path / "part.pbrt").write_text('Shape "sphere"')
    path, loaded = tmp_path / "scene.pbrt", 0
    for seed in range(FIRST_SEED, FIRST_SEED + CASES):
        path.write_text(text := damaged(random.Random(seed)), encoding="utf-8")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                scene = kb.Scene.load(path)
            except (ValueError, FileNotFoundError) as error:
                said = [error]
            except Exception as error:
                raise AssertionError(f"seed {seed}:\n{text}") from error
            else:
                said, loaded = [each.message for each in caught], loaded + 1
                assert np.isfinite(scene.accel.bounds).all(), f"seed {seed}"
        for each in said:
            assert re.match(r".*\.pbrt, line [1-9]", str(each)), f"seed {seed}: {each}\n{text}"
    assert CASES / 10 < loaded < CASES * 9 / 10
