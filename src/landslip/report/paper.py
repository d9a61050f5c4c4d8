"""The report's Matplotlib style, and a figure canvas that is laid out in inches.

Layout engines, legends and tick objects take most of Matplotlib's drawing time, so images, legends
and ticks are drawn directly on the figure.
"""

import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.markers import TICKDOWN, TICKLEFT
from matplotlib.transforms import Affine2D, Bbox, TransformedBbox
from numpy.typing import ArrayLike
from PIL import Image

from landslip.report.colour_scales import ColourScale
from landslip.report.data_uris import encode_data_uri, encode_jpeg_uri
from landslip.report.fonts import FALLBACK_FONTS as FALLBACK_FONTS
from landslip.report.fonts import (
    FONT_SIZE,
    find_unsupported_characters,
    list_fallback_fonts,
    measure_text,
    wrap_text,
)
from landslip.report.png import encode_png

LegendEntry = tuple[str, dict[str, Any]]
"""A label, and the Line2D options that draw its symbol."""

DPI = 300
"""Of the PNG files, as journals require."""
SCREEN_DPI = DPI // 2
"""Of the images in SVG files and in the page."""
MIN_FONT_SIZE = 5
# Lengths are in inches.
FIGURE_WIDTH = 5.0
LINE_HEIGHT = 0.19
LEGEND_SYMBOL_WIDTH = 0.27
COLOUR_BAR_HEIGHT = 0.3
MAX_COLOUR_BAR_WIDTH = 2.5
TICK_LABEL_OFFSET = 0.097
MAX_LEGEND_ENTRIES = 20
FRAME_OPTIONS: dict[str, Any] = {"color": "black", "lw": 0.8, "solid_joinstyle": "miter"}
TICK_OPTIONS: dict[str, Any] = {"color": "black", "ls": "", "ms": 3.5, "mew": 0.8}
RC_PARAMS: dict[str, Any] = {
    "font.size": FONT_SIZE,
    "text.parse_math": False,
    "text.hinting": "no_hinting",
    "svg.fonttype": "none",
    "svg.hashsalt": "landslip",
    "axes.titley": 1,
    "pdf.compression": 1,
}

_style_lock = threading.RLock()


@contextmanager
def house_style() -> Iterator[None]:
    """Apply the report's Matplotlib settings, and restore the caller's on exit.

    Matplotlib has one rcParams per process, and reads its SVG and PDF options from nowhere else.
    Threads therefore enter this context one at a time; otherwise one could restore another's
    temporary settings and leave them in force.
    """
    # The default sans-serif font is DejaVu Sans. SVG files also list its substitutes.
    fonts = {"font.family": ["sans-serif", *list_fallback_fonts()]}
    with _style_lock, matplotlib.style.context(["default", RC_PARAMS | fonts]):
        yield


class _RgbImage(Artist):
    """An image in a box. BboxImage resamples in floating point, which takes three times as long."""

    def __init__(self, box: TransformedBbox, rgb: np.ndarray) -> None:
        super().__init__()
        self._box = box
        self._image = Image.fromarray(rgb)

    def draw(self, renderer: RendererBase) -> None:
        size = np.multiply(self._box.size, renderer.get_image_magnification())
        width, height = np.ceil(size).astype(int)
        image = self._image.resize((width, height), Image.Resampling.NEAREST)
        if hasattr(renderer, "writer"):  # Only the SVG renderer has one.
            self._write_svg_element(renderer, image)
            return
        # Renderers take RGBA, with the bottom row first.
        rgba = bytearray(image.tobytes("raw", "RGBX", 0, -1))
        pixels = np.frombuffer(rgba, np.uint8).reshape(height, width, 4)
        context = renderer.new_gc()
        renderer.draw_image(context, self._box.x0, self._box.y0, pixels)
        context.restore()

    def _write_svg_element(self, renderer: Any, image: Image.Image) -> None:
        """Bypass the SVG renderer's `draw_image`, whose PNG encoder is slow and has no options."""
        box = self._box
        geometry = {
            "x": box.x0,
            "y": renderer.height - box.y1,
            "width": box.width,
            "height": box.height,
        }
        attributes = {name: f"{value:.3f}" for name, value in geometry.items()}
        attributes["xlink:href"] = encode_data_uri("image/png", encode_png(image, SCREEN_DPI))
        renderer.writer.element("image", attrib=attributes, preserveAspectRatio="none")


