#!/usr/bin/env bash
# Tests the AVX-512 source on a processor that has only AVX2. Elsewhere there is nothing to do.
set -euo pipefail
cd "$(dirname "$0")/.."

if [ "$(python -c 'from covey._simd._dispatch import supported; print(supported()[-1])')" = avx2 ]; then
  folder=$(mktemp -d)
  trap 'rm -rf "$folder"' EXIT
  CXXFLAGS="-include $PWD/ci/wide_vectors.h" python -m pip install -q --no-deps --target "$folder" . \
    -Csetup-args=-Doptimization=1
  COVEY_SIMD=emulated PYTHONPATH=$folder python -m pytest -q \
    tests/cluster tests/metrics tests/neighbors tests/test_differences.py tests/contract/test_inputs.py
fi
