"""The command line. Each command calls the library function of the same name.

Typer derives the flags from the parameter names, so renaming one changes the interface.
"""

import atexit
import gc
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import landslip
from landslip.catalog.collections import DEFAULT_CATALOG_URL
from landslip.console import Console, ProgressFormat, open_console

BYTES_PER_MB = 1e6
GC_ALLOCATION_THRESHOLD = 100_000

app = typer.Typer(
    help="Map where landslides are likely, today and under future land use and rainfall.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Study = Annotated[Path, Argument(help="The study file.")]
Out = Annotated[Path, Option(help="The output directory.")]
Workers = Annotated[int | None, Option(help="The number of threads. Default: one for each core.")]
TileSize = Annotated[int | None, Option(help="The side of a tile, in cells. Default: 512.")]
Scheduler = Annotated[str | None, Option(help="A Dask scheduler's address, in place of threads.")]
Progress = Annotated[
    ProgressFormat, Option(help="`bars` on a terminal, or `json`: one JSON object on each line.")
]
Report = Annotated[bool, Option(help="Write report.html and figures/.")]
Seed = Annotated[int, Option(help="The seed of every random draw.")]
Bands = Annotated[
    str | None,
    Option(help="The bands in order, if the image does not name them: blue,green,red,nir."),
]


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"landslip {landslip.__version__}")
        raise typer.Exit


def _print_outputs(console: Console, result: "landslip.Result | landslip.OutputSummary") -> None:
    from landslip.pipeline.output_directory import get_cache_directory, measure_directory_size

    cache_mb = measure_directory_size(get_cache_directory(result.folder)) / BYTES_PER_MB
    text = f"{result}\nCache: {cache_mb:,.0f} MB. `landslip clean {result.folder}` removes it."
    if isinstance(result, landslip.Result):
        console.print_result(text, result.summary["diagnostics"])
    else:
        console.print_result(text, [note.to_dict() for note in result.notes])


def _split_band_names(bands: str | None) -> list[str] | None:
    return [name.strip() for name in bands.split(",")] if bands else None