class FigureCanvas:
    """A figure whose coordinates are inches from the top-left corner.

    Args:
        height: The height in inches.
        width: The width in inches.
        is_map: Whether the page embeds the figure as JPEG, which suits rasters, instead of SVG.
    """

    def __init__(self, height: float, width: float = FIGURE_WIDTH, is_map: bool = False) -> None:
        self.height = height
        self.width = width
        self.is_map = is_map
        self.figure = Figure((width, height), DPI)
        self._transform = Affine2D().scale(1, -1).translate(0, height) + self.figure.dpi_scale_trans

    def draw_text(
        self, x: float, y: float, text: str, max_width: float | None = None, **options: Any
    ) -> None:
        """Draw `text`, by default centred vertically on `y`; `options` go to Figure.text.

        With `max_width`, a long text is drawn smaller, and wrapped once it reaches MIN_FONT_SIZE.
        """
        options.setdefault("va", "center")
        if max_width is not None:
            size = options.get("size", FONT_SIZE)
            fitting_size = 0.99 * size * max_width / max(measure_text(text, size), 1e-6)
            options["size"] = max(min(size, fitting_size), MIN_FONT_SIZE)
            text = "\n".join(wrap_text(text, max_width, options["size"]))
        self.figure.text(x, y, text, transform=self._transform, **options)

    def draw_line(self, x: ArrayLike, y: ArrayLike, **options: Any) -> None:
        """Draw a line or markers through `x` and `y`; `options` go to Line2D."""
        self.figure.add_artist(Line2D(x, y, transform=self._transform, **options))

    def draw_image(self, x: float, y: float, width: float, height: float, rgb: np.ndarray) -> None:
        """Stretch the byte image `rgb` over the box whose top-left corner is (`x`, `y`)."""
        box = Bbox.from_bounds(x, self.height - y - height, width, height)
        self.figure.add_artist(_RgbImage(TransformedBbox(box, self.figure.dpi_scale_trans), rgb))

    def add_axes(self, x: float, y: float, width: float, height: float) -> Axes:
        """Return axes with no frame or ticks, in the box whose top-left corner is (`x`, `y`)."""
        bottom = 1 - (y + height) / self.height
        axes = self.figure.add_axes(
            (x / self.width, bottom, width / self.width, height / self.height)
        )
        axes.set_axis_off()
        return axes

    def draw_frame(self, axes: Axes, is_closed: bool = False) -> None:
        """Draw the left and bottom edges of `axes`, or all four if `is_closed`."""
        x, y = [0, 0, 1, 1, 0], [1, 0, 0, 1, 1]
        vertex_count = 5 if is_closed else 3
        self.figure.add_artist(
            Line2D(x[:vertex_count], y[:vertex_count], transform=axes.transAxes, **FRAME_OPTIONS)
        )

    def draw_x_ticks(
        self, axes: Axes, values: np.ndarray, labels: Sequence[str], **options: Any
    ) -> None:
        """Draw ticks at `values` below `axes`; `options` go to the text of `labels`."""
        x, y = self._to_inches(axes, values, axes.get_ylim()[0])
        self.draw_line(x, y, marker=TICKDOWN, **TICK_OPTIONS)
        for tick_x, tick_y, label in zip(x, y, labels, strict=True):
            self.draw_text(
                tick_x, tick_y + TICK_LABEL_OFFSET, label, ha="center", va="top", **options
            )

    def draw_y_ticks(
        self, axes: Axes, values: np.ndarray, labels: Sequence[str], **options: Any
    ) -> None:
        """Draw ticks at `values` left of `axes`; `options` go to the text of `labels`."""
        x, y = self._to_inches(axes, axes.get_xlim()[0], values)
        self.draw_line(x, y, marker=TICKLEFT, **TICK_OPTIONS)
        for tick_x, tick_y, label in zip(x, y, labels, strict=True):
            self.draw_text(tick_x - TICK_LABEL_OFFSET, tick_y, label, ha="right", **options)

    def draw_legend(self, x: float, y: float, width: float, entries: Sequence[LegendEntry]) -> None:
        """Draw up to MAX_LEGEND_ENTRIES of `entries`, in as many columns as fit in `width`."""
        for row_index, row in enumerate(_lay_out_legend(entries, width)):
            middle = y + (row_index + 0.5) * LINE_HEIGHT
            for offset, (label, symbol) in row:
                left = x + offset
                if "marker" in symbol:
                    self.draw_line([left + 0.11], [middle], **symbol)
                elif symbol:
                    self.draw_line([left, left + 0.22], [middle, middle], **symbol)
                self.draw_text(left + LEGEND_SYMBOL_WIDTH, middle, label)

    def draw_colour_scale(self, x: float, y: float, width: float, scale: ColourScale) -> None:
        """Draw `scale` as a legend if it is categorical, otherwise as a colour bar."""
        if scale.swatches:
            entries = [(name, make_swatch(colour)) for name, colour in scale.swatches]
            self.draw_legend(x, y, width, entries)
            return
        width = min(width, MAX_COLOUR_BAR_WIDTH)
        minimum_label, maximum_label = scale.end_labels
        if scale.unit:
            maximum_label += f" ({scale.unit})"
        self.draw_image(x, y + 0.03, width, 0.08, scale.palette[np.newaxis])
        self.draw_text(x, y + 0.21, minimum_label, size=8)
        free_width = width - measure_text(minimum_label, 8) - 0.05
        self.draw_text(x + width, y + 0.21, maximum_label, free_width, size=8, ha="right")

    def save(self, path: Path) -> str:
        """Write the figure as PNG and SVG.

        Args:
            path: The output path without a suffix; ".png" and ".svg" are appended.

        Returns:
            A data URI of the figure: JPEG for a map, otherwise SVG.
        """
        svg_path = Path(f"{path}.svg")
        # FigureCanvasAgg would keep the pixels in a reference cycle, until garbage collection.
        size = self.figure.canvas.get_width_height()
        renderer = RendererAgg(*size, DPI)
        with self._ignore_missing_glyphs():
            self.figure.draw(renderer)
            self.figure.savefig(svg_path, dpi=SCREEN_DPI, metadata={"Date": None})
        # The figure is opaque, so the alpha channel is padding.
        image = Image.frombuffer("RGBX", size, renderer.buffer_rgba(), "raw", "RGBX", 0, 1)
        Path(f"{path}.png").write_bytes(encode_png(image, DPI))
        if self.is_map:
            return encode_jpeg_uri(image.reduce(DPI // SCREEN_DPI))
        return encode_data_uri("image/svg+xml", svg_path.read_bytes())

    def save_pdf(self, path: Path) -> None:
        """Write the figure to `path`, without a timestamp so that the file is reproducible."""
        with self._ignore_missing_glyphs():
            self.figure.savefig(path, dpi=SCREEN_DPI, metadata={"CreationDate": None})

    def _to_inches(self, axes: Axes, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        """Return the canvas x and y of the points (`x`, `y`) in the data coordinates of `axes`."""
        pixels = axes.transData.transform(np.column_stack(np.broadcast_arrays(x, y)))
        return self._transform.inverted().transform(pixels).T

    @contextmanager
    def _ignore_missing_glyphs(self) -> Iterator[None]:
        """Silence Matplotlib's warning for each missing glyph, which a run reports as one note.

        Warning filters are process-wide, so they are changed only for a figure that would warn.
        """
        artists = [*self.figure.texts, *(text for axes in self.figure.axes for text in axes.texts)]
        text = "".join(artist.get_text() for artist in artists)
        if not find_unsupported_characters(text):
            yield
            return
        with warnings.catch_warnings():
            warnings.filterwarnings(
                "ignore", "Glyph .* missing|Matplotlib currently does not support"
            )
            yield


def make_swatch(colour: str) -> dict[str, Any]:
    """Return the Line2D options for a square legend symbol of `colour`."""
    return {"marker": "s", "ms": 9, "mfc": colour, "mec": "#666666", "mew": 0.4}


def compute_legend_height(labels: Sequence[str], width: float) -> float:
    """Return the height in inches of a legend of `labels` that is `width` inches wide."""
    return len(_lay_out_legend([(label, {}) for label in labels], width)) * LINE_HEIGHT


def compute_colour_scale_height(scale: ColourScale, width: float) -> float:
    """Return the height in inches of `scale` when drawn `width` inches wide."""
    if not scale.swatches:
        return COLOUR_BAR_HEIGHT
    return compute_legend_height([name for name, _ in scale.swatches], width)


def _lay_out_legend(
    entries: Sequence[LegendEntry], width: float
) -> list[list[tuple[float, LegendEntry]]]:
    """Return rows of (x offset, entry). A long label continues in rows that have no symbol."""
    if len(entries) > MAX_LEGEND_ENTRIES:
        omitted_count = len(entries) - MAX_LEGEND_ENTRIES + 1
        entries = [*entries[: MAX_LEGEND_ENTRIES - 1], (f"and {omitted_count} more", {})]
    lines: list[LegendEntry] = []
    for label, symbol in entries:
        first_line, *other_lines = wrap_text(label, width - LEGEND_SYMBOL_WIDTH)
        lines += [(first_line, symbol), *((line, {}) for line in other_lines)]
    column_width = LEGEND_SYMBOL_WIDTH + 0.1
    column_width += max((measure_text(label) for label, _ in lines), default=0)
    column_count = 1 if len(lines) > len(entries) else max(int(width / column_width), 1)
    rows = [lines[start : start + column_count] for start in range(0, len(lines), column_count)]
    return [
        [(column * width / column_count, entry) for column, entry in enumerate(row)] for row in rows
    ]
