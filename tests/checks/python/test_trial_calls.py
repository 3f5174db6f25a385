"""The trial reads what the script's calls are certain to run. A real run is the judge."""

import pytest

from tests.search.support import CHECK, publish, runs, versions
from tests.support.wheels import install_wheel

BASE = "def check(data, finite=True): pass"
PLOTS = """
import base
from base import check
READY = False
def mask(values=None):
    if values is None:
        return base.gone
def heatmap(data, values=None):
    if not data:
        raise ValueError
    return mask(values)
def guarded():
    try: base.gone
    except AttributeError: pass
    if hasattr(base, "gone"): base.gone
    hasattr(base, "gone") and base.gone
    [base.gone for _ in ()]
    for _ in (): base.gone
    return lambda: base.gone
def early(data):
    if len(data): return
    base.gone
def prepare():
    global READY
    READY = True
def flagged():
    if not READY: base.gone
def restoring():
    if not hasattr(base, "gone"): base.gone = 1
    base.gone
def lazily():
    import patches
    base.gone
def generator():
    yield base.gone
class Base:
    def __init__(self, metric): self.metric = metric
    def fit(self, data):
        if self.metric != "precomputed":
            check(data, force_all_finite=False)
class Model(Base):
    def __init__(self, metric="euclidean"): super().__init__(metric)
    def fit_predict(self, data): return self.fit(data)
    def set_params(self, **params):
        for name in params: setattr(self, name, params[name])
class Dispatching(Model):
    def __init__(self):
        super().__init__()
        if len("new"): self.fit = print
"""
FAILING = {
    "plots.heatmap([1])": "plots 1.0 needs `base.gone`, which base 2.0 lacks",
    "def main():\n    plots.mask()\nif __name__ == '__main__':\n    main()": "train.py:3",
    "model = plots.Model()\nmodel.fit_predict([1])": "keyword argument 'force_all_finite'",
}
WORKING = [
    "plots.heatmap([1], [0]); plots.heatmap([1], values=1); plots.heatmap(*[[1], 1])",
    "plots.heatmap([1], **{'values': 1}); plots.guarded(); plots.early([1]); plots.generator()",
    "plots.prepare(); plots.flagged(); plots.Dispatching().fit_predict(1)",
    "plots.Model('precomputed').fit(1); plots.Model(metric='pre' + 'computed').fit(1)",
    "m = plots.Model(); m.set_params(metric='precomputed'); m.fit(1)",
    "m = plots.Model(); [m][0].metric = 'precomputed'; m.fit(1)",
    "def change():\n    m.metric = 'precomputed'\nm = plots.Model(); [change][0](); m.fit(1)",
    "try: plots.mask()\nexcept AttributeError: pass\ndef unused(): plots.mask()",
    "import sys\nif len(sys.argv): sys.exit()\nplots.mask()",
    "plots.check = print\nplots.mask = print\nplots.heatmap([1])",
    "plots.restoring()",
    "plots.lazily()",
]


def with_plots(shell, *python, **options):
    venv = shell.venv(*python, **options)
    install_wheel(shell, venv, "base", "2.0", files={"base/__init__.py": BASE})
    files = {"plots.py": PLOTS, "patches.py": "import base\nbase.gone = 1"}
    install_wheel(shell, venv, "plots", files=files, requires=["base"])
    return venv


@pytest.mark.parametrize("python", ["3.6", "3.13"])
def test_a_call_that_is_certain_to_fail_is_an_error(shell, python):
    with_plots(shell, python)
    for script, words in FAILING.items():
        shell.write("train.py", f"import plots\n{script}")
        assert not runs(shell)
        fault = shell.check("train.py", only=CHECK).only_fault(CHECK)
        assert fault.severity == "error" and words in fault.text, script


def test_calls_that_get_past_the_missing_name_are_healthy(shell):
    with_plots(shell)
    for script in WORKING:
        shell.write("train.py", f"import plots\n{script}")
        assert runs(shell) and shell.check("train.py", only=CHECK).healthy, script


def test_the_printed_command_cures_both_calls(shell):
    venv, old = with_plots(shell, pip=True), "def check(data, force_all_finite=True): pass\n"
    publish(shell, "base", {"1.0": old + "gone = 1", "1.5": BASE + "\ngone = 1"})
    shell.write("requirements.txt", "plots==1.0")
    shell.write("train.py", "import plots\nplots.heatmap([1])\nplots.Model().fit([1])")
    command = shell.check("train.py", only=CHECK).only_fault(CHECK).command
    outcome = shell.run(f"{command} --yes")
    assert outcome.succeeded and runs(shell) and versions(venv)["base"] == "1.0", outcome
