SUMS: dict[str, int]
