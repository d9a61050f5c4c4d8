"""The report in Chromium: its map, tables, downloads, keyboard use, phone and print layouts."""

import re
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit
from xml.etree import ElementTree

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from pyproj import Transformer

from landslip import Result
from landslip.report.page import write_report

expect = pytest.importorskip("playwright.sync_api").expect

MARKUP_NAME = "_</script><img src=x onerror=alert(1)>$\\frac{$ 산사태 भूस्खलन\x01"


def select_map(page, **values):
    for menu_id, value in values.items():
        page.select_option(f"#{menu_id}", value)


def wait_for_selection(page, selection):
    expect(page.locator("#map")).to_have_attribute("data-selection", selection)


def get_fragment(page):
    url = page.evaluate("location.href")
    return {key: values[0] for key, values in parse_qs(urlsplit(url).fragment).items()}


def get_point(page, key):
    return tuple(map(float, get_fragment(page)[key].split(",")))


def search_location(page, query):
    page.fill("#query", query)
    page.press("#query", "Enter")


def download_file(page, button):
    with page.expect_download() as download:
        button.click()
    return download.value.path()


def get_column(table, index):
    return table.locator(f"tbody tr > :nth-child({index + 1})").all_inner_texts()


def test_report_names_no_directory_and_links_to_no_file(demo_directory):
    html = (demo_directory / "report.html").read_text(encoding="utf-8")
    assert "dem.tif" in html
    assert demo_directory.parent.name not in html
    assert not re.findall(r'<a href="[^#]', html[: html.index('<script id="data"')])
    png_names = {path.stem for path in demo_directory.glob("figures/*.png")}
    assert png_names == {path.stem for path in demo_directory.glob("figures/*.svg")}
    assert png_names >= {"study_area", "factors", "roc", "year_maps", "attribution"}


def test_first_screen_and_controls_are_visible_and_named(demo_directory, open_report):
    page = open_report(demo_directory)
    for selector in ("#map", "#verdict h2", "#key-figures [data-code=scenario-change]"):
        expect(page.locator(selector)).to_be_in_viewport(ratio=1)
    unnamed = re.findall(
        r"- (?:button|link|combobox|searchbox|checkbox|slider|application|img)(?! \").*",
        page.locator("body").aria_snapshot(),
    )
    assert unnamed == []
    assert page.locator("figure:not(:has([data-download]))").count() == 0


def test_selection_survives_baseline_navigation_and_reload(demo_directory, open_report):
    page = open_report(demo_directory)
    images = set()
    select_map(page, period="rcp85 2050")
    for layer in ("classes", "runout", "landuse", "newly_high", "applicability", "change"):
        select_map(page, layer=layer)
        wait_for_selection(page, f"{layer}/rcp85 2050/default")
        images.add(page.get_attribute("img.selected", "src"))
    assert len(images) == 6

    select_map(page, period="2020")
    wait_for_selection(page, "classes/2020/default")
    expect(page.locator("#status")).to_contain_text("rcp85 2050")
    select_map(page, period="rcp85 2050")
    wait_for_selection(page, "change/rcp85 2050/default")

    page.get_by_role("checkbox", name="roads").uncheck()
    search_location(page, "north-east")
    page.get_by_role("link", name="Accuracy").click()
    expect(page.locator("#accuracy")).to_be_focused()
    fragment = get_fragment(page)
    page.reload()
    wait_for_selection(page, "change/rcp85 2050/default")
    expect(page.get_by_role("checkbox", name="roads")).not_to_be_checked()
    expect(page.locator("#readout")).to_contain_text("North-east")
    assert get_fragment(page) == fragment


def test_swipe_and_overlays_redraw_map(demo_directory, open_report):
    page = open_report(demo_directory)
    baseline_image = page.get_attribute("img.selected", "src")
    select_map(page, period="rcp85 2050")
    page.check("#compare")
    expect(page.locator("img.baseline")).to_have_attribute("src", baseline_image)
    screenshots = {page.locator("#frame").screenshot()}
    page.press("#swipe", "End")
    screenshots.add(page.locator("#frame").screenshot())
    names = ["Landslides", "Slope units", "Streams", "buildings", "rivers", "communes"]
    for name in names:
        page.get_by_role("checkbox", name=name).click()
        screenshots.add(page.locator("#frame").screenshot())
    assert len(screenshots) == 2 + len(names)


