"""What the source may import. import-linter cannot read Cython, so this reads it too."""

import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "src" / "covey"
pytestmark = pytest.mark.skipif(not PACKAGE.exists(), reason="reads the source")

# The estimator protocol, and nothing that computes.
FROM_SCIKIT_LEARN = {
    "sklearn": {"config_context", "get_config"},
    "sklearn.base": {
        "BaseEstimator",
        "ClassNamePrefixFeaturesOutMixin",
        "ClassifierMixin",
        "ClusterMixin",
        "DensityMixin",
        "MetaEstimatorMixin",
        "OutlierMixin",
        "TransformerMixin",
        "clone",
        "is_classifier",
        "is_outlier_detector",
    },
    "sklearn.callback": {"CallbackSupportMixin", "with_callbacks"},
    "sklearn.exceptions": {"ConvergenceWarning", "DataConversionWarning", "NotFittedError"},
    "sklearn.utils": {"Tags", "check_random_state", "get_tags"},
    "sklearn.utils.metadata_routing": {"UNUSED", "MetadataRouter", "MethodMapping", "process_routing"},
    "sklearn.utils.multiclass": {"check_classification_targets"},
    "sklearn.utils.metaestimators": {"available_if"},
    "sklearn.utils.validation": {"check_array", "check_is_fitted", "check_memory", "column_or_1d", "validate_data"},
}

IMPORT = re.compile(r"^\s*(?:from ([\w.]+) c?import (\([^)]*\)|.*)|c?import ([\w.]+))", re.MULTILINE)


def imports():
    """Yield each source file, a module that it imports, and the names that it takes."""
    for path in PACKAGE.rglob("*"):
        if path.suffix in (".py", ".pyx", ".pxd"):
            for source, names, whole in IMPORT.findall(path.read_text()):
                yield path.relative_to(PACKAGE), source or whole, set(re.findall(r"\w+|\*", names)) or {"*"}


def test_only_the_protocol_comes_from_scikit_learn():
    used = {}
    for path, module, names in imports():
        # One file shows covey's trees in scikit-learn's containers.
        if module.startswith("sklearn") and not (module.startswith("sklearn.tree") and path.stem == "_sklearn_trees"):
            used.setdefault(module, set()).update(names)
    assert used == FROM_SCIKIT_LEARN


def test_kernels_import_down_the_layers():
    contract = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"][0]
    depth = {name.strip(): i for i, layer in enumerate(contract["layers"]) for name in layer.split(":")}
    edges = {
        (path.parts[0], module.split(".")[1])
        for path, module, _ in imports()
        if path.suffix != ".py" and module.startswith("covey.")
    }
    assert ("cluster", "_simd") in edges
    assert [(source, target) for source, target in edges if depth[source] > depth[target]] == []
