"""The map of a cell, shared by the report and by the environments' `render()`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Role: legend entry, marker, colour, size in points. Later roles are drawn on top.
NODES = {
    "cu": ("Cellular user", "o", "#0072B2", 4.0),
    "user": ("User", "o", "#0072B2", 4.0),
    "tx": ("D2D transmitter", ">", "#D55E00", 4.0),
    "rx": ("D2D receiver", "x", "#D55E00", 3.5),
    "irs": ("IRS", "s", "#009E73", 6.0),
    "bs": ("Base station", "^", "#000000", 7.0),
}
QUEUE_AREA = 60  # square points for each packet


def draw_cell(axes: Axes, nodes: Mapping[str, Sequence[Any]]) -> None:
    """Draws the nodes, each pair's link, and a line from each pair to the CU whose block it reuses.

    A pair on a block with no CU has the block's number, if there are several.

    `nodes` has the columns of `layout.parquet`: role, index, x_m, y_m, block, and maybe queued. The
    legend goes below the axes, so give their figure a constrained layout.
    """
    role, index, block = (np.asarray(nodes[name]) for name in ("role", "index", "block"))
    position_m = np.column_stack([nodes["x_m"], nodes["y_m"]])
    row_of = {node: row for row, node in enumerate(zip(role, index, strict=True))}

    def join(ends: list[tuple[Any, int]], **style: Any) -> None:
        if ends:
            gaps = np.full((len(ends), 1, 2), np.nan)
            path_m = np.concatenate([position_m[np.array(ends)], gaps], axis=1).reshape(-1, 2)
            axes.plot(*path_m.T, linewidth=0.7, zorder=1, **style)

    for name in [*(each for each in dict.fromkeys(role) if each not in NODES), *NODES]:
        label, marker, color, size = NODES.get(name, (name, "d", "0.4", 4.0))
        if name in role:
            x_m, y_m = position_m[role == name].T
            axes.plot(x_m, y_m, marker, color=color, markersize=size, label=label)
    transmitters = [row for row in np.flatnonzero(role == "tx") if ("rx", index[row]) in row_of]
    join([(row, row_of["rx", index[row]]) for row in transmitters], color=NODES["tx"][2])
    sending = [row for row in transmitters if block[row] >= 0]
    reuses = [(row, row_of["cu", block[row]]) for row in sending if ("cu", block[row]) in row_of]
    join(reuses, color="0.5", linestyle=":", label="Shared block")
    own_blocks = [row for row in sending if ("cu", block[row]) not in row_of]
    for row in own_blocks if block.max() > 0 else ():
        axes.annotate(
            block[row], tuple(position_m[row]), (2, 2), textcoords="offset points", size=6
        )
    if silent := sorted(set(transmitters) - set(sending)):
        style: dict[str, Any] = {
            "color": NODES["tx"][2],
            "markerfacecolor": "white",
            "markersize": 4,
        }
        axes.plot(*position_m[silent].T, ">", label="Silent transmitter", **style)
    if "queued" in nodes:
        areas = QUEUE_AREA * np.asarray(nodes["queued"])
        axes.scatter(nodes["x_m"], nodes["y_m"], areas, NODES["tx"][2], alpha=0.25, linewidths=0)
        axes.scatter(
            [], [], 2 * QUEUE_AREA, NODES["tx"][2], alpha=0.25, linewidths=0, label="Queue"
        )
    axes.set(xlabel="x (m)", ylabel="y (m)")
    axes.set_aspect("equal", adjustable="datalim")
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=3, frameon=False)
