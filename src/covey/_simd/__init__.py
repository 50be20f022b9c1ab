"""The innermost vector loops, compiled once for each instruction set."""
