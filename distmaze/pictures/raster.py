"""Paints pictures of a maze into images, with Pillow."""

import math
from collections.abc import Mapping
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from distmaze.pictures.maze import Lines, MazePicture

# Sizes are in pixels.
_LARGEST_CHAMBER = 64
_SMALLEST_LABELLED_CHAMBER = 36
_MARGIN = 12
_LINE_OF_TEXT = 22
_SWATCH = 14


def as_image(picture: MazePicture, longest_side: int) -> Image.Image:
    """The picture on white, at most `longest_side` pixels long."""
    rows, columns = picture.floor.shape[:2]
    scale = min(longest_side / max(rows, columns), _LARGEST_CHAMBER)  # pixels per chamber
    if scale > 1:
        scale = math.floor(scale)  # so that all chambers are equally large
    width = math.ceil(columns * scale)
    height = math.ceil(rows * scale)
    image = Image.new("RGB", (width, height), "white")
    pen = ImageDraw.Draw(image)

    def in_pixels(points: np.ndarray) -> list:
        pixels = (points - 0.5) * scale
        return pixels.clip(0, (width - 1, height - 1)).tolist()  # so that the outer walls are inside the image

    def draw_lines(lines: Lines) -> None:
        for points in in_pixels(lines.points):
            pen.line(points, lines.colour, width=math.ceil(lines.width))

    for links in picture.links:
        draw_lines(links)
    floor = Image.fromarray(picture.floor).resize((width, height), Image.Resampling.NEAREST)
    image.paste(floor, mask=floor)
    for outline in picture.outlines:
        draw_lines(outline)
    for marks in picture.marks:
        for corners in in_pixels(marks.corners):
            pen.polygon(corners, marks.colour)
    if scale >= _SMALLEST_LABELLED_CHAMBER:
        for label in picture.labels:
            x, y = in_pixels(np.array([label.x, label.y]))
            pen.text(
                (x, y), label.text, "black", _font(11), anchor="mm", spacing=0, align="center",
                stroke_width=1, stroke_fill="white",
            )  # fmt: skip
    return image


def as_sheet(caption: str, pictures: Mapping[str, MazePicture], columns: int, longest_side: int) -> Image.Image:
    """Pictures of one maze in a grid, each under its title. The caption and any colour key are at the top."""
    panels = {title: as_image(picture, longest_side) for title, picture in pictures.items()}
    key = next(iter(pictures.values())).key
    panel_width, panel_height = next(iter(panels.values())).size
    cell_width = max(panel_width, *map(_text_width, panels)) + _MARGIN
    cell_height = _LINE_OF_TEXT + panel_height + _MARGIN
    columns = min(columns, len(panels))
    rows = math.ceil(len(panels) / columns)
    heading_height = _MARGIN + _LINE_OF_TEXT * (1 + len(key))

    width = max(columns * cell_width, _text_width(caption)) + 2 * _MARGIN
    sheet = Image.new("RGB", (width, heading_height + rows * cell_height), "white")
    pen = ImageDraw.Draw(sheet)
    pen.text((_MARGIN, _MARGIN // 2), caption, "black", _font())
    for line, (action, colour) in enumerate(key.items(), 1):
        top = _MARGIN // 2 + line * _LINE_OF_TEXT
        pen.rectangle((_MARGIN, top, _MARGIN + _SWATCH, top + _SWATCH), colour)
        pen.text((2 * _MARGIN + _SWATCH, top), action, "black", _font())
    for number, (title, panel) in enumerate(panels.items()):
        row, column = divmod(number, columns)
        left = _MARGIN + column * cell_width
        top = heading_height + row * cell_height
        pen.text((left, top), title, "black", _font())
        sheet.paste(panel, (left, top + _LINE_OF_TEXT))
    return sheet


@cache
def _font(size: int = 14) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def _text_width(text: str) -> int:
    return math.ceil(_font().getlength(text))