def test_readout_matches_rasters_and_pyproj(demo_directory, demo_data, open_report):
    page = open_report(demo_directory)
    result = Result(demo_directory)
    grid = demo_data.grid
    communes = gpd.read_file(demo_directory.parent / "inputs/communes.gpkg")
    to_degrees = Transformer.from_crs(grid.crs, 4326, always_xy=True)
    class_names = list(result.tables["classes"]["name"])
    rasters = [result.map(name) for name in ("classes", "runout_classes")]
    for row, col in np.random.default_rng(0).integers(grid.shape, size=(8, 2)):
        x, y = map(float, grid.to_cell_centres(row, col))
        longitude, latitude = to_degrees.transform(x, y)
        search_location(page, f"{latitude:.7f}, {longitude:.7f}")
        expect(page.locator("#readout")).to_contain_text(f"(x {x + 0.01:.0f}"[:-1])
        position, *lines = page.inner_text("#readout").split("\n")
        values = {line.split(": ")[0]: line.split(": ")[1] for line in lines}
        actual_degrees = list(map(float, re.findall(r"\d+\.\d+", position)))
        assert actual_degrees == pytest.approx([latitude, longitude], abs=1e-5)
        assert get_point(page, "pin") == pytest.approx((x, y), abs=0.2)
        assert values["communes"] in set(communes["name"][communes.contains(shapely.Point(x, y))])
        source_class, runout_class, _ = list(values.values())[-3:]
        expected = [class_names[int(raster.sel(x=x, y=y)) - 1] for raster in rasters]
        assert [source_class.split(" (")[0], runout_class] == expected


def test_pin_by_click_or_keyboard_stays_and_copies(demo_directory, open_report):
    page = open_report(demo_directory)
    readout = page.locator("#readout")
    page.click("#map", position={"x": 400, "y": 200})
    expect(readout).to_contain_text("2020")
    text = readout.inner_text()
    centre = get_point(page, "centre")
    page.hover("#map", position={"x": 500, "y": 300})
    page.press("#map", "ArrowRight")
    page.wait_for_function("old => !location.hash.includes(old)", arg=f"centre={centre[0]:.1f}")
    assert readout.inner_text() == text

    page.press("#map", "Enter")
    expect(readout).not_to_have_text(text)
    assert get_point(page, "pin") == get_point(page, "centre")
    page.click("#copy")
    assert page.evaluate("navigator.clipboard.readText()") == readout.inner_text()
    select_map(page, period="rcp85 2050")
    expect(readout).to_contain_text("rcp85 2050")

    page.focus("#map")
    page.evaluate("addEventListener('keydown', (e) => { window.last = e.defaultPrevented })")
    for shortcut in ("Control+Minus", "Control+Equal", "Control+ArrowLeft"):
        page.evaluate("window.last = null")
        page.keyboard.press(shortcut)
        assert page.evaluate("window.last") is False


def test_search_and_table_rows_zoom_to_features(demo_directory, demo_data, open_report):
    page = open_report(demo_directory)
    west, south, east, north = demo_data.grid.bounds
    search_location(page, "song tra")
    assert get_point(page, "pin") == pytest.approx(((west + east) / 2, (south + north) / 2), abs=30)
    search_location(page, f"{west + 1000:.0f} {south + 2000:.0f}")
    assert get_point(page, "pin") == (west + 1000, south + 2000)
    search_location(page, "48.2, 16.4")
    expect(page.locator("#status")).to_contain_text("48.2, 16.4")

    page.locator("[data-name=priority_slopes_brief] tbody button").first.press("Enter")
    expect(page.locator("#map")).to_be_in_viewport()
    assert page.locator("[data-name=priority_slopes] tbody th:not([data-value])").count() == 0
    slope = demo_data.tables["priority_slopes"].iloc[0]
    assert get_point(page, "pin") == pytest.approx((slope["x"], slope["y"]), abs=0.1)
    zone_button = page.locator("[data-name=zones_1_brief] tbody button").first
    zone_button.click()
    expect(page.locator("#readout")).to_contain_text(f"communes: {zone_button.inner_text()}")


def test_zone_table_ranks_totals_sorts_and_downloads(demo_directory, demo_data, open_report):
    page = open_report(demo_directory)
    exposure = demo_data.tables["exposure"].query("exposure == 'communes' and year == 2020")
    high = exposure[exposure["class"] >= 4].groupby("name")["amount"].sum()
    high = high.sort_values(ascending=False)
    table = page.locator("[data-name=zones_1_brief]")
    assert get_column(table, 0) == list(high.index)
    assert table.locator("tfoot td").first.inner_text() == f"{high.sum():.3g}"

    table.locator("thead button").nth(0).press("Enter")
    assert get_column(table, 0) == sorted(high.index)
    table.locator("thead button").nth(1).dblclick()
    assert get_column(table, 0) == list(high.index[::-1])
    expect(table.locator("thead th").nth(1)).to_have_attribute("aria-sort", "ascending")

    csv = pd.read_csv(download_file(page, page.locator("[data-download='zones_1_brief.csv']")))
    assert list(csv.columns) == table.locator("thead th").all_inner_texts()
    np.testing.assert_allclose(csv.iloc[:, 1], high)
    sheet = download_file(page, page.locator("[data-download='map_sheet.pdf']"))
    assert sheet.read_bytes() == (demo_directory / "figures/map_sheet.pdf").read_bytes()
    names = page.locator("[data-download]").evaluate_all("all => all.map(e => e.dataset.download)")
    assert len(set(names)) == len(names)


