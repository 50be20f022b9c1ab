from covey._core.arrays import Floats

class Reduction:
    diagonal: Floats
    beside: Floats  # with a zero at the end
    def __init__(self, matrix: Floats) -> None: ...
    def restore(self, vectors: Floats) -> Floats: ...
