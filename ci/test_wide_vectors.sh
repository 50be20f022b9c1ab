#!/usr/bin/env bash
# Tests the AVX-512 source on a processor that has only AVX2. Elsewhere there is nothing to do.
# It needs meson, ninja and Cython.
set -euo pipefail
cd "$(dirname "$0")/.."

if [ "$(python -c 'from covey._simd._dispatch import supported; print(supported()[-1])')" = avx2 ]; then
  folder=$(mktemp -d)
  trap 'rm -rf "$folder"' EXIT
  # Only one module holds vector code, so a copy of the installed package gets that one built anew.
  CXXFLAGS="-include $PWD/ci/wide_vectors.h" meson setup -Doptimization=1 "$folder/build" >/dev/null
  ninja -C "$folder/build" --quiet src/covey/_dispatch.abi3.so
  cp -r "$(python -c 'import covey; print(*covey.__path__)')" "$folder"
  cp "$folder/build/src/covey/_dispatch.abi3.so" "$folder/covey/_simd"
  COVEY_SIMD=emulated PYTHONPATH=$folder python -m pytest -q --quick
fi
