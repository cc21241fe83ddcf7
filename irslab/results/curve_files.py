"""The learning curve of a method that was trained elsewhere."""

import csv
import io
from pathlib import Path
from typing import Any

import numpy as np

from irslab.errors import IrslabError
from irslab.storage.directory import file_at

MEASURES = ("validation_score", "reward")
COLUMNS = ("steps", *MEASURES, "seconds", "loss")


def read_curve(source: Any) -> dict[str, np.ndarray]:
    """The `COLUMNS` of a CSV or Parquet file, or of anything that makes a DataFrame, in order of
    steps. Those that it lacks are NaN.
    """
    import pandas as pd

    where = f"curve: {source}" if isinstance(source, str | Path) else "curve"
    try:
        if not isinstance(source, str | Path):
            table = pd.DataFrame(source)
        else:
            folder, name = file_at(source)
            content = io.BytesIO(folder.read(name))
            if name.lower().endswith(".parquet"):
                table = pd.read_parquet(content)
            else:
                table = pd.read_csv(content, sep=None, engine="python", encoding="utf-8-sig")
        table = table.rename(columns=lambda name: "_".join(str(name).lower().split())).dropna(
            how="all"
        )
        if "steps" not in table or not set(MEASURES) & set(table):
            raise ValueError(
                f"it needs the column steps, and {' or '.join(MEASURES)}; it has {', '.join(table)}"
            )
        table = table.reindex(columns=COLUMNS).astype(float).sort_values("steps")
    except (ValueError, TypeError, OSError, csv.Error) as error:
        raise IrslabError(f"{where}: {error}") from None
    steps = table["steps"].to_numpy()
    if not (len(steps) and (steps >= 0).all() and (steps % 1 == 0).all() and np.diff(steps).all()):
        raise IrslabError(f"{where}: its steps must be different whole numbers, from 0 up")
    return {name: column.to_numpy() for name, column in table.astype({"steps": int}).items()}
