from collections.abc import Callable

from covey._core._rows import Rows
from covey._spatial._copies import Copies
from covey._spatial._search import Search

class Canberra: ...
class Caller: ...

class ProxySearch(Search):
    def __init__(
        self,
        rows: Rows,
        copies: Copies,
        keys: Rows,
        keys_of: Callable[[Rows], Rows],
        slack: float,
        kind: type[Canberra | Caller],
        argument: float | Callable[..., float],
    ) -> None: ...
