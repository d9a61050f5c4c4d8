"""Colour scales, hillshade, map elements and the figure style, against independent references."""

import base64
import io
import subprocess
import sys
import threading
import warnings
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
import shapely
from affine import Affine
from matplotlib.colors import LightSource, to_hex, to_rgba_array
from matplotlib.textpath import TextPath
from PIL import Image
from pyproj import CRS, Geod, Transformer
from scipy.spatial.distance import cdist

from landslip.assess.classes import classify
from landslip.engine.grid import Grid
from landslip.io.palettes import SUSCEPTIBILITY_RAMP, assign_categorical_colours
from landslip.io.styles import Style
from landslip.report.cartography import draw_study_area
from landslip.report.charts import bars, draw_lines
from landslip.report.colour_scales import (
    HILLSHADE_STRENGTH,
    NODATA_CODE,
    ColourScale,
    build_colour_scale,
    build_susceptibility_scales,
    compute_hillshade,
)
from landslip.report.fonts import find_unsupported_characters, measure_text, wrap_text
from landslip.report.glyphs import LATIN_PATTERN, find_missing_glyphs
from landslip.report.overlays import Overlay, generalise_overlays
from landslip.report.paper import FigureCanvas, house_style
from landslip.report.png import encode_png
from landslip.report.report_data import ReportData
from landslip.report.response_charts import ResponseCurve, draw_response_curves
from landslip.report.sections import MAX_TABLE_ROWS, build_listing

LONG_NAME = "Nguy cơ trượt lở đất ở mức độ rất cao tại thôn"


def make_grid(epsg, west, north):
    return Grid(CRS(epsg).to_wkt(), Affine(500, 0, west, 0, -400, north), 60, 80)


def get_data_position(text, axes):
    return (text.get_transform() - axes.transData).transform(text.get_position())


def convert_to_cielab(rgb):
    linear = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    rgb_to_xyz = [[0.4339, 0.3762, 0.1899], [0.2126, 0.7152, 0.0722], [0.0177, 0.1095, 0.8728]]
    x, y, z = np.cbrt(rgb_to_xyz @ linear.T)
    return np.c_[116 * y, 500 * (x - y), 200 * (y - z)]


def test_susceptibility_scale_near_break_preserves_class():
    breaks = np.array([0.2, 0.201, 0.505, 0.9], np.float32)
    areas = pd.DataFrame({"model": "m", "class": range(1, 6), "name": list("abcde")})
    data = ReportData({"breaks": {"m": breaks.tolist()}}, {"class_areas": areas}, None, None, [])
    scale, _ = build_susceptibility_scales(data, "m")
    values = np.r_[breaks, np.nextafter(breaks, 1), np.linspace(0, 1, 999)].astype(np.float32)
    expected = ["abcde"[code - 1] for code in classify(values, breaks)]
    assert [scale.labels[code][0] for code in scale.encode_values(values)] == expected


@pytest.mark.parametrize(
    "edges",
    [
        [],
        [0.5],
        [0, 1e-44],
        [1e-9, 1e-6, 1e-3, 0.9],
        np.linspace(1000, 1000.001, 100),
        range(-3, 251),
    ],
)
@pytest.mark.filterwarnings("error")
def test_encode_values_matches_searchsorted(edges):
    edges = np.array(edges, np.float32)
    neighbours = [np.nextafter(edges, np.float32(limit)) for limit in (-np.inf, np.inf)]
    noise = np.random.default_rng(0).uniform(-5, 260, 10_000)
    values = np.concatenate([edges, *neighbours, noise, [-np.inf, -3e38, 3e38, np.inf]], dtype="f4")
    codes = ColourScale(edges, [], np.empty((0, 3)), []).encode_values(np.r_[values, np.nan])
    assert codes.tolist() == [*np.searchsorted(edges, values), NODATA_CODE]


def test_categorical_scale_renders_class_colours_and_white_nodata():
    scale = build_colour_scale(Style(classes={40: ("b", "#0000ff"), -3: ("a", "#ff0000")}))
    image = scale.render_image(np.array([[-3, 40, np.nan]], np.float32))
    assert [to_hex(rgb / 255) for rgb in image[0]] == ["#ff0000", "#0000ff", "#ffffff"]


