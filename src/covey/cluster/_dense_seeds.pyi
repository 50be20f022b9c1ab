from covey._core._rows import Rows
from covey._core.arrays import Floats
from covey.cluster._plusplus import Seeder

class DenseSeeder(Seeder):
    def __init__(self, rows: Rows, weights: Floats | None, trials: int, may_copy: bool) -> None: ...
