from typing import Any

from covey._core._rows import Rows
from covey._core.arrays import Floats

def centred_products(rows: Rows, origin: Floats, of_rows: bool, arithmetic: str) -> Any: ...
