"""Pictures for the wire. Both encoders release the GIL, and load at their first use."""

from __future__ import annotations

import io

from kernelbook.display._darkroom import Exposure


def jpeg_of(exposure: Exposure, quality: int) -> bytes:
    import simplejpeg

    data: bytes = simplejpeg.encode_jpeg(exposure.pixels(), quality, "RGBX", "420", fastdct=True)
    return data


def png_of(exposure: Exposure) -> bytes:
    from PIL import Image

    pixels, file = exposure.pixels(), io.BytesIO()
    image = Image.frombytes("RGB", pixels.shape[1::-1], pixels.data, "raw", "RGBX")
    image.save(file, "PNG", compress_level=1)
    return file.getvalue()
