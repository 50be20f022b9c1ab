"""What this installation runs with."""

from importlib.metadata import version

from covey._core.threads import thread_limit
from covey._simd._dispatch import active, supported

__version__ = version("covey")


def show_config() -> None:
    """Print covey's version, the instruction set in use and the number of threads."""
    print(f"covey {__version__}")
    print(f"instruction set: {active()} (available: {', '.join(supported())})")
    print(f"threads: {thread_limit()}")
    for package in ("numpy", "scipy", "scikit-learn"):
        print(f"{package}: {version(package)}")
