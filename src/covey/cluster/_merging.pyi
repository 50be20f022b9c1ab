from covey._core.arrays import Floats, Labels

NOT_FINITE: str

class Clusters: ...

def merge_all(clusters: Clusters) -> tuple[Labels, Labels, Floats]: ...
