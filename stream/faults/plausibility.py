"""Whether a disturbance at one site alone came from the grid or from the instrument.

The grid is connected, so a deep sag reaches the other PMUs. But they may be far away, so the site's own
phasors have a say too: a short circuit shifts angles and touches the healthy phases, while a blown fuse
or a wrong gain changes nothing but the channels that it hits.
"""

import numpy as np

from phasorwatch.stream.arrays import Ints
from phasorwatch.stream.faults.location import GridModel
from phasorwatch.stream.faults.view import View
from phasorwatch.stream.voltage.disturbance import NORMAL_BAND

_STIRRED = 0.6  # of a bus's threshold
_SURE_TO_SEE = 3.0  # times a bus's threshold


def instrument_fault(view: View, lasting: bool, model: GridModel | None, nodes: Ints | None) -> str | None:
    """The cause, or None for a real disturbance."""
    site = int(view.deviation.argmax())
    others = ~np.isnan(view.ratios).all(axis=0) & (np.arange(len(view.moved)) != site)
    magnitude_change = np.nan_to_num(np.abs(view.ratios[:, site] - 1))
    if magnitude_change.max() < NORMAL_BAND or not others.any() or view.moved.sum() > 1:
        return None
    # A neighbour that saw a fiftieth of it is a witness; one that merely drifted is not.
    if (view.deviation > np.maximum(_STIRRED * view.threshold, view.deviation[site] / 50))[others].any():
        return None

    least = 3 * _STIRRED * view.threshold[site]
    turned = np.nan_to_num(np.abs(np.angle(view.during[:, site] * view.before[:, site].conj()))) > 2 * least
    one_channel = bool(view.three_phase[site]) and ((magnitude_change > least) | turned).sum() == 1
    unseen = (one_channel or not turned.any()) and (others.sum() > 1 or (lasting and one_channel))
    if not unseen and model is not None and nodes is not None and nodes[site] >= 0:
        column = np.abs(model.impedances(nodes[[site]])[0])
        drop = np.nan_to_num(abs(view.sequences[1, site]), nan=abs(np.nanmean(view.ratios[:, site]) - 1))
        expected = drop * column[nodes] / column[nodes[site]] / np.sqrt(3)
        unseen = bool((expected > _SURE_TO_SEE * view.threshold)[others & (nodes >= 0)].any())
    return None if not unseen else "blown_fuse" if one_channel and lasting else "unseen_by_neighbours"
