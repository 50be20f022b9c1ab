"""Progress through scikit-learn's callbacks, and through `verbose`."""

import pytest
from helpers import assert_identical, blobs
from listed import ESTIMATORS, having, outputs
from sklearn.base import clone
from sklearn.callback import FitCallback, ProgressBar
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

ITERATIVE = having("max_iter", "score")
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=ESTIMATORS)
each_iterative = pytest.mark.parametrize("estimator", ITERATIVE.values(), ids=ITERATIVE)
X = blobs(3000, 4, spread=0.5)
FEW = X[:400]


class Listener(FitCallback):
    """Records what it hears. At the end of each innermost task it returns `react(model so far)`."""

    def __init__(self, react=lambda model: False):
        self.heard, self.react = [], react

    def setup(self, estimator, context):
        self.heard.append("setup")

    def on_fit_task_begin(self, estimator, context):
        self.heard.append("(")

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.heard.append(")")
        return context.max_subtasks == 0 and self.react(fitted_estimator)

    def teardown(self, estimator, context):
        self.heard.append("teardown")


@each_iterative
def test_a_listener_hears_every_task_and_changes_nothing(estimator):
    scores = []
    listener = Listener(lambda model: scores.append(model.score(X)))
    model = clone(estimator).set_callbacks(listener).fit(X)
    assert (listener.heard[0], listener.heard[-1]) == ("setup", "teardown")
    assert listener.heard.count("(") == listener.heard.count(")") > len(scores) > 2
    assert scores[0] < max(scores) == pytest.approx(model.score(X), rel=0.05)
    assert_identical(outputs(model, X), outputs(clone(estimator).fit(X), X))


@each_iterative
def test_a_listener_can_stop_the_fit(estimator):
    model = clone(estimator).set_callbacks(Listener(lambda model: True)).fit(X)
    assert model.n_iter_ == 1 < clone(estimator).fit(X).n_iter_
    assert not hasattr(model, "labels_") or (model.labels_ == model.predict(X)).all()


@each_estimator
def test_an_interrupted_refit_leaves_the_earlier_model(estimator):
    def interrupt(model):
        raise KeyboardInterrupt

    model, listener = clone(estimator).fit(FEW), Listener(interrupt)
    before = outputs(model, FEW)
    with pytest.raises(KeyboardInterrupt):
        model.set_callbacks(listener).fit(FEW[:, :2])
    assert listener.heard[-1] == "teardown"
    assert_identical(outputs(model, FEW), before)


@each_estimator
def test_progress_bar(estimator, capsys):
    clone(estimator).set_callbacks(ProgressBar()).fit(FEW)
    shown = capsys.readouterr().out
    assert type(estimator).__name__ in shown
    assert "100%" in shown


@each_estimator
def test_a_pipeline_hands_its_progress_bar_down(estimator, capsys):
    make_pipeline(StandardScaler(), clone(estimator)).set_callbacks(ProgressBar(max_propagation_depth=None)).fit(FEW)
    assert f"{type(estimator).__name__} - fit" in capsys.readouterr().out


@each_estimator
def test_without_listeners_nothing_is_set_up_or_printed(estimator, capsys, monkeypatch):
    monkeypatch.setattr(type(estimator), "_init_callback_context", None, raising=False)
    clone(estimator).fit(FEW)
    assert capsys.readouterr().out == ""


@each_iterative
def test_verbose_prints_each_step(estimator, capsys):
    quiet = clone(estimator).fit(X)
    mixture = hasattr(estimator, "verbose_interval")
    options = {"verbose": 2, "verbose_interval": 1} if mixture else {"verbose": 1}
    loud = clone(estimator).set_params(**options).fit(X)
    assert capsys.readouterr().out.count("lower bound" if mixture else "inertia") >= loud.n_iter_
    assert_identical(outputs(loud, X), outputs(quiet, X))