def test_categorical_scale_over_255_classes_merges_overflow():
    scale = build_colour_scale(Style(classes={code: (str(code), "#000000") for code in range(400)}))
    codes = scale.encode_values(np.arange(400.0))
    assert NODATA_CODE not in codes
    assert [scale.labels[codes[index]] for index in (253, 254, 399)] == ["253", "other", "other"]


def test_ramp_scale_out_of_range_values_mark_end_labels():
    style = Style(limits=(-1, 1))
    assert build_colour_scale(style, np.array([-1, 0, 3.0])).end_labels == ("-1", "≥ 1")
    assert build_colour_scale(style, np.array([-2, np.nan])).end_labels == ("≤ -1", "1")


def test_hillshade_correlates_with_matplotlib():
    y, x = np.mgrid[:60, :80]
    elevation = (700 * np.sin(x / 9) * np.cos(y / 7)).astype(np.float32)
    actual = compute_hillshade(elevation, make_grid(32648, 0, 0))[1:-1, 1:-1]
    expected = LightSource(315, 45).hillshade(elevation, dx=500, dy=400)[1:-1, 1:-1]
    assert np.corrcoef(actual.ravel(), expected.ravel())[0, 1] > 0.999


def test_hillshade_at_darkest_preserves_nearest_class_colour():
    colours = to_rgba_array(SUSCEPTIBILITY_RAMP)[:, :3]
    shaded_colours = colours * (1 - HILLSHADE_STRENGTH)
    distances = cdist(convert_to_cielab(shaded_colours), convert_to_cielab(colours))
    assert list(distances.argmin(axis=1)) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    "grid",
    [make_grid(32633, 200_000, 7_500_000), make_grid(32760, 800_000, 8_150_000)],
    ids=["high latitude", "antimeridian"],
)
def test_map_elements_match_pyproj(grid):
    elevation = np.zeros(grid.shape, np.float32)
    with house_style():
        data = ReportData({}, {}, grid, elevation, [])
        figure = draw_study_area(data, np.ones_like(elevation)).figure
    axes = figure.axes[0]
    west, south, east, north = grid.bounds
    to_degrees = Transformer.from_crs(grid.crs, 4326, always_xy=True)

    labels = [text for text in figure.texts if text.get_text().endswith(("°E", "°W"))]
    assert len(labels) >= 2
    for label in labels:
        degrees, hemisphere = label.get_text().split("°")
        actual_longitude = float(degrees) if hemisphere == "E" else -float(degrees)
        x, _ = get_data_position(label, axes)
        expected_longitude, _ = to_degrees.transform(x, south)
        error = (actual_longitude - expected_longitude + 180) % 360 - 180
        assert error == pytest.approx(0, abs=1e-4)

    scale_bar, north_arrow = figure.artists[-2:]
    texts = [text.get_text() for text in figure.texts]
    scale_km = next(float(text.removesuffix(" km")) for text in texts if text.endswith(" km"))
    map_width = axes.get_position().width * figure.get_figwidth()
    expected_fraction = 1000 * scale_km / (east - west)
    assert np.ptp(scale_bar.get_xdata()) / map_width == pytest.approx(expected_fraction)

    right, down = north_arrow.get_xydata()[1] - north_arrow.get_xydata()[0]
    centre_x = (west + east) / 2
    centre_y = (south + north) / 2
    start = to_degrees.transform(centre_x, centre_y)
    end = to_degrees.transform(centre_x + 1e3 * right, centre_y - 1e3 * down)
    azimuth, _, _ = Geod(ellps="WGS84").inv(*start, *end)
    assert azimuth == pytest.approx(0, abs=0.05)


