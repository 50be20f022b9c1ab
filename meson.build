project(
  'covey',
  'cpp',
  'cython',
  version: '0.1.0',
  license: 'BSD-3-Clause',
  meson_version: '>=1.11',
  default_options: ['buildtype=release', 'cpp_std=c++17'],
)

py = import('python').find_installation(pure: false)
source_root = include_directories('src')

# Compensated sums, and equal results on every instruction set, need unfused arithmetic.
add_project_arguments('-ffp-contract=off', '-fno-math-errno', language: 'cpp')
add_project_arguments('-D_USE_MATH_DEFINES', language: 'cpp')  # M_PI and its like, on Windows

subdir('src/covey')
