cpp = meson.get_compiler('cpp')

# The vector layer: one source, one build for each instruction set.
instruction_sets = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-mavx2', '-mfma']
  # Clang would work out rows' addresses in vectors, only to take them apart again.
  plain_addresses = cpp.get_supported_arguments('-fno-slp-vectorize')
  instruction_sets += {
    'avx2': avx2,
    'avx512': avx2 + ['-mavx512f', '-mavx512dq', '-mavx512vl', '-mavx512bw'] + plain_addresses,
  }
endif

# No vector crosses a build's boundary, and GCC 12's own AVX-512 header sets off the other two.
quiet = cpp.get_supported_arguments(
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
  '_core/_changes': {},
  '_core/_csr': {},
  '_core/_rows': {},
  '_linalg/_moments': {},
  '_linalg/_cholesky': {},
  '_linalg/_gaussians': {},
  '_linalg/_scatter': {},
  '_linalg/_gram': {},
  '_linalg/_householder': {},
  '_linalg/_krylov': {},
  '_linalg/_lapack': {},
  '_linalg/_ordering': {},
  '_linalg/_products': {},
  '_linalg/_round_trip': {},
  '_linalg/_sparse_gram': {},
  '_linalg/_strips': {},
  '_linalg/_tridiagonal': {},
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
  '_spatial/_boxes': {},
  '_spatial/_keys': {},
  '_spatial/_projection': {},
  '_spatial/_gauge': {},
  '_spatial/_search': {},
  '_spatial/_meeting': {},
  '_spatial/_pairs': {},
  '_spatial/_tree_search': {},
  '_spatial/_proxy_search': {},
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
  'cluster/_merging': {},
  'cluster/_ward': {},
  'cluster/_condensed': {},
  'cluster/_chain': {},
  'cluster/_constrained': {},
  'cluster/_cf_tree': {},
  'cluster/_balls': {},
  'cluster/_messages': {},
  'covariance/_concentration': {},
  'ensemble/_bagging': {},
  'ensemble/_growing': {},
  'ensemble/_paths': {},
  'ensemble/_slices': {},
  'ensemble/_scoring': {},
  'manifold/_cells': {},
  'manifold/_descent': {},
  'manifold/_geodesics': {},
  'manifold/_patches': {},
  'manifold/_perplexity': {},
  'manifold/_placing': {},
  'manifold/_ranks': {},
  'metrics/_shared_sums': {},
  'metrics/_cluster_distances': {},
  'mixture/_em': {},
  'neighbors/_reachability': {},
  'semi_supervised/_steps': {},
  'svm/_kernel_rows': {},
  'svm/_smo': {},
}

cython = [meson.get_compiler('cython').cmd_array(), '-3', '--cplus', '--fast-fail']
checks = get_option('bounds_checks') ? 'True' : 'False'
cython_options = [
  '-I' + meson.project_source_root() / 'src',
  f'-Xboundscheck=@checks@,wraparound=False,initializedcheck=@checks@,cdivision=True,auto_pickle=False',
  '--shared=covey._simd._support',
]

# Cython's support code is compiled once, not into each module, which halves the time of a build.
support = custom_target(output: '_support.cpp', command: [cython, '--generate-shared=@OUTPUT@'])
py.extension_module('_support', support, limited_api: '3.11', install: true, subdir: 'covey/_simd')

fs = import('fs')
packages = {}
foreach path, _ : modules
  packages += {fs.parent(path): packages.get(fs.parent(path), []) + path}
endforeach

# Cython takes longer to start than to translate a module, so one run serves a whole package.
# Its modules may cimport from each other, and from the private packages before it.
common_declarations = ['_core/_builtins.pxd', '_spatial/_union.pxd']
foreach package, paths : packages
  inputs = []
  outputs = []
  declarations = common_declarations
  foreach path : paths
    inputs += path + '.pyx'
    outputs += fs.name(path) + '.cpp'
    declarations += fs.is_file(path + '.pxd') ? path + '.pxd' : []
  endforeach
  if package.startswith('_')
    common_declarations = declarations
  endif
  translated = custom_target(
    input: inputs,
    output: outputs,
    depend_files: declarations,
    command: [cython, cython_options, '@INPUT@', '-o', '@OUTDIR@'],
  )
  foreach i : range(paths.length())
    py.extension_module(
      fs.name(paths[i]),
      translated[i],
      kwargs: modules[paths[i]],
      include_directories: source_root,
      limited_api: '3.11',
      install: true,
      subdir: 'covey' / package,
    )
    py.install_sources(paths[i] + '.pyi', subdir: 'covey', preserve_path: true)
  endforeach
endforeach

