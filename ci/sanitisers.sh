#!/usr/bin/env bash
# Runs the tests on instrumented builds, which it keeps in build/sanitisers. It needs GCC on Linux.
#   ci/sanitisers.sh memory    AddressSanitizer, UndefinedBehaviorSanitizer and Cython's bounds checks
#   ci/sanitisers.sh threads   ThreadSanitizer
# Further arguments go to pytest, in place of the usual choice of tests.
set -euo pipefail
cd "$(dirname "$0")/.."

kind=${1:-}
case $kind in
  memory)
    runtime=asan
    setup=("-Db_sanitize=address,undefined" -Dbounds_checks=true)
    tests=(--ignore tests/distributed --ignore tests/plot)  # these two have no kernels of their own
    ;;
  threads)
    runtime=tsan
    setup=(-Db_sanitize=thread)
    # The files are named because Polars, which others import, crashes under this sanitiser.
    tests=(tests/contract/test_processors.py tests/core/test_{core,detached,eigen}.py)
    tests+=(tests/cluster/test_{dbscan,hdbscan}.py)
    tests+=(-k "not (test_processors and not thread_count and not python_threads) and not normal_exit")
    ;;
  *)
    echo "Usage: $0 memory|threads [arguments for pytest]" >&2
    exit 2
    ;;
esac
shift
[ $# -eq 0 ] || tests=("$@")

folder=$PWD/build/sanitisers/$kind
python3 -m venv "$folder/venv"
export PATH=$folder/venv/bin:$PATH
pip install -q meson-python Cython ninja scipy
CXXFLAGS="-g1 -fno-omit-frame-pointer" pip install -q --no-build-isolation ".[test]" -Cbuild-dir="$folder/build" \
  -Csetup-args=-Doptimization=1 -Csetup-args=-Db_lundef=false "${setup[@]/#/-Csetup-args=}"

# CPython frees little at exit, so tests/contract/test_resources.py looks for leaks instead.
# With wide red zones, NumPy's blocks are aligned, and what an Arena hands out ends where its block does.
export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:redzone=64
export UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 TSAN_OPTIONS=halt_on_error=1
export OMP_NUM_THREADS=3 OPENBLAS_NUM_THREADS=1  # BLAS's threads are not instrumented
preload="$(g++ -print-file-name=lib$runtime.so) $(g++ -print-file-name=libstdc++.so)"
# GCC's run-time libraries need addresses that a randomised layout may take.
setarch -R env LD_PRELOAD="$preload" python -m pytest -q --capture=sys -m "not native" "${tests[@]}"
