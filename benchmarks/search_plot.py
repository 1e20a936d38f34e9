"""Regret against steps, with a panel for each set of tasks."""

import matplotlib
import numpy as np
from matplotlib.figure import Figure

COLOURS = ("#0b57d0", "#999999", "#8c6d31", "#e69f00", "#d55e00", "#cc79a7", "#7b3294", "#009e73", "#56b4e9")


def draw(curves, path):
    """`curves[kind][way]` are regrets. The first way is drawn bold, and the first set has every way."""
    figure = Figure(figsize=(9, 4.3), layout="constrained")
    panels = figure.subplots(1, len(curves))
    for panel, (kind, ways) in zip(panels, curves.items(), strict=True):
        for place, (name, regrets) in enumerate(ways.items()):
            steps = np.linspace(1, regrets.shape[1], 120, dtype=int)
            style = {"linewidth": 2.6, "zorder": 3} if place == 0 else {"linewidth": 1.2}
            panel.plot(steps, regrets.mean(axis=0)[steps - 1], label=name, color=COLOURS[place], **style)
        panel.set(title=kind.__name__, xlabel="Training steps, over all trials", xlim=(0, steps[-1]))
        panel.set_ylim(top=0.8)
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
    panels[0].set_ylabel("Mean regret (lower is better)")
    figure.legend(handles=panels[0].lines, loc="outside lower center", ncols=3, frameon=False, fontsize=8.5)
    # The same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "tuneline"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
