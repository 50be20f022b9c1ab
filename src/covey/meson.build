# The vector layer: one source, one build for each instruction set.
instruction_sets = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-mavx2', '-mfma']
  instruction_sets += {
    'avx2': avx2,
    'avx512': avx2 + ['-mavx512f', '-mavx512dq', '-mavx512vl', '-mavx512bw'],
  }
endif

# No vector crosses a build's boundary, and GCC 12's own AVX-512 header sets off the other two.
quiet = meson.get_compiler('cpp').get_supported_arguments(
  '-Wno-psabi',
  '-Wno-uninitialized',
  '-Wno-maybe-uninitialized',
)

vector_builds = []
foreach name, flags : instruction_sets
  vector_builds += static_library(
    'kernels_' + name,
    '_simd/kernels.cpp',
    cpp_args: flags + quiet + [f'-DCOVEY_TABLE=@name@_kernels', f'-DCOVEY_NAME="@name@"'],
    gnu_symbol_visibility: 'hidden',
  )
endforeach

# Each Cython module, with any C++ that it owns.
modules = {
  '_simd/_dispatch': {'sources': '_simd/cpu.cpp', 'link_with': vector_builds},
  '_core/_pool': {'sources': '_core/pool.cpp', 'dependencies': dependency('threads')},
  '_core/_arena': {},
  '_core/_csr': {},
  '_core/_rows': {},
  '_linalg/_moments': {},
  '_linalg/_cholesky': {},
  '_linalg/_gaussians': {},
  '_linalg/_scatter': {},
  '_spatial/_centres': {},
  '_spatial/_dense_centres': {},
  '_spatial/_sparse_centres': {},
  '_spatial/_tiles': {},
  '_spatial/_dense_tiles': {},
  '_spatial/_sparse_tiles': {},
  '_spatial/_kernel_tiles': {},
  '_spatial/_select': {},
  '_spatial/_copies': {},
  '_spatial/_kdtree': {},
  '_spatial/_keys': {},
  '_spatial/_projection': {},
  '_spatial/_gauge': {},
  '_spatial/_search': {},
  '_spatial/_meeting': {},
  '_spatial/_pairs': {},
  '_spatial/_tree_search': {},
  '_spatial/_table_search': {},
  '_spatial/_tile_search': {},
  '_spatial/_nearest': {},
  '_spatial/_within': {},
  '_spatial/_outgoing': {},
  '_spatial/_spanning': {},
  'cluster/_assignment': {},
  'cluster/_hamerly': {},
  'cluster/_yinyang': {},
  'cluster/_sums': {},
  'cluster/_plusplus': {},
  'cluster/_dense_seeds': {},
  'cluster/_sparse_seeds': {},
  'cluster/_batch_update': {},
  'cluster/_regions': {},
  'cluster/_prim': {},
  'cluster/_hierarchy': {},
  'cluster/_condense': {},
  'covariance/_concentration': {},
  'ensemble/_bagging': {},
  'ensemble/_growing': {},
  'ensemble/_paths': {},
  'ensemble/_slices': {},
  'ensemble/_scoring': {},
  'metrics/_cluster_distances': {},
  'mixture/_em': {},
  'neighbors/_reachability': {},
  'svm/_kernel_rows': {},
  'svm/_smo': {},
}

# Cython's support code is compiled once, not into each module, which halves the time of a build.
support = custom_target(
  output: '_support.cpp',
  command: [meson.get_compiler('cython').cmd_array(), '-3', '--cplus', '--generate-shared=@OUTPUT@'],
)
py.extension_module('_support', support, limited_api: '3.11', install: true, subdir: 'covey/_simd')

fs = import('fs')
foreach path, extras : modules
  py.extension_module(
    fs.name(path),
    path + '.pyx',
    kwargs: extras,
    cython_args: '--shared=covey._simd._support',
    include_directories: source_root,
    limited_api: '3.11',
    install: true,
    subdir: 'covey' / fs.parent(path),
  )
  py.install_sources(path + '.pyi', subdir: 'covey', preserve_path: true)
endforeach

py.install_sources(
  'py.typed',
  '__init__.py',
  '_config.py',
  '_simd/__init__.py',
  '_core/__init__.py',
  '_core/arrays.py',
  '_core/base.py',
  '_core/memory.py',
  '_core/outliers.py',
  '_core/params.py',
  '_core/progress.py',
  '_core/random.py',
  '_core/threads.py',
  '_core/validation.py',
  '_linalg/__init__.py',
  '_spatial/__init__.py',
  '_spatial/axes.py',
  '_spatial/base.py',
  '_spatial/centres.py',
  '_spatial/index.py',
  '_spatial/kernels.py',
  '_spatial/metrics.py',
  '_spatial/tiles.py',
  'anomaly/__init__.py',
  'anomaly/_base.py',
  'anomaly/_centroid.py',
  'anomaly/_density.py',
  'anomaly/_reconstruction.py',
  'cluster/__init__.py',
  'cluster/_base_kmeans.py',
  'cluster/_dbscan.py',
  'cluster/_density_tree.py',
  'cluster/_hdbscan.py',
  'cluster/_kmeans.py',
  'cluster/_lloyd.py',
  'cluster/_minibatch.py',
  'cluster/_reachability_tree.py',
  'cluster/_seeding.py',
  'cluster/_ties.py',
  'covariance/__init__.py',
  'covariance/_distances.py',
  'covariance/_envelope.py',
  'covariance/_fast_mcd.py',
  'covariance/_min_cov_det.py',
  'ensemble/__init__.py',
  'ensemble/_iforest.py',
  'ensemble/_sklearn_trees.py',
  'metrics/__init__.py',
  'metrics/_centroids.py',
  'metrics/_silhouette.py',
  'mixture/__init__.py',
  'mixture/_base.py',
  'mixture/_bayesian.py',
  'mixture/_covariances.py',
  'mixture/_gaussian.py',
  'mixture/_statistics.py',
  'neighbors/__init__.py',
  'neighbors/_base.py',
  'neighbors/_graphs.py',
  'neighbors/_lof.py',
  'neighbors/_nearest_neighbors.py',
  'svm/__init__.py',
  'svm/_one_class.py',
  'svm/_solver.py',
  subdir: 'covey',
  preserve_path: true,
)
