"""Pictures for the wire. Both encoders release the GIL, and load at their first use."""

from __future__ import annotations

import io

from kernelbook.display._darkroom import Exposure

_ENLARGED_PIXELS = 192 * 192
"""So small a view is shown enlarged, where colours shared between pixels would mislead."""


def jpeg_of(exposure: Exposure, quality: int) -> bytes:
    import simplejpeg

    pixels, chroma = exposure.pixels(), "420"
    if exposure.shrink == 1 and pixels[..., 0].size <= _ENLARGED_PIXELS:
        quality, chroma = max(quality, 97), "444"
    data: bytes = simplejpeg.encode_jpeg(pixels, quality, "RGBX", chroma, fastdct=quality < 90)
    return data


def png_of(exposure: Exposure) -> bytes:
    from PIL import Image

    pixels, file = exposure.pixels(), io.BytesIO()
    image = Image.frombytes("RGB", pixels.shape[1::-1], pixels.data, "raw", "RGBX")
    image.save(file, "PNG", compress_level=1)
    return file.getvalue()