@app.callback()
def main(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    # Imports and compilation create millions of objects that live until exit. Scanning them for
    # garbage at the default rate, and again at exit, takes a tenth of a small run.
    gc.set_threshold(GC_ALLOCATION_THRESHOLD)
    atexit.register(gc.freeze)


@app.command()
def demo(
    out: Out = Path("demo"), workers: Workers = None, progress: Progress = ProgressFormat.BARS
) -> None:
    """Generate a small synthetic basin and run a complete study of it."""
    with open_console(progress) as console:
        _print_outputs(console, landslip.demo(out, workers=workers, progress=console.progress))


@app.command()
def init(folder: Annotated[Path, Argument(help="The directory of input files.")] = Path()) -> None:
    """Draft a study.toml from the files in a directory."""
    with open_console() as console:
        path = landslip.init(folder)
        console.print_result(f"Wrote {path}. Review it, then run: landslip check {path}")


# Otherwise a box with a negative longitude would be read as an option.
@app.command(context_settings={"ignore_unknown_options": True})
def fetch(
    boundary: Annotated[str, Argument(help="A polygon file, or west,south,east,north in degrees.")],
    out: Annotated[Path, Option(help="The directory for study.toml and data/.")],
    catalog: Annotated[str, Option(help="The URL of a STAC API.")] = DEFAULT_CATALOG_URL,
    sentinel: Annotated[
        list[str] | None,
        Option(help="Add a Sentinel-2 image of a day or range: 2023-04-01/2023-04-30. Repeatable."),
    ] = None,
    progress: Progress = ProgressFormat.BARS,
) -> None:
    """Download open data for an area, and draft its study."""
    with open_console(progress) as console:
        result = landslip.fetch_data(
            boundary, out, catalog=catalog, sentinel=sentinel or (), progress=console.progress
        )
        _print_outputs(console, result)


@app.command()
def check(study: Study) -> None:
    """List every problem in a study's inputs, and estimate the resources of a run."""
    with open_console() as console:
        console.print_result(landslip.check(study))


@app.command()
def run(
    study: Study,
    out: Out,
    workers: Workers = None,
    tile_size: TileSize = None,
    scheduler: Scheduler = None,
    progress: Progress = ProgressFormat.BARS,
    report: Report = True,
) -> None:
    """Map susceptibility, validate it and write the report."""
    with open_console(progress) as console:
        result = landslip.run(
            study,
            out,
            workers=workers,
            tile_size=tile_size,
            scheduler=scheduler,
            progress=console.progress,
            report=report,
        )
        _print_outputs(console, result)


@app.command()
def runout(
    study: Study,
    out: Out,
    workers: Workers = None,
    tile_size: TileSize = None,
    scheduler: Scheduler = None,
    progress: Progress = ProgressFormat.BARS,
) -> None:
    """Simulate where the debris of the study's runout.sources goes. Needs only a DEM."""
    with open_console(progress) as console:
        result = landslip.compute_runout(
            study,
            out,
            workers=workers,
            tile_size=tile_size,
            scheduler=scheduler,
            progress=console.progress,
        )
        _print_outputs(console, result)


@app.command()
def factors(
    study: Study,
    out: Out,
    workers: Workers = None,
    tile_size: TileSize = None,
    scheduler: Scheduler = None,
    progress: Progress = ProgressFormat.BARS,
) -> None:
    """Write only the aligned factor rasters."""
    with open_console(progress) as console:
        result = landslip.factors(
            study,
            out,
            workers=workers,
            tile_size=tile_size,
            scheduler=scheduler,
            progress=console.progress,
        )
        _print_outputs(console, result)


@app.command()
def landuse(
    study: Study,
    year: Annotated[int, Option(help="The year to forecast.")],
    out: Out,
    workers: Workers = None,
    tile_size: TileSize = None,
    scheduler: Scheduler = None,
    progress: Progress = ProgressFormat.BARS,
) -> None:
    """Forecast only land use."""
    with open_console(progress) as console:
        result = landslip.landuse(
            study,
            year,
            out,
            workers=workers,
            tile_size=tile_size,
            scheduler=scheduler,
            progress=console.progress,
        )
        _print_outputs(console, result)


@app.command()
def predict(
    model: Annotated[Path, Argument(help="The `model` directory of a run.")],
    study: Study,
    out: Out,
    workers: Workers = None,
    tile_size: TileSize = None,
    scheduler: Scheduler = None,
    progress: Progress = ProgressFormat.BARS,
    report: Report = True,
) -> None:
    """Apply a saved model to another area or date."""
    with open_console(progress) as console:
        result = landslip.predict(
            model,
            study,
            out,
            workers=workers,
            tile_size=tile_size,
            scheduler=scheduler,
            progress=console.progress,
            report=report,
        )
        _print_outputs(console, result)


@app.command()
def classify(
    images: Annotated[list[Path], Argument(help="Scenes, images or band files.")],
    training: Annotated[Path, Option(help="Polygons or points of known classes.")],
    field: Annotated[str, Option(help="The column of `--training` with the class.")],
    out: Annotated[Path, Option(help="The map to write, a .tif file.")],
    method: Annotated[
        str, Option(help="`maximum-likelihood` or `random-forest`.")
    ] = "maximum-likelihood",
    validation: Annotated[Path | None, Option(help="Features to score the map on.")] = None,
    bands: Bands = None,
    seed: Seed = 0,
    workers: Workers = None,
    progress: Progress = ProgressFormat.BARS,
) -> None:
    """Map land cover from imagery, and assess its accuracy."""
    with open_console(progress) as console:
        result = landslip.classify(
            images,
            training=training,
            field=field,
            out=out,
            method=method,
            validation=validation,
            bands=_split_band_names(bands),
            seed=seed,
            workers=workers,
            progress=console.progress,
        )
        console.print_result(result, [note.to_dict() for note in result.notes])


@app.command()
def detect(
    before: Annotated[Path, Argument(help="The earlier scene.")],
    after: Annotated[Path, Argument(help="The later scene.")],
    out: Annotated[Path, Option(help="The polygons to write, a .gpkg file.")],
    training: Annotated[Path | None, Option(help="Examples of vegetation and bare soil.")] = None,
    field: Annotated[
        str | None, Option(help="The column of `--training` with the class. Default: `class`.")
    ] = None,
    dem: Annotated[Path | None, Option(help="A DEM, to exclude flat terrain.")] = None,
    date: Annotated[str | None, Option(help="The landslides' date, if the scene has none.")] = None,
    min_area: Annotated[float | None, Option(help="The smallest landslide, in m².")] = None,
    bands: Bands = None,
    seed: Seed = 0,
    workers: Workers = None,
    progress: Progress = ProgressFormat.BARS,
) -> None:
    """Detect new landslides between two images."""
    with open_console(progress) as console:
        result = landslip.detect(
            before,
            after,
            out=out,
            training=training,
            field=field,
            dem=dem,
            date=date,
            min_area=min_area,
            bands=_split_band_names(bands),
            seed=seed,
            workers=workers,
            progress=console.progress,
        )
        console.print_result(result, [note.to_dict() for note in result.notes])


@app.command()
def explain(
    out: Annotated[Path, Argument(help="The output directory of `run` or `predict`.")],
    x: Annotated[float, Option(help="The easting or longitude.")],
    y: Annotated[float, Option(help="The northing or latitude.")],
    crs: Annotated[
        str | None, Option(help="The CRS of x and y, such as EPSG:4326. Default: that of the maps.")
    ] = None,
) -> None:
    """Explain one location: its classes, factors, upslope sources and scenarios."""
    with open_console() as console:
        console.print_result(landslip.Result(out).explain_location(x, y, crs))


@app.command()
def clean(out: Annotated[Path, Argument(help="An output directory.")]) -> None:
    """Remove the cache of an output directory, and leave its results."""
    with open_console() as console:
        console.print_result(f"Freed {landslip.clean(out) / BYTES_PER_MB:,.0f} MB.")
