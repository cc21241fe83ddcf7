"""From stored runs to statistics, figures, tables and a report. Needs no torch or Ray."""

from irslab.analysis.curves import learning_curves, trials
from irslab.analysis.labels import labelled
from irslab.analysis.loading import Results, load
from irslab.analysis.statistics import cdf, details, estimates, gains, paired, summary
from irslab.analysis.tables import as_text

__all__ = [
    "Results",
    "as_text",
    "cdf",
    "details",
    "estimates",
    "gains",
    "labelled",
    "learning_curves",
    "load",
    "paired",
    "summary",
    "trials",
]
