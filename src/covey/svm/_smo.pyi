from covey._core.arrays import Floats
from covey.svm._kernel_rows import KernelRows

PADDING: int

class Stepper:
    def __init__(
        self, rows: KernelRows, alpha: Floats, upper: Floats, gradient: Floats, diagonal: Floats, tolerance: float
    ) -> None: ...
    def run(self, most: int) -> int: ...
