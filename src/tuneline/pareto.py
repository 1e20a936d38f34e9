"""Ranking by several losses at once. One vector beats another if it is nowhere higher, and not the same."""

import math
from collections.abc import Sequence
from operator import le

Vector = tuple[float, ...]


def layers(vectors: Sequence[Vector]) -> list[list[int]]:
    """The places of those that nothing beats, then of those that only they beat, and so on, each sorted."""

    def beaten(vector: Vector, layer: list[int]) -> bool:
        return any(vectors[n] != vector and all(map(le, vectors[n], vector)) for n in reversed(layer))

    found: list[list[int]] = []
    for place in sorted(range(len(vectors)), key=vectors.__getitem__):
        if layer := next((layer for layer in found if not beaten(vectors[place], layer)), None):
            layer.append(place)
        else:
            found.append([place])
    return found


def ranks(vectors: Sequence[Vector]) -> list[tuple[int, float]]:
    """Each one's layer, and how crowded it is there, as in NSGA-II. Lower is better."""
    found: dict[int, tuple[int, float]] = {}
    for depth, layer in enumerate(layers(vectors)):
        room = dict.fromkeys(layer, 0.0)
        for losses in zip(*(vectors[place] for place in layer), strict=True):
            values, places = zip(*sorted(zip(losses, layer, strict=True)), strict=True)
            for before, place, after in zip(values, places[1:], values[2:], strict=False):
                room[place] += (after - before) / (values[-1] - values[0] or 1)
            room[places[0]] = math.inf
        found |= {place: (depth, -room[place]) for place in layer}
    return [found[place] for place in range(len(vectors))]