def test_phone_shows_numbers_and_menu_with_touch_targets(demo_directory, open_report):
    page = open_report(demo_directory, width=390, has_touch=True)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    tables = page.locator("#brief .scrollable")
    assert max(tables.evaluate_all("all => all.map(e => e.scrollWidth - e.clientWidth)")) <= 1
    targets = page.locator("nav a, select, button, summary, #overlays label, .leaflet-bar a")
    heights = targets.evaluate_all("all => all.map(e => e.offsetHeight).filter(Boolean)")
    assert min(heights) >= 44

    page.locator("#map").scroll_into_view_if_needed()
    box = page.locator("#map").bounding_box()
    scale = page.locator(".leaflet-control-scale-line")
    initial_scale = scale.inner_text()
    session = page.context.new_cdp_session(page)
    for event_type, offset in (("touchStart", 15), ("touchMove", 50), ("touchMove", 100)):
        points = [{"x": x, "y": box["y"] + 180} for x in (200 - offset, 200 + offset)]
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    expect(scale).not_to_have_text(initial_scale)
    page.locator("#methods").scroll_into_view_if_needed()
    expect(page.locator("nav")).to_be_in_viewport()


def test_print_brief_takes_two_pages(demo_directory, open_report):
    page = open_report(demo_directory)
    page.add_style_tag(content="section:not(#overview, #brief) { display: none }")
    assert len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) == 2
    page.emulate_media(media="print")
    expect(page.locator("#map-title")).to_contain_text("2020")


@pytest.mark.filterwarnings("error")
def test_report_markup_in_names_is_escaped(demo_data, open_report, tmp_path):
    renames = dict.fromkeys(["Very high", "Forest", "roads", "North-west", "reforest"], MARKUP_NAME)
    previews = [
        replace(preview, scenario=renames.get(preview.scenario, preview.scenario))
        for preview in demo_data.previews
    ]
    overlays = [
        replace(
            overlay,
            name=renames.get(overlay.name, overlay.name),
            labels=pd.Series(overlay.labels).replace(renames).to_numpy(object),
        )
        for overlay in demo_data.overlays
    ]
    tables = {name: table.replace(renames) for name, table in demo_data.tables.items()}
    warning = {"code": "unlisted", "level": "warning", "message": MARKUP_NAME}
    summary = demo_data.summary | {"title": MARKUP_NAME, "diagnostics": [warning]}
    data = replace(demo_data, summary=summary, tables=tables, previews=previews, overlays=overlays)

    write_report(data, tmp_path)

    page = open_report(tmp_path)
    for selector in ("h1", "#legend", "#period", "#overlays", "#map", "#brief", "#warnings"):
        assert MARKUP_NAME in page.text_content(selector)
    assert page.locator("img[src=x]").count() == 0
    assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
    ElementTree.parse(tmp_path / "figures/class_areas_by_year.svg")


def test_report_with_90_noise_maps_fits_size_limit(demo_data, open_report, tmp_path):
    """The data also lack scores, scenarios, exposure, runout and a CRS."""
    model_names = ["default", *(f"M{number}" for number in range(14))]
    noise = np.random.default_rng(0).random((570, 570), np.float32)
    previews = [
        replace(demo_data.baseline, name=name, year=year, values=np.roll(noise, year + 9 * index))
        for index, name in enumerate(model_names)
        for year in range(2015, 2021)
    ]
    tables = {name: demo_data.tables[name] for name in ("classes", "applicability", "class_change")}
    areas = demo_data.tables["class_areas"].head(5)
    tables["class_areas"] = pd.concat(
        [areas.assign(model=preview.name, year=preview.year) for preview in previews],
        ignore_index=True,
    )
    breaks = dict.fromkeys(model_names, demo_data.summary["breaks"]["default"])
    summary = demo_data.summary | {"models": model_names, "breaks": breaks}
    for key in ("scores", "samples", "exposure", "runout"):
        del summary[key]
    grid = replace(demo_data.grid, crs=None, height=570, width=570)
    data = replace(demo_data, summary=summary, tables=tables, grid=grid, elevation=500 * noise)

    write_report(replace(data, previews=previews), tmp_path)

    assert (tmp_path / "report.html").stat().st_size < 15e6
    page = open_report(tmp_path)
    expect(page.locator("#verdict")).to_have_attribute("data-code", "unvalidated")
    select_map(page, model="M13")
    wait_for_selection(page, "classes/2020/M13")
    page.press("#map", "Enter")
    expect(page.locator("#readout")).to_contain_text(re.compile(r"^x \d+, y \d+"))


@pytest.mark.parametrize("width", [360, 1100])
def test_search_placeholder_is_not_clipped(open_report, demo_directory, width):
    search_input = open_report(demo_directory, width).locator("#query")
    # Only a value overflows measurably; a placeholder is clipped without changing scrollWidth.
    search_input.fill(search_input.get_attribute("placeholder"))
    assert search_input.evaluate("input => input.scrollWidth - input.clientWidth") == 0
