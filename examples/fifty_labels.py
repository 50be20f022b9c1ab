"""Classify digits from only 50 labels, chosen well."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

from covey.semi_supervised import ActiveLearner, ClusterLabeler

X, truth = load_digits(return_X_y=True)
(X, X_test), (truth, truth_test) = np.split(X, [1400]), np.split(truth, [1400])
classifier = LogisticRegression(max_iter=10_000)


def accuracy(y):
    return classifier.fit(X[y != -1], y[y != -1]).score(X_test, truth_test)


def only(rows):
    return np.where(np.isin(np.arange(len(X)), rows), truth, -1)


labeler = ClusterLabeler(50, random_state=0).fit(X)
answers = truth[labeler.representatives_]  # a person would look at these rows and give their labels
asker = ActiveLearner(classifier, oracle=lambda rows: truth[rows], batch_size=10, max_iter=5)
results = {
    "the first 50": accuracy(only(range(50))),
    "50 representatives": accuracy(only(labeler.representatives_)),
    "spread to their clusters": accuracy(labeler.spread(answers)),
    "without the farthest 1%": accuracy(labeler.spread(answers, percentile=99)),
    "representatives, and 50 asked for": asker.fit(X, only(labeler.representatives_)).score(X_test, truth_test),
    "all 1,400": accuracy(truth),
}
for name, score in results.items():
    print(f"{name:34}{score:.1%}")

_, (left, right) = plt.subplots(1, 2, figsize=(9, 2.6), width_ratios=[3, 2], layout="constrained")
digits = np.pad(X[labeler.representatives_].reshape(5, 10, 8, 8), [(0, 0), (0, 0), (1, 1), (1, 1)])
left.imshow(digits.swapaxes(1, 2).reshape(50, 100), cmap="Greys")
left.set(title="the representatives", xticks=[], yticks=[])
right.bar_label(right.barh(list(results), list(results.values()), color="#88CCEE"), fmt="{:.1%}", padding=-36)
right.set(title="accuracy", xticks=[], ylim=(5.6, -0.6))
plt.show()
