"""How a stored experiment is drawn."""

from collections.abc import Iterator
from typing import Literal

from irslab.config.base import Settings, Unused


class Figure(Settings):
    """One figure. `x` and `group` are dotted settings, such as `scenario.num_cus`.

    `sweep` plots the mean score against `x`; `curve` plots the columns `y` of the learning curves
    against steps; `cdf` plots the distribution of the score over draws. There is a line for each
    method and each combination of the values of `group`.
    """

    kind: Literal["sweep", "curve", "cdf"]
    title: str = ""
    x: str | None = None
    y: tuple[Literal["validation_score", "reward", "running_mean_reward"], ...] = (
        "validation_score",
    )
    group: tuple[str, ...] = ()
    log_x: bool = False

    def unused(self) -> Iterator[Unused]:
        for key, kinds in {"x": ["sweep"], "y": ["curve"], "log_x": ["sweep", "curve"]}.items():
            if self.kind not in kinds:
                yield Unused(key, "kind", f"a figure of kind {' or '.join(kinds)}")
