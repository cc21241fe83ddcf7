"""The first test episode of an online scenario: a figure over time, and the animated cell."""

import io

import numpy as np
from matplotlib import rc_context
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from irslab.analysis.canvas import RC, finish, panels, plain
from irslab.analysis.cell_map import draw_cell
from irslab.analysis.grouping import By
from irslab.analysis.labels import RATE
from irslab.analysis.lines import legend_of, lines_of
from irslab.analysis.loading import Results
from irslab.analysis.runs import Run
from irslab.analysis.scores import is_weighted
from irslab.analysis.statistics import scored_cells
from irslab.errors import IrslabError
from irslab.results.manifest import EPISODE, LAYOUT
from irslab.results.tables import read_table

SMOOTHING_SLOTS = 10
MAX_FRAMES, FRAME_MS, FRAME_DPI = 40, 250, 130


@rc_context(RC)
def over_time(results: Results, by: By = (), *, title: str = "") -> Figure:
    """Each method's rate over its last slots; with packets, also those queued, and those lost so
    far.

    A learner is shown by its first seed. Methods that met another episode are left out.
    """
    found = [cell for cell in scored_cells(results, by) if cell.first.folder.has(EPISODE)]
    if not found:
        raise IrslabError("no run has an episode: these scenarios have no time.slots")
    lines, note = lines_of([c for c in found if c.first.draw_ids[0] == found[0].first.draw_ids[0]])
    tables = [read_table(line.cells[0].first.folder, EPISODE).to_pandas() for line in lines]
    rate = "served_se" if "served_se" in tables[0] else tables[0].columns[2]
    has_weights = any(is_weighted(rate, cell.first) for cell in found)
    labels = {rate: f"Weighted rate\n({RATE})" if has_weights else f"Rate ({RATE})"}
    for table in tables:
        table[rate] = table[rate].rolling(SMOOTHING_SLOTS, min_periods=1).mean()
    if "packets_lost" in tables[0]:
        labels |= {"packets_queued": "Packets queued", "lost_so_far": "Packets lost so far"}
        tables = [table.assign(lost_so_far=table["packets_lost"].cumsum()) for table in tables]
    figure, all_axes = panels(len(labels), height_in=1.3 if len(labels) > 1 else 2.3)
    for axes, (column, label) in zip(all_axes, labels.items(), strict=True):
        for rank, (line, table) in enumerate(zip(lines, tables, strict=True)):
            every = max(1, len(table) // 4)
            marked = rank * every // len(lines), every
            axes.plot(table["time_s"], table[column], markevery=marked, lw=0.7, **line.style)
        axes.set_ylabel(label)
    all_axes[-1].set_xlabel("Time (s)")
    return finish(
        figure,
        results.records,
        title,
        legend_of(lines),
        [
            "first test episode",
            "first seed" * any(cell.split_by_training_seed() for cell in found),
            f"rate: mean of {SMOOTHING_SLOTS} slots",
            note,
        ],
    )


@rc_context(RC)
def animation(run: Run) -> bytes:
    """A GIF of who stands where, and shares with whom, in up to `MAX_FRAMES` slots spread over the
    episode.
    """
    nodes = read_table(run.folder, LAYOUT).to_pandas()
    slots = nodes["slot"].unique()
    figure, (axes,) = panels(height_in=4.0)
    figure.set_dpi(FRAME_DPI)
    canvas, frames = FigureCanvasAgg(figure), list[Image.Image]()
    low, high = (nodes[["x_m", "y_m"]].agg(end).to_numpy() for end in ("min", "max"))
    centre, reach = (low + high) / 2, 0.55 * max(*(high - low), 1)
    for slot in slots[:: -(-len(slots) // MAX_FRAMES)]:
        axes.clear()
        draw_cell(axes, nodes[nodes["slot"] == slot].to_dict("list"))
        axes.set_adjustable("box")
        axes.set(
            xlim=centre[0] + reach * np.array([-1, 1]), ylim=centre[1] + reach * np.array([-1, 1])
        )
        axes.set_title(plain(f"{run.name}, slot {slot}"))
        canvas.draw()
        figure.set_layout_engine("none")  # laid out once, so that the frames do not jump
        frames.append(Image.fromarray(np.array(canvas.buffer_rgba())[..., :3]))
    content = io.BytesIO()
    frames[0].save(
        content, "GIF", append_images=frames[1:], save_all=True, duration=FRAME_MS, loop=0
    )
    return content.getvalue()
