"""Scenes that code draws, as `(C, SIDE, SIDE)` arrays from 0 to 1. No real image goes into them."""

import string

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import gaussian_filter
from scipy.special import expit

from ubsn.data.camera import log_uniform

type Rng = np.random.Generator
SIDE = 160
CANVAS = 2 * SIDE
"""Shapes are drawn at twice the size and shrunk, which smooths their edges as a lens does."""


def fractal(rng: Rng, slope: float, stretch: float = 1.0) -> np.ndarray:
    """A field of unit variance whose amplitude falls as a power of the frequency."""
    across, down = np.meshgrid(np.fft.rfftfreq(SIDE), np.fft.fftfreq(SIDE))
    angle = rng.uniform(0, np.pi)
    along = across * np.cos(angle) + down * np.sin(angle)
    normal = down * np.cos(angle) - across * np.sin(angle)
    frequency = np.hypot(along * stretch, normal).clip(min=rng.uniform(1, 8) / SIDE)
    field = np.fft.irfft2(np.fft.rfft2(rng.normal(size=(SIDE, SIDE))) / frequency**slope)
    return _standardised(field)


def texture(rng: Rng) -> np.ndarray:
    """A surface of unit variance: rough, fibrous, woven, spotted, or strewn with small things."""
    kind = rng.choice(
        ["rough", "fibres", "weave", "spots", "litter"], p=[0.3, 0.2, 0.1, 0.15, 0.25]
    )
    if kind == "rough":
        field = fractal(rng, rng.uniform(0.5, 1.5))
    elif kind == "fibres":
        field = fractal(rng, rng.uniform(0.6, 1.4), stretch=log_uniform(rng, 2, 12))
    elif kind == "weave":
        field = sum(_waves(rng) for _ in range(rng.integers(1, 3))) + 0.3 * fractal(rng, 1)
    elif kind == "spots":
        field = expit(3 * (fractal(rng, rng.uniform(0.6, 1.5)) - rng.uniform(-2, 2)))
    else:
        labels = _leaf_labels(rng, smallest=log_uniform(rng, 1.2, 3), largest=12, count=5000)
        field = _shrunk(rng.normal(size=labels.max() + 1)[labels])
    unevenness = np.exp(fractal(rng, rng.uniform(0.8, 2)) * rng.uniform(0.1, 0.6))
    return _standardised(_standardised(field) * unevenness)


def dead_leaves(rng: Rng, textures: list[np.ndarray]) -> np.ndarray:
    """Overlapping shapes whose sizes follow a power law, as things in photographs do.

    After Achddou, Gousseau and Ladjal, "Synthetic images as a regularity prior for image
    restoration neural networks" (2021). Each leaf has a colour and one of a few textures.
    """
    smallest = log_uniform(rng, 2.5, 50)
    count = int(min(2500, 0.15 * (CANVAS / smallest) ** 2)) + 12
    labels = _leaf_labels(rng, smallest, largest=250, count=count)
    lightness = rng.normal(rng.uniform(-1.2, 0.7), log_uniform(rng, 0.4, 1.6), count + 1)
    palette = rng.normal(0, log_uniform(rng, 0.1, 1.4), (3, rng.integers(2, 9)))
    hues = palette[:, rng.integers(palette.shape[1], size=count + 1)]
    hues += rng.normal(0, 0.08, hues.shape)
    scene = np.stack([_shrunk(channel[labels]) for channel in expit(lightness + hues)])

    surfaces = rng.integers(4, size=count + 1)[labels]
    roughness = log_uniform(rng, 0.03, 0.4)
    for surface in range(3):
        pattern = textures[rng.integers(len(textures))] * _shrunk(surfaces == surface)
        tint = rng.normal(1, 0.2, (3, 1, 1))
        scene = scene * np.exp(pattern.clip(-4, 4) * tint * roughness * log_uniform(rng, 0.3, 1.3))
    scene *= np.exp(fractal(rng, rng.uniform(1.5, 2.5)) * log_uniform(rng, 0.03, 0.3))
    scene *= np.exp(np.stack([fractal(rng, 1.5) for _ in range(3)]) * log_uniform(rng, 0.005, 0.08))

    sharp = blur(scene, log_uniform(rng, 0.25, 0.9))
    defocused = blur(scene, log_uniform(rng, 0.8, 4))
    focus = expit(4 * (fractal(rng, 3) + rng.uniform(-0.5, 2.5)))
    return (defocused + focus * (sharp - defocused)).clip(0, 1)


