"""The study files that come with ppo-db. This module imports little, so that `sweep --help` can list them quickly."""

from pathlib import Path

SHIPPED_STUDIES = {path.stem: path for path in sorted(Path(__file__).with_name("shipped").glob("*.toml"))}
