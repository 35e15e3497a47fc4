"""The compiled walk over sets of units, which factorises each block of I − H as it descends."""

import numpy as np

from steadfit._core.jit import compiled
from steadfit._core.types import Floats, Ints


@compiled(reorder_sums=True)
def walk(
    basis: Floats,
    groups: Ints,
    group_share: Floats,
    rows_left: Ints,
    starts: Ints,
    score_sums: Floats,
    score_needed: float,
    limits: Floats,
    vectors: Floats,
    suspects: Ints,
    work: float,
) -> tuple[int, float]:
    """Fill `suspects` with the sets that may flip the sign. Returns their count and the work left.

    Units come by falling score, and unit i holds rows starts[i]:starts[i + 1]. After d rows have
    left, vectors[d] is x, y and one minus the leverage. Negative work means an unfinished walk.
    """
    needed, tolerance, least_room = limits[0], limits[1], limits[2]
    size, n_units, width = suspects.shape[1], len(starts) - 1, basis.shape[0]
    chosen, depths = np.zeros(size, np.intp), np.zeros(size + 1, np.intp)
    scores, losses, rooms = np.zeros(size + 1), np.zeros(size + 1), np.ones(size + 1)
    factor = np.zeros((len(vectors), starts[n_units]))
    hat, inverses = np.zeros(starts[n_units]), np.zeros(len(vectors))
    place, unit, found = 0, 0, 0
    has_single_rows = starts[n_units] == n_units
    while work >= 0:
        end = unit + size - place
        if end > n_units or scores[place] + score_sums[end] - score_sums[unit] < score_needed:
            if place == 0:
                break
            place -= 1
            for row in range(starts[chosen[place]], starts[chosen[place] + 1]):
                rows_left[groups[row]] += 1
            unit = chosen[place] + 1
            continue
        is_last = place == size - 1
        if is_last and has_single_rows and rooms[place] >= least_room:
            # Nearly all sets end here: pass over the rows that plainly fall short.
            first, depth, room, gap = unit, depths[place], rooms[place], needed - losses[place]
            while unit < n_units:
                x, y, pivot = (
                    vectors[depth, 0, unit],
                    vectors[depth, 1, unit],
                    vectors[depth, 2, unit],
                )
                if not (room * pivot >= least_room and room * (gap * pivot - x * y) > tolerance):
                    break
                unit += 1
            work -= unit - first
            if unit > first:
                continue
        stop = starts[unit + 1] if is_last else starts[n_units]
        depth, loss, room = depths[place], losses[place], rooms[place]
        for row in range(starts[unit], starts[unit + 1]):
            rows_left[groups[row]] -= 1
            # The last row of a group is fitted exactly, and its removal changes nothing.
            if rows_left[groups[row]] == 0 or room < least_room:
                continue
            x, y, pivot = vectors[depth, 0, row], vectors[depth, 1, row], vectors[depth, 2, row]
            room *= pivot
            if room < least_room:
                continue
            inverse = 1 / pivot
            loss += x * y * inverse
            # Unsigned indices spare the test for negative ones, so that these loops vectorise.
            low, high = np.uintp(row + 1), np.uintp(stop)
            share, group = group_share[row], groups[row]
            for other in range(low, high):
                hat[other] = share * group_share[other] * (group == groups[other])
            for column in range(width):
                own = basis[column, row]
                for other in range(low, high):
                    hat[other] += own * basis[column, other]
            for earlier in range(depth):
                own = factor[earlier, row] * inverses[earlier]
                for other in range(low, high):
                    hat[other] += own * factor[earlier, other]
            inverses[depth] = inverse
            for other in range(low, high):
                step = hat[other] * inverse
                factor[depth, other] = hat[other]
                vectors[depth + 1, 0, other] = vectors[depth, 0, other] + step * x
                vectors[depth + 1, 1, other] = vectors[depth, 1, other] + step * y
                vectors[depth + 1, 2, other] = vectors[depth, 2, other] - step * hat[other]
            work -= (stop - row) * (2 + (width + depth) / 8)
            depth += 1
        work -= 5
        chosen[place] = unit
        if is_last:
            for row in range(starts[unit], starts[unit + 1]):
                rows_left[groups[row]] += 1
            if not (room >= least_room and (needed - loss) * room > tolerance):
                if found == len(suspects):
                    return found, -1.0
                for each in range(size):
                    suspects[found, each] = chosen[each]
                found += 1
        else:
            scores[place + 1] = scores[place] + score_sums[unit + 1] - score_sums[unit]
            place += 1
            depths[place], losses[place], rooms[place] = depth, loss, room
        unit += 1
    return found, work
