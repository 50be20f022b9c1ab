from typing import overload

from covey._core.arrays import Data, Labels

@overload
def elimination_order(matrix: Data) -> tuple[Labels, int]: ...
@overload
def elimination_order(matrix: Data, most_visits: float) -> tuple[Labels, int] | None: ...
