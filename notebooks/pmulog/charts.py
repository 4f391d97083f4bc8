"""The look of the notebooks' charts and tables."""

from typing import Any, Literal

import matplotlib.pyplot as plt
import polars as pl
from matplotlib import rcsetup, ticker
from matplotlib.axes import Axes

# Okabe and Ito's colours, which serve with any colour vision.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#b8a800"]

STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.prop_cycle": rcsetup.cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "figure.constrained_layout.use": True,
    "figure.figsize": (10, 3.4),
    "grid.color": "#e8eaee",
    "legend.frameon": False,
    # A name from a recording may hold dollar signs.
    "text.parse_math": False,
}


def use_style() -> None:
    plt.rcParams.update(STYLE)
    pl.Config.set_tbl_rows(25).set_tbl_cols(-1).set_tbl_width_chars(200).set_fmt_str_lengths(120)


def chart(title: str, x: str, y: str = "", log: Literal["", "x", "y", "xy"] = "") -> Axes:
    """Empty axes with their labels. Logarithmic ones are numbered plainly."""
    _, axes = plt.subplots()
    axes.set(title=title, xlabel=x, ylabel=y)
    for name in log:
        axes.set(**{f"{name}scale": "log"})
        axis = axes.xaxis if name == "x" else axes.yaxis
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter(ticker.StrMethodFormatter("{x:,g}"))
        axis.set_minor_formatter(ticker.NullFormatter())
    return axes
