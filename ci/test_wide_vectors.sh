#!/usr/bin/env bash
# Tests the AVX-512 source on a processor that has only AVX2. Elsewhere there is nothing to do.
# It needs meson, ninja and Cython.
set -euo pipefail
cd "$(dirname "$0")/.."

if [ "$(python -c 'from covey._simd._dispatch import supported; print(supported()[-1])')" = avx2 ]; then
  folder=$(mktemp -d)
  trap 'rm -rf "$folder"' EXIT
  # Only one module holds vector code. A copy of the installed package gets it anew, with the emulated build alone.
  alone="-Dbaseline_kernels=avx2_kernels -Davx512_kernels=avx2_kernels"
  CXXFLAGS="-include $PWD/ci/wide_vectors.h $alone" meson setup -Doptimization=1 "$folder/build" >/dev/null
  cp -r "$(python -c 'import covey; print(*covey.__path__)')" "$folder"
  (
    cd "$folder/build"
    objects=$(ninja -t inputs src/covey/_dispatch.abi3.so | grep '\.o$' | grep -v 'baseline\|avx512')
    ninja --quiet $objects
    c++ -shared $objects -o ../covey/_simd/_dispatch.abi3.so
  )
  COVEY_SIMD=emulated PYTHONPATH=$folder python -m pytest -q --quick
fi