@pytest.mark.parametrize(
    "y_limits", [(0, 1), (0.3101, 0.3108), (-12, 7), (0, 3.4e7), (0, 2e-6), (0.5, 0.5), (0, 0)]
)
def test_line_chart_tick_labels_match_their_positions(y_limits):
    with house_style():
        figure = draw_lines({"a": pd.DataFrame({"x": [1, 900], "y": y_limits})}, "x", "y").figure
    axes = figure.axes[0]
    for axis_index, alignment in enumerate(("top", "center_baseline")):
        labels = [text for text in figure.texts if text.get_verticalalignment() == alignment]
        assert len(labels) >= 2
        actual = [float(label.get_text().replace("−", "-")) for label in labels]
        expected = [get_data_position(label, axes)[axis_index] for label in labels]
        assert actual == pytest.approx(expected, abs=1e-6 * np.ptp(expected))


def test_encode_png_round_trips_through_pillow():
    rgb = np.random.default_rng(0).integers(256, size=(7, 5, 3), dtype=np.uint8)
    content = encode_png(Image.fromarray(rgb), 150)
    Image.open(io.BytesIO(content)).verify()
    np.testing.assert_array_equal(Image.open(io.BytesIO(content)), rgb)


def test_save_puts_image_upright_in_its_box_in_png_and_svg(tmp_path):
    rgb = np.arange(0, 240, 20, dtype=np.uint8).reshape(2, 2, 3)
    with house_style():
        canvas = FigureCanvas(height=3, width=4)
        canvas.draw_image(1, 0.5, 2, 1, rgb)
        canvas.save(tmp_path / "map")
    pixels = np.asarray(Image.open(tmp_path / "map.png"))
    np.testing.assert_array_equal(pixels[np.ix_([150, 449], [300, 899])], rgb)

    element = ElementTree.parse(tmp_path / "map.svg").find(".//{*}image")
    assert [float(element.get(name)) / 72 for name in ("x", "y", "width", "height")] == [
        1,
        0.5,
        2,
        1,
    ]
    content = base64.b64decode(element.get("{http://www.w3.org/1999/xlink}href").split(",")[1])
    pixels = np.asarray(Image.open(io.BytesIO(content)))
    np.testing.assert_array_equal(pixels[np.ix_([0, -1], [0, -1])], rgb)


def test_listing_long_table_is_truncated_and_totals_every_row():
    table = pd.DataFrame({"year": 2020, "area_share": np.full(500, 0.001), "auc": np.nan})
    formatted = build_listing("t", "", "", table, summed=["area_share"]).format_table()
    assert formatted["is_truncated"]
    assert not formatted["is_expanded"]
    assert len(formatted["rows"]) == MAX_TABLE_ROWS
    assert [cell.text for cell in formatted["rows"][0]] == ["2020", "0.100"]
    assert formatted["footer"] == ["50"]


def test_categorical_colours_are_all_distinct():
    classes = assign_categorical_colours({code: f"group {code}" for code in range(100)})
    assert len({colour for _, colour in classes.values()}) == 100


def test_measure_text_matches_matplotlib_layout():
    text = "Nguy cơ trượt lở WWW iii"
    with house_style():
        expected = TextPath((0, 0), text, size=9).get_extents().width / 72
        assert measure_text(text) == pytest.approx(expected, rel=0.04)


@pytest.mark.parametrize("text", [LONG_NAME, "산사태" * 10], ids=["words", "no spaces"])
def test_wrap_text_fits_width_and_loses_nothing(text):
    lines = wrap_text(text, 1.6)
    assert max(map(measure_text, lines)) <= 1.6
    assert "".join(lines).replace(" ", "") == text.replace(" ", "")


def test_charts_with_long_names_keep_every_label_inside_figure(tmp_path):
    names = [f"{LONG_NAME} {index}" for index in range(3)]
    curve = ResponseCurve(LONG_NAME, np.arange(3.0), np.arange(3) / 4, "0", "2")
    with house_style():
        for canvas in (
            bars(pd.DataFrame(np.eye(3), names, names), LONG_NAME),
            draw_response_curves([curve], {"rock": pd.Series([0.1, 0.2, 0.3], names)}, "index"),
        ):
            canvas.save(tmp_path / "chart")
            texts = canvas.figure.texts
            corners = np.concatenate([text.get_window_extent().corners() for text in texts])
            assert ((corners >= 0) & (corners <= canvas.figure.bbox.size)).all()
            drawn = " ".join(text.get_text() for text in texts).replace("\n", " ")
            assert all(name in drawn for name in names)
    assert Image.open(tmp_path / "chart.png").info["dpi"] == pytest.approx((300, 300), abs=0.1)


