"""Figures of results. Each function returns a matplotlib figure to adjust and to save."""

from irslab.analysis.figures.scenario import cdf, cell_map, comparison, quality_against_time
from irslab.analysis.figures.search import search_progress, search_settings
from irslab.analysis.figures.sweeps import sweep
from irslab.analysis.figures.training import learning

__all__ = [
    "cdf",
    "cell_map",
    "comparison",
    "learning",
    "quality_against_time",
    "search_progress",
    "search_settings",
    "sweep",
]
