"""The solver for large inputs: screen on a bracket, solve what is left, and check the bracket."""

from dataclasses import replace

from steadfit.influence._kernel._bracket import MARGIN, Bracket, Sample
from steadfit.influence._kernel._dinkelbach import Selection, iterate
from steadfit.influence._kernel._screen import Screen
from steadfit.influence._kernel._terms import Terms

_MAX_SCREENS = 16
# With Numba already loaded, screening the undecided rows again pays from this many.
_RESCREEN_FROM = 30_000


def solve_screened(
    terms: Terms, total: float, k: int, start: float = 0.0, offset: float = 0.0
) -> Selection:
    """The result of `iterate`, usually from a single pass over the rows.

    If the reduced problem's η and cutoff lie in the bracket, every row placed inside scores
    above the cutoff and every row ruled out scores below it. The set then holds the top k scores
    of all rows at its own ratio, which is the condition for the global optimum.
    """
    sample = Sample(terms, k)
    interval, margin, n_steps = sample.estimate_ratio(total, offset, start), MARGIN, 0
    for _ in range(_MAX_SCREENS):
        bracket = sample.bracket(*interval, margin)
        screen = Screen(terms, bracket)
        if not 0 < k - screen.n_inside <= screen.n_undecided:
            margin *= 4
            continue
        best = _solve_undecided(screen, sample, bracket, terms.n_rows, total, offset)
        n_steps += best.n_steps
        if not bracket.holds_ratio(best):
            # This ratio is a real set's, so the pass served as a step of the iteration.
            start, interval = best.ratio, sample.above(best.ratio)
        elif not bracket.holds_cutoff(best):
            margin *= 4
        else:
            return replace(best, rows=screen.complete(best.rows), n_steps=n_steps)
    best = iterate(*terms.take(), total, k, start, offset)
    return replace(best, n_steps=n_steps + best.n_steps)


def _solve_undecided(
    screen: Screen, sample: Sample, bracket: Bracket, n_rows: int, total: float, offset: float
) -> Selection:
    """The best completion of the rows inside. Its `rows` are places among the undecided."""
    n_wanted = sample.k - screen.n_inside
    dropped: list[tuple[list[float], int]] = []
    if screen.n_undecided > max(2 * n_wanted, n_rows // 32):
        # No bracket separates identical rows, but only the first of them can be chosen.
        common = sample.common_pairs(bracket)
        counts = screen.drop_copies(common, n_wanted)
        dropped = list(zip(common.tolist(), counts.tolist(), strict=True))
    rest = screen.undecided_terms()
    total, offset = total - screen.inside_c, offset + screen.inside_w
    middle = (bracket.eta_low + bracket.eta_high) / 2
    if _RESCREEN_FROM <= rest.n_rows <= n_rows // 2 and not dropped:
        best = solve_screened(rest, total, n_wanted, middle, offset)
    else:
        best = iterate(*rest.take(), total, n_wanted, middle, offset)
    also_tied = sum(count for (w, c), count in dropped if w + best.eta * c == best.cutoff)
    return replace(best, n_tied=best.n_tied + also_tied)
