from covey._core._rows import Rows
from covey._core.arrays import Floats, Indices, Labels

def absorb_batch(
    rows: Rows, ids: Indices, labels: Labels, weights: Floats | None, centres: Floats, counts: Floats
) -> None: ...
def with_lost_digits(rounded: Floats, unrounded: Floats) -> Floats: ...
