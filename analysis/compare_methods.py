"""Methods of one scenario: their CDFs, and their paired differences from a reference.

python analysis/compare_methods.py OUT_DIR REFERENCE RUN_DIR...
"""

import sys

from irslab.analysis import as_text, figures, load, paired
from irslab.analysis.canvas import save_figure
from irslab.analysis.tables import save_table

out, reference, *runs = sys.argv[1:]
results = load(*runs)

table = paired(results, reference)
print(as_text(table).to_string(index=False))
save_table(table, out, "paired")
save_figure(figures.cdf(results), out, "cdf")
