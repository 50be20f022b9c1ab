from covey._core._rows import Rows
from covey._core.arrays import Floats

def column_variances(rows: Rows) -> Floats: ...
