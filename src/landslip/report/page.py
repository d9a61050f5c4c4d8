"""Write the report: one self-contained HTML file, and its figures as separate files."""

from collections.abc import Iterable, Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from landslip.report import evidence, factor_effects, outlook, priorities
from landslip.report.advice import list_advice
from landslip.report.cartography import draw_map_sheet
from landslip.report.colour_scales import compute_hillshade
from landslip.report.downloads import Downloads
from landslip.report.formatting import format_number
from landslip.report.headlines import DISCLAIMER, Verdict, build_verdict, list_key_figures
from landslip.report.paper import house_style
from landslip.report.report_data import ReportData
from landslip.report.scenario_text import define_scenarios
from landslip.report.sections import Chart, SectionItem
from landslip.report.viewer import build_viewer_payload

DIGEST_PREFIX_LENGTH = 12
LEAFLET_PACKAGE = "xstatic.pkg.leaflet"


def write_report(findings: ReportData, out: Path) -> None:
    """Write `report.html` and `figures/`.

    Args:
        findings: The run's summary, tables, map previews and overlays.
        out: The output directory, which is created if necessary.
    """
    summary = findings.summary
    figure_directory = out / "figures"
    figure_directory.mkdir(parents=True, exist_ok=True)
    hillshade = compute_hillshade(findings.elevation, findings.grid)
    verdict = build_verdict(findings)
    downloads = Downloads()
    # These are generators, so each figure is drawn, saved and released before the next.
    section_items: dict[str, Iterable[SectionItem]] = {
        "brief": priorities.build_brief(findings),
        "scenarios": priorities.build_scenario_listing(findings),
        "exposure": priorities.build_exposure_section(findings),
        "change": outlook.build_change_section(findings, hillshade),
        "land": outlook.build_landuse_rainfall_section(findings),
        "accuracy": evidence.build_validation_section(findings),
        "classes": evidence.build_classes_section(findings, hillshade),
        "factors": factor_effects.build_factor_effects_section(findings),
        "inputs": evidence.build_study_area_section(findings, hillshade),
    }
    sheet_path = figure_directory / "map_sheet.pdf"
    with house_style():
        sections = {
            name: _render_section(items, figure_directory, downloads)
            for name, items in section_items.items()
        }
        caveats = _list_sheet_caveats(verdict, summary)
        draw_map_sheet(findings, hillshade, caveats).save_pdf(sheet_path)
    downloads.add_file(sheet_path.name, sheet_path.read_bytes())

    environment = Environment(
        loader=PackageLoader("landslip.report"), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["format_number"] = format_number
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    html = environment.get_template("report.html").render(
        summary=summary,
        key_figures=list_key_figures(findings),
        verdict=verdict,
        disclaimer=DISCLAIMER,
        scenario_definitions=define_scenarios(findings),
        advice_entries=list_advice(findings),
        sections=sections,
        inputs=list(_iter_input_rows(summary["settings"], summary["inputs"])),
        viewer=build_viewer_payload(findings, hillshade),
        downloads=downloads.contents,
        read_asset=_read_asset,
    )
    (out / "report.html").write_text(html, encoding="utf-8")


def _read_asset(file_name: str) -> str:
    """Return a script or style sheet. Jinja's `include` would compile it as a template."""
    if file_name.startswith("leaflet"):
        directory = files(LEAFLET_PACKAGE) / "data"
    else:
        directory = files(__package__) / "templates"
    return (directory / file_name).read_text(encoding="utf-8")


def _render_section(
    items: Iterable[SectionItem], figure_directory: Path, downloads: Downloads
) -> dict[str, list[dict[str, Any]]]:
    """Save the figures among `items`; return the template variables of the charts and listings."""
    section: dict[str, list[dict[str, Any]]] = {}
    for item in items:
        variables: dict[str, Any] = {
            "name": item.name,
            "title": item.title,
            "caption": item.caption,
        }
        if isinstance(item, Chart):
            variables["uri"] = item.canvas.save(figure_directory / item.name)
            variables["download"] = downloads.add_table(f"{item.name}_figure", item.table)
            section.setdefault("charts", []).append(variables)
        elif not item.table.empty:
            variables["download"] = downloads.add_table(item.name, item.table)
            section.setdefault("listings", []).append(variables | item.format_table())
    return section


def _list_sheet_caveats(verdict: Verdict, summary: dict[str, Any]) -> list[str]:
    """Return the limits and score to print on the map sheet, which is shared without the report."""
    caveats = [f"{verdict.title}. {verdict.sentences[0]}", *verdict.sentences[1:], DISCLAIMER]
    if summary["warnings"]:
        caveats.append("Read the warnings in report.html before using this map.")
    if credits := summary["settings"]["output"]["credits"]:
        caveats.append(f"Data: {'; '.join(credits)}")
    return caveats


def _iter_input_rows(
    settings: dict[str, Any], digests: dict[str, str], parent_keys: tuple[str, ...] = ()
) -> Iterator[tuple[str, str, str]]:
    """Yield the study key, file names and digest prefix of each input in `settings`.

    Directories are omitted, since they may be private.
    """
    for key, value in settings.items():
        is_climate = key == "climate" or parent_keys[-1:] == ("climate",)
        if isinstance(value, dict):
            keys = parent_keys if key == "path" else (*parent_keys, key)
            yield from _iter_input_rows(value, digests, keys)
        elif value and (key == "path" or is_climate):
            paths = value if isinstance(value, list) else [value]
            file_names = ", ".join(Path(path).name for path in paths)
            digest = digests.get(", ".join(paths), "")
            yield ".".join(parent_keys), file_names, digest[:DIGEST_PREFIX_LENGTH]