py.install_sources(
  'py.typed',
  '__init__.py',
  '__main__.py',
  '_config.py',
  'image.py',
  '_core/__init__.py',
  '_core/arrays.py',
  '_core/base.py',
  '_core/conversion.py',
  '_core/detached.py',
  '_core/memory.py',
  '_core/outliers.py',
  '_core/params.py',
  '_core/progress.py',
  '_core/random.py',
  '_core/threads.py',
  '_core/validation.py',
  '_linalg/__init__.py',
  '_linalg/centred.py',
  '_linalg/eigen.py',
  '_linalg/inverse.py',
  '_linalg/sketch.py',
  '_linalg/symmetric.py',
  '_simd/__init__.py',
  '_spatial/__init__.py',
  '_spatial/axes.py',
  '_spatial/base.py',
  '_spatial/centres.py',
  '_spatial/flags.py',
  '_spatial/index.py',
  '_spatial/kernels.py',
  '_spatial/metrics.py',
  '_spatial/parts.py',
  '_spatial/proxies.py',
  '_spatial/tiles.py',
  '_switching/__init__.py',
  '_switching/agreement.py',
  '_switching/compare.py',
  '_switching/patch.py',
  '_switching/trial.py',
  'anomaly/__init__.py',
  'anomaly/_base.py',
  'anomaly/_centroid.py',
  'anomaly/_density.py',
  'anomaly/_reconstruction.py',
  'cluster/__init__.py',
  'cluster/_affinity_propagation.py',
  'cluster/_agglomerative.py',
  'cluster/_base_kmeans.py',
  'cluster/_birch.py',
  'cluster/_cf_views.py',
  'cluster/_connectivity.py',
  'cluster/_dbscan.py',
  'cluster/_density_tree.py',
  'cluster/_hdbscan.py',
  'cluster/_kmeans.py',
  'cluster/_lloyd.py',
  'cluster/_mean_shift.py',
  'cluster/_merge_tree.py',
  'cluster/_minibatch.py',
  'cluster/_partition.py',
  'cluster/_reachability_tree.py',
  'cluster/_seeding.py',
  'cluster/_similarity.py',
  'cluster/_spectral.py',
  'cluster/_ties.py',
  'covariance/__init__.py',
  'covariance/_distances.py',
  'covariance/_envelope.py',
  'covariance/_fast_mcd.py',
  'covariance/_min_cov_det.py',
  'decomposition/__init__.py',
  'decomposition/_axes.py',
  'decomposition/_kernel_pca.py',
  'decomposition/_likelihood.py',
  'decomposition/_pca.py',
  'distributed/__init__.py',
  'distributed/_blocks.py',
  'distributed/_dbscan.py',
  'distributed/_forest.py',
  'distributed/_kmeans.py',
  'distributed/_lazy.py',
  'distributed/_mixture.py',
  'distributed/_partition.py',
  'distributed/_pca.py',
  'distributed/_regions.py',
  'distributed/_seams.py',
  'distributed/_seeding.py',
  'distributed/_tasks.py',
  'ensemble/__init__.py',
  'ensemble/_iforest.py',
  'ensemble/_sklearn_trees.py',
  'manifold/__init__.py',
  'manifold/_affinities.py',
  'manifold/_alignment.py',
  'manifold/_classical_mds.py',
  'manifold/_distances.py',
  'manifold/_isomap.py',
  'manifold/_laplacian.py',
  'manifold/_lle.py',
  'manifold/_shares.py',
  'manifold/_spectral_embedding.py',
  'manifold/_trustworthiness.py',
  'manifold/_tsne.py',
  'metrics/__init__.py',
  'metrics/_centroids.py',
  'metrics/_labellings.py',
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
  'plot/__init__.py',
  'plot/_curves.py',
  'plot/_display.py',
  'plot/_maps.py',
  'plot/_mixture.py',
  'plot/_points.py',
  'plot/_scatters.py',
  'plot/_silhouette.py',
  'plot/_trees.py',
  'selection/__init__.py',
  'selection/_criteria.py',
  'selection/_eps.py',
  'selection/_select_k.py',
  'semi_supervised/__init__.py',
  'semi_supervised/_active.py',
  'semi_supervised/_cluster_labeler.py',
  'semi_supervised/_graphs.py',
  'semi_supervised/_labels.py',
  'semi_supervised/_leaps.py',
  'semi_supervised/_propagation.py',
  'semi_supervised/_rounds.py',
  'semi_supervised/_self_training.py',
  'svm/__init__.py',
  'svm/_one_class.py',
  'svm/_solver.py',
  subdir: 'covey',
  preserve_path: true,
)
