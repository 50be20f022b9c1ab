from covey._core._rows import Rows
from covey._core.arrays import Floats

def sparse_products(rows: Rows) -> Floats: ...
