from covey._core.arrays import Floats, Indices

class Bagging:
    def __init__(
        self, n: int, size: int, d: int, n_columns: int, bootstrap: bool, weights: Floats | None, n_trees: int = 1
    ) -> None: ...
    def for_seed(self, seed: int) -> tuple[int, Indices, Indices]: ...
