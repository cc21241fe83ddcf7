"""Any measure against any setting.

python analysis/sweep_figure.py STUDY_DIR OUT_DIR num_cus outage
"""

import sys

from irslab.analysis import estimates, figures, load
from irslab.analysis.canvas import save_figure
from irslab.analysis.tables import save_table

study, out, setting, metric = sys.argv[1:]
results = load(study)

figure = figures.sweep(results, setting, metric=metric)
figure.axes[0].set_ylim(bottom=0)  # an ordinary matplotlib figure
print(*save_figure(figure, out, metric), sep="\n")
print(*save_table(estimates(results, metric, by=setting), out, metric), sep="\n")
