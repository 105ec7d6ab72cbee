"""Turns the colours and spectra of a file into linear sRGB."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from kernelbook.raytrace._file_access import named_file
from kernelbook.render.pbrt._named_spectra import GLASSES, ILLUMINANTS, METAL_WAVELENGTHS, METALS
from kernelbook.render.pbrt._parameters import Parameter
from kernelbook.render.pbrt._places import quoted
from kernelbook.render.pbrt._tokens import Numbers, Tokens, read_text

SPECTRAL_TYPES = ("rgb", "spectrum", "blackbody")
LUMINANCE = np.array([0.2126, 0.7152, 0.0722])
WAVELENGTHS = np.arange(360.0, 831.0)

_RGB_FROM_XYZ = np.array(
    [[3.24045, -1.53714, -0.49853], [-0.96927, 1.87601, 0.04156], [0.05564, -0.20403, 1.05723]]
)
# Wyman, Sloan and Shirley's fit of the CIE 1931 observer: the height of each lobe, its centre,
# and its widths below and above that.
_LOBES = (
    ((1.056, 599.8, 37.9, 31.0), (0.362, 442.0, 16.0, 26.7), (-0.065, 501.1, 20.4, 26.2)),
    ((0.821, 568.8, 46.9, 40.5), (0.286, 530.9, 16.3, 31.1)),
    ((1.217, 437.0, 11.8, 36.0), (0.681, 459.0, 26.0, 13.8)),
)


def _lobe(height: float, centre: float, below: float, above: float) -> Numbers:
    spread = (WAVELENGTHS - centre) / np.where(centre > WAVELENGTHS, below, above)
    return height * np.exp(-(spread**2) / 2)


def _planck(kelvin: float) -> Numbers:
    """With its greatest value 1. In logarithms, so that no temperature overflows."""
    energy = 1.438777e7 / (WAVELENGTHS * kelvin)
    logarithm = -5 * np.log(WAVELENGTHS) - energy - np.log(-np.expm1(-energy))
    return np.asarray(np.exp(logarithm - logarithm.max()))


_OBSERVER = np.array([sum(_lobe(*lobe) for lobe in lobes) for lobes in _LOBES])
_IN_DAYLIGHT = _RGB_FROM_XYZ @ _OBSERVER * _planck(6504)
_IN_DAYLIGHT /= _IN_DAYLIGHT.sum(axis=1, keepdims=True)


def reflected(spectrum: Numbers) -> Numbers:
    """The colour of a surface in daylight. A flat spectrum is grey."""
    return np.asarray(np.maximum(_IN_DAYLIGHT @ spectrum, 0))


def surface_colour(parameter: Parameter, main: Path) -> Numbers:
    return _rgb(parameter) if parameter.type == "rgb" else reflected(sampled(parameter, main))


def light_colour(parameter: Parameter | None, main: Path) -> Numbers:
    """As in pbrt, a spectrum only gives the hue: its luminance is 1. RGB stays as it is."""
    if parameter is None:
        return np.ones(3)
    if parameter.type == "rgb":
        return _rgb(parameter)
    if isinstance(parameter.values, list) and parameter.text in ILLUMINANTS:
        x, y = ILLUMINANTS[parameter.text]
        xyz = np.array([x, y, 1 - x - y])
    else:
        xyz = _OBSERVER @ sampled(parameter, main)
    if not xyz[1] > 1e-30:
        return np.zeros(3)
    return np.asarray(np.maximum(_RGB_FROM_XYZ @ xyz / xyz[1], 0))


def sampled(parameter: Parameter, main: Path) -> Numbers:
    """A "spectrum" or "blackbody", at `WAVELENGTHS`."""
    if parameter.type == "blackbody":
        if not (kelvin := parameter.row[0]) >= 1:
            raise parameter.error(f"is a temperature in kelvin, so at least 1, not {kelvin:g}")
        return _planck(kelvin)
    if not isinstance(parameter.values, list):
        pairs = parameter.values
    elif (name := parameter.text) in METALS:
        return np.asarray(np.interp(WAVELENGTHS, METAL_WAVELENGTHS, METALS[name]))
    elif name in GLASSES:
        return np.full_like(WAVELENGTHS, GLASSES[name])
    elif name in ILLUMINANTS:
        raise parameter.error(f"cannot be {quoted(name)}, which is for lights")
    else:
        try:
            path = named_file(name, main)
            pairs = Tokens(read_text(path), str(path), lambda _: None).all_numbers()
        except (OSError, ValueError) as error:
            raise parameter.error(f"is no known spectrum, nor a file of one: {error}") from None
    if not len(pairs) or len(pairs) % 2 or (np.diff(pairs[::2]) <= 0).any():
        raise parameter.error("takes pairs of a wavelength and a value, with rising wavelengths")
    return np.asarray(np.interp(WAVELENGTHS, pairs[::2], pairs[1::2], left=0, right=0))


def _rgb(parameter: Parameter) -> Numbers:
    if (parameter.row < 0).any():
        raise parameter.error("cannot be negative")
    return parameter.row