def surface(rng: Rng, textures: list[np.ndarray]) -> np.ndarray:
    """Texture from edge to edge, like a lawn or gravel: what is most easily taken for noise."""
    first, second = (textures[index] for index in rng.integers(len(textures), size=2))
    pattern = blur(first + second.T * rng.uniform(0, 0.8), rng.uniform(0.2, 0.6))
    shading = fractal(rng, 2) * log_uniform(rng, 0.05, 0.5)
    colour = rng.normal(-0.3, 0.6) + rng.normal(0, 0.5, (3, 1, 1))
    tint = rng.normal(1, 0.15, (3, 1, 1))
    return expit(colour + shading + pattern * tint * log_uniform(rng, 0.1, 0.9))


def fluorescence(rng: Rng) -> np.ndarray:
    """Filaments, dots, bodies and membranes on a dark ground, through a microscope's blur."""
    light = np.zeros((SIDE, SIDE))
    count = rng.choice([1, 2, 3], p=[0.5, 0.3, 0.2])
    for kind in rng.choice(6, size=count, p=[0.22, 0.1, 0.12, 0.1, 0.24, 0.22]):
        structure = (_filaments, _dots, _bodies, _membranes, _nuclei, _bundles)[kind](rng)
        staining = np.exp(fractal(rng, 2.5) * rng.uniform(0, 0.9))
        light += structure * staining * log_uniform(rng, 0.2, 1)
    light = blur(light, log_uniform(rng, 0.5, 2.2))
    light += blur(light, log_uniform(rng, 3, 15)) * log_uniform(rng, 0.05, 2)  # out of focus
    light /= max(np.percentile(light, 99.5), light.max() / 4, 1e-6)
    return light[None] * log_uniform(rng, 0.25, 1) + log_uniform(rng, 0.004, 0.2)


def graphic(rng: Rng) -> np.ndarray:
    """A screenshot or a page: flat boxes, rules and text."""

    def ink() -> tuple[int, ...]:
        choices = [(0, 0, 0), (255, 255, 255), [rng.integers(256)] * 3, rng.integers(256, size=3)]
        return tuple(int(value) for value in choices[rng.integers(4)])

    image = Image.new("RGB", (SIDE, SIDE), ink())
    pen = ImageDraw.Draw(image)
    for _ in range(rng.integers(8)):
        left, right, top, bottom = np.sort(rng.integers(-20, SIDE + 20, (2, 2))).ravel().tolist()
        pen.rectangle([left, top, right, bottom], ink(), ink())
    pen.fontmode = "1" if rng.random() < 0.2 else "L"
    size = int(log_uniform(rng, 7, 30))
    font = ImageFont.load_default(size)
    colour = ink()
    for top in range(0, SIDE, int(size * rng.uniform(1.1, 2.5))):
        letters = rng.choice(list(string.ascii_letters + string.digits + " " * 12), 40)
        pen.text((int(rng.integers(-10, 40)), top), "".join(letters), colour, font)
        colour = ink() if rng.random() < 0.2 else colour
    if rng.random() < 0.2:  # pixel art, or a bar code
        small = SIDE // int(rng.choice([2, 4, 5, 8]))
        bits = rng.integers(2, size=(small, small, rng.choice([1, 3]))) * np.full(3, 255)
        image = Image.fromarray(bits.astype(np.uint8)).resize(image.size, Image.Resampling.NEAREST)
    return np.asarray(image).transpose(2, 0, 1) / 255


def blur(x: np.ndarray, sigma: float | tuple[float, float]) -> np.ndarray:
    return gaussian_filter(x, sigma, axes=(-2, -1), truncate=3)


def _standardised(field: np.ndarray) -> np.ndarray:
    return (field - field.mean()) / field.std()


def _shrunk(canvas: np.ndarray) -> np.ndarray:
    image = Image.fromarray(canvas.astype(np.float32))
    return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BICUBIC))


def _waves(rng: Rng) -> np.ndarray:
    rows, columns = np.mgrid[:SIDE, :SIDE]
    angle = rng.uniform(0, np.pi)
    distance = rows * np.sin(angle) + columns * np.cos(angle)
    distance += fractal(rng, 2.5) * log_uniform(rng, 0.2, 6)
    return np.tanh(np.sin(2 * np.pi * distance / log_uniform(rng, 2.5, 16)) * rng.uniform(1, 3))


