"""The notebooks. Both run one kernel, make 8-bit pixels on the device, and encode them alike."""

from benchmarks.row import OURS

WIDTH, HEIGHT = 1280, 720
LEVELS = 8
"""The slider's positions. The top left corner of the picture shows it as a shade of grey."""

_SHADER = f"""
%load_ext kernelbook

def shade(i, j, time, level):
    p = vec2(j, i) / 60.0
    wave = sin(p.x + time + level) + sin(p.y - 2 * time) + sin(length(p - 6) * 2 + 3 * time)
    colour = 0.5 + 0.5 * cos(2 * wave + vec3(0, 2, 4))
    return vec4(vec3(level / {LEVELS - 1}) if i < 32 and j < 32 else colour, 1)

@kb.kernel
def moving(image: Image, time: f32, level: i32 = kb.slider(0, 0, {LEVELS - 1})):
    i, j = index()
    image[i, j] = shade(i, j, time, level)

@kb.kernel
def still(image: Image, level: i32 = kb.slider(0, 0, {LEVELS - 1})):
    i, j = index()
    image[i, j] = shade(i, j, 0.0, level)
"""

_FRAME_BUFFER = f"""
import time
import ipywidgets, jupyter_rfb, simplejpeg
import numpy as np

# Its encoder keeps all colour samples. Halving them, as we do, gives it the same bytes to send.
encode = simplejpeg.encode_jpeg
simplejpeg.encode_jpeg = lambda *a, **k: encode(*a, **k | {{"colorsubsampling": "420"}})

@kb.kernel
def to_bytes(image: Image, out: Array[u8, 3]):
    i, j = index()
    colour = clamp(image[i, j], 0.0, 1.0) * 255 + 0.5
    out[i, j, 0], out[i, j, 1], out[i, j, 2] = u8(colour.x), u8(colour.y), u8(colour.z)

image = kb.zeros(({HEIGHT}, {WIDTH}, 4))
pixels = np.zeros(({HEIGHT}, {WIDTH}, 3), np.uint8)

class Buffer(jupyter_rfb.RemoteFrameBuffer):
    def get_frame(self):
        if source is moving:
            moving[{HEIGHT}, {WIDTH}](image, time.monotonic() - began, slider.value)
            self.request_draw()
        else:
            still[{HEIGHT}, {WIDTH}](image, slider.value)
        to_bytes[{HEIGHT}, {WIDTH}](image, pixels)
        return pixels
"""

# On a busy machine we would otherwise gain by sending smaller pictures.
_FIXED_QUALITY = """
from kernelbook.display import _link
_link._LEVELS = _link._LEVELS[:1]
"""

SETUP = {OURS: _SHADER + _FIXED_QUALITY, "jupyter_rfb": _SHADER + _FRAME_BUFFER}
SHOW = {
    OURS: f"kb.live(SOURCE, size=({WIDTH}, {HEIGHT}))",
    "jupyter_rfb": f"""
source, began = SOURCE, time.monotonic()
buffer = Buffer(css_width="{WIDTH}px", css_height="{HEIGHT}px", quality=85)
slider = ipywidgets.IntSlider(0, 0, {LEVELS - 1})
slider.observe(lambda _: buffer.request_draw(), "value")
ipywidgets.VBox([buffer, slider])
""",
}
