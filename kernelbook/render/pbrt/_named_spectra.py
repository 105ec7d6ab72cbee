"""The physical constants behind the names that a file may give as a spectrum."""

METAL_WAVELENGTHS = range(400, 701, 30)
METALS = {
    "metal-Ag-eta": (0.17, 0.16, 0.14, 0.13, 0.13, 0.12, 0.12, 0.13, 0.14, 0.14, 0.14),
    "metal-Ag-k": (1.95, 2.28, 2.57, 2.83, 3.1, 3.34, 3.58, 3.81, 4.05, 4.29, 4.52),
    "metal-Al-eta": (0.49, 0.56, 0.65, 0.74, 0.84, 0.96, 1.1, 1.25, 1.42, 1.6, 1.84),
    "metal-Al-k": (4.86, 5.23, 5.59, 5.96, 6.32, 6.69, 7.04, 7.37, 7.69, 8.01, 8.31),
    "metal-Au-eta": (1.66, 1.61, 1.42, 1.02, 0.57, 0.35, 0.26, 0.21, 0.17, 0.16, 0.16),
    "metal-Au-k": (1.96, 1.93, 1.84, 1.81, 2.18, 2.71, 2.95, 3.03, 3.09, 3.44, 3.96),
    "metal-Cu-eta": (1.18, 1.17, 1.16, 1.14, 1.11, 0.96, 0.6, 0.32, 0.23, 0.21, 0.21),
    "metal-Cu-k": (2.13, 2.3, 2.44, 2.55, 2.6, 2.58, 2.71, 3.09, 3.51, 3.86, 4.16),
    "metal-CuZn-eta": (1.45, 1.28, 0.99, 0.74, 0.6, 0.53, 0.47, 0.45, 0.44, 0.44, 0.45),
    "metal-CuZn-k": (1.8, 1.78, 1.88, 2.15, 2.46, 2.77, 3.06, 3.35, 3.61, 3.86, 4.11),
    "metal-MgO-eta": (1.76, 1.76, 1.75, 1.75, 1.74, 1.74, 1.74, 1.74, 1.73, 1.73, 1.73),
    "metal-MgO-k": (0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0),
    "metal-TiO2-eta": (3.4, 3.24, 3.13, 3.05, 3, 2.95, 2.92, 2.89, 2.87, 2.84, 2.83),
    "metal-TiO2-k": (0.00012, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0),
}
"""The real and imaginary indices of refraction, at those wavelengths in nm."""

GLASSES = {
    "glass-BK7": 1.517,
    "glass-BAF10": 1.670,
    "glass-FK51A": 1.487,
    "glass-LASF9": 1.850,
    "glass-F5": 1.673,
    "glass-F10": 1.728,
    "glass-F11": 1.785,
}
"""The index of refraction at 588 nm."""

ILLUMINANTS = {
    "stdillum-A": (0.4476, 0.4074),
    "stdillum-D50": (0.3368, 0.3580),
    "stdillum-D65": (0.3127, 0.3290),
    "stdillum-F1": (0.3131, 0.3373),
    "stdillum-F2": (0.3721, 0.3753),
    "stdillum-F3": (0.4091, 0.3943),
    "stdillum-F4": (0.4402, 0.4033),
    "stdillum-F5": (0.3138, 0.3453),
    "stdillum-F6": (0.3779, 0.3883),
    "stdillum-F7": (0.3129, 0.3293),
    "stdillum-F8": (0.3459, 0.3587),
    "stdillum-F9": (0.3742, 0.3728),
    "stdillum-F10": (0.3461, 0.3590),
    "stdillum-F11": (0.3805, 0.3771),
    "stdillum-F12": (0.4369, 0.4044),
    "illum-acesD60": (0.3217, 0.3377),
}
"""The chromaticity, x and y, of the spectra that pbrt uses. Its D50 is bluer than the CIE's."""