def _leaf_labels(rng: Rng, smallest: float, largest: float, count: int) -> np.ndarray:
    """For each pixel of the canvas, the number of the topmost leaf, or 0."""
    radii = rng.uniform(largest**-2, smallest**-2, count) ** -0.5
    corners = int(rng.choice([3, 4, 4, 7, 20]))
    turns = 2 * np.pi * (np.arange(corners) + 0.5) / corners
    slimness = log_uniform(rng, 0.03, 1) ** rng.random((count, 1))
    # Points are complex numbers, so that a product turns them.
    outlines = (np.cos(turns) + 1j * np.sin(turns) * slimness) * radii[:, None] / slimness**0.5
    directions = rng.normal(rng.uniform(0, np.pi), log_uniform(rng, 0.05, 5), (count, 1))
    centres = rng.uniform(0, CANVAS, (count, 2)).view(complex)
    outlines = centres + outlines * np.exp(1j * directions)
    image = Image.new("I", (CANVAS, CANVAS))
    pen = ImageDraw.Draw(image)
    for label, outline in enumerate(outlines.view(float).tolist(), start=1):
        pen.polygon(outline, label)
    return np.asarray(image)


def _filaments(rng: Rng) -> np.ndarray:
    image = Image.new("F", (CANVAS, CANVAS))
    pen = ImageDraw.Draw(image)
    heading = rng.uniform(0, 2 * np.pi)
    disorder = log_uniform(rng, 0.1, 3)
    bend = log_uniform(rng, 0.01, 0.4)
    length = int(log_uniform(rng, 4, 80))
    for _ in range(int(log_uniform(rng, 100, 8000) / length) + 1):
        angles = rng.normal(heading, disorder) + rng.normal(0, bend, length).cumsum()
        path = rng.uniform(-20, CANVAS + 20, 2).view(complex) + 4 * np.exp(1j * angles).cumsum()
        pen.line(path.view(float).tolist(), log_uniform(rng, 0.15, 1), int(rng.integers(1, 6)))
    return _shrunk(np.asarray(image)).clip(min=0)


def _dots(rng: Rng) -> np.ndarray:
    image = Image.new("F", (CANVAS, CANVAS))
    pen = ImageDraw.Draw(image)
    for _ in range(int(log_uniform(rng, 5, 400))):
        centre = rng.uniform(0, CANVAS, 2).tolist()
        pen.circle(centre, log_uniform(rng, 1, 7), log_uniform(rng, 0.1, 1))
    return _shrunk(np.asarray(image)).clip(min=0)


def _bodies(rng: Rng) -> np.ndarray:
    height = _terrain(rng) - rng.uniform(-0.5, 1.3)
    return expit(height * log_uniform(rng, 3, 40)) * _mottling(rng)


def _nuclei(rng: Rng) -> np.ndarray:
    """A few ovals, with nothing between them."""
    places = np.arange(SIDE) + 1j * np.arange(SIDE)[:, None]
    size = log_uniform(rng, 8, 50)
    light = np.zeros((SIDE, SIDE))
    for _ in range(rng.integers(1, 2 + int(80 / size))):
        offsets = (places - complex(*rng.uniform(0, SIDE, 2))) * np.exp(1j * rng.uniform(0, np.pi))
        inside = size - np.hypot(offsets.real * rng.uniform(1, 1.6), offsets.imag)
        light = np.maximum(light, expit(2 * inside) * rng.uniform(0.5, 1))
    return light * _mottling(rng)


def _bundles(rng: Rng) -> np.ndarray:
    """Sheets of fibres that lie side by side, too close to be told apart."""
    light = np.zeros((SIDE, SIDE))
    for _ in range(rng.integers(1, 4)):
        fibres = fractal(rng, rng.uniform(0.6, 1.2), stretch=log_uniform(rng, 6, 30))
        sheet = expit(3 * (fractal(rng, 3) + rng.uniform(-0.5, 1.5)))
        light += sheet * np.exp(fibres * rng.uniform(0.25, 0.8))
    return light / 3


def _membranes(rng: Rng) -> np.ndarray:
    return np.exp(-log_uniform(rng, 5, 200) * _terrain(rng) ** 2) * _mottling(rng)


def _terrain(rng: Rng) -> np.ndarray:
    return _standardised(blur(rng.normal(size=(SIDE, SIDE)), log_uniform(rng, 3, 22)))


def _mottling(rng: Rng) -> np.ndarray:
    return np.exp(fractal(rng, rng.uniform(0.5, 1.8)) * log_uniform(rng, 0.08, 0.7))
