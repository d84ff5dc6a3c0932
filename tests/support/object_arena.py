"""An arena with objects and a floor image, and the colours that renderers should show in it."""

from PIL import Image

import brinkbot

CYLINDER_COLOR = (0xB5, 0x73, 0x3C)
# By position: the image's top left and bottom right quadrants, which are lightened, and the item
OBJECT_ARENA_COLORS = {(-1.9, 1.9): (80, 80, 80), (1.9, -1.9): (255, 80, 80), (-1.8, -1.8): (0, 0x9E, 0x73)}


def create_object_arena():
    """Return an arena in which the first robot faces a light cylinder at the origin."""
    image = Image.new("RGB", (2, 2), "white")
    image.putpixel((0, 0), (0, 0, 0))
    image.putpixel((1, 1), (255, 0, 0))
    image.save("quadrants.png")
    return brinkbot.Arena(
        start=[{"x": -0.4, "y": 0, "heading": 0}, {"x": (0, 1), "y": (0.8, 1.2)}],
        floor_image={"file": "quadrants.png", "x": (-2, 2), "y": (-2, 2)},
        movable_cylinders=[{"center": (0, 0), "radius": 0.3, "mass": 0.1}],
        items=[{"center": (-1.8, -1.8), "radius": 0.15}],
    )
