"""The options that affect how a command runs, but not its results."""

from dataclasses import dataclass

from landslip.engine.progress import ProgressCallback
from landslip.errors import InputError

MIN_TILE_SIZE = 16
MAX_TILE_SIZE = 4096


@dataclass(frozen=True)
class ExecutionOptions:
    workers: int | None = None
    tile_size: int | None = None
    scheduler: str | None = None
    progress: ProgressCallback | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise InputError(
                f"--workers must be at least 1, got {self.workers}.", code="invalid-option"
            )
        if self.tile_size is not None and not MIN_TILE_SIZE <= self.tile_size <= MAX_TILE_SIZE:
            raise InputError(
                f"--tile-size must be between {MIN_TILE_SIZE} and {MAX_TILE_SIZE} cells, got "
                f"{self.tile_size}.",
                code="invalid-option",
            )
