"""Run the timing benchmarks, each in a separate process, and print their Markdown tables."""

import subprocess
import sys
from pathlib import Path

from harness import create_parser

TOPICS = (
    "runs",
    "scenarios",
    "cluster",
    "predictors",
    "terrain",
    "hydrology",
    "runout",
    "inventory",
    "exposure",
    "slope_units",
    "explain",
    "layers",
    "tables",
    "estimators",
    "land_change",
    "imagery",
    "full_tile",
)


def run_topics() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("topics", nargs="*", help=f"any of {', '.join(TOPICS)} (default: all)")
    arguments = parser.parse_args()
    if unknown_topics := sorted(set(arguments.topics) - set(TOPICS)):
        parser.error(f"unknown topics {unknown_topics}; choose from {', '.join(TOPICS)}")

    flags = []
    if arguments.data:
        flags += ["--data", str(arguments.data)]
    if arguments.smoke:
        flags.append("--smoke")

    failed_topics = []
    for topic in arguments.topics or TOPICS:
        print(f"\n## {topic}\n", flush=True)
        script_path = Path(__file__).with_name(f"{topic}.py")
        if subprocess.call([sys.executable, script_path, *flags]):
            failed_topics.append(topic)
    if failed_topics:
        sys.exit(f"These benchmarks failed: {', '.join(failed_topics)}")


if __name__ == "__main__":
    run_topics()