def test_generalise_overlays_over_budget_keeps_first_features_and_small_layers(monkeypatch):
    monkeypatch.setattr("landslip.report.overlays.MAX_VERTEX_COUNT", 330)
    grid = make_grid(32648, 0, 0)
    points = shapely.points(np.linspace(-5000, 39_000, 500), -1000)
    overlays = [
        Overlay("houses", "features", points, np.arange(500).astype(str)),
        Overlay("schools", "features", points[-10:], np.full(10, "")),
        Overlay("outside", "features", points[:5], np.full(5, "")),
    ]
    houses, schools = generalise_overlays(overlays, grid)
    assert houses.is_partial
    assert list(houses.geometries) == list(points[shapely.get_x(points) >= 0][:100])
    assert not schools.is_partial


def test_find_missing_glyphs_returns_unsupported_letters(monkeypatch):
    monkeypatch.setattr("landslip.report.fonts.FALLBACK_FONTS", ())
    assert find_missing_glyphs("Trượt lở, оползень, 산사태 1") == "산사태"


def test_bundled_font_has_every_letter_of_latin_pattern(monkeypatch):
    monkeypatch.setattr("landslip.report.fonts.FALLBACK_FONTS", ())
    characters = LATIN_PATTERN.findall("".join(map(chr, range(0x3000))))
    assert find_unsupported_characters("".join(filter(str.isalpha, characters))) == []


def test_pipeline_and_latin_glyph_check_import_no_drawing_library():
    script = (
        "import sys, landslip.pipeline.publishing, landslip.report.glyphs as glyphs;"
        "assert not glyphs.find_missing_glyphs('Tr\\u01b0\\u1ee3t \\u2013 1');"
        "assert not {'matplotlib', 'jinja2'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.filterwarnings("error")
def test_save_with_missing_glyphs_does_not_warn(monkeypatch, tmp_path):
    monkeypatch.setattr("landslip.report.fonts.FALLBACK_FONTS", ())
    with house_style():
        canvas = bars(pd.DataFrame({"length": [1.0]}, ["산사태"]), "km")
        canvas.save(tmp_path / "chart")
        canvas.save_pdf(tmp_path / "chart.pdf")


@pytest.mark.filterwarnings("error")
def test_save_takes_missing_glyph_from_fallback_font(monkeypatch, tmp_path):
    letter = "\N{SCRIPT SMALL G}"
    monkeypatch.setattr("landslip.report.fonts.FALLBACK_FONTS", ())
    assert find_missing_glyphs(letter) == letter
    monkeypatch.setattr("landslip.report.fonts.FALLBACK_FONTS", ("STIXGeneral",))
    assert find_missing_glyphs(letter) == ""
    with house_style():
        bars(pd.DataFrame({"length": [1.0]}, [letter]), "km").save(tmp_path / "chart")


def test_house_style_overrides_and_restores_user_settings():
    user_settings = {"font.size": 30, "axes.facecolor": "black"}
    expected_filters = list(warnings.filters)
    with matplotlib.rc_context(user_settings):
        with house_style():
            assert matplotlib.rcParams["font.size"] == 9
            assert matplotlib.rcParams["axes.facecolor"] == "white"
            assert warnings.filters == expected_filters
        assert {key: matplotlib.rcParams[key] for key in user_settings} == user_settings


def test_house_style_in_overlapping_threads_restores_settings():
    expected_font_size = matplotlib.rcParams["font.size"]
    thread_entered = threading.Event()
    main_exited = threading.Event()

    def enter_style_context():
        with house_style():
            thread_entered.set()
            main_exited.wait(timeout=10)

    thread = threading.Thread(target=enter_style_context)
    with house_style():
        thread.start()
        # Without the lock, the thread would now save the temporary settings as the user's.
        thread_entered.wait(timeout=0.3)
    main_exited.set()
    thread.join()
    assert matplotlib.rcParams["font.size"] == expected_font_size
