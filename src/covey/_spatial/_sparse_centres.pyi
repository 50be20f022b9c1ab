from covey._core.arrays import Floats
from covey._spatial._centres import CentreSearch

class SparseSearch(CentreSearch):
    def distances(self, out: Floats) -> None: ...
