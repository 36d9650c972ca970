"""Whole models."""

import re

import pytest
from numpy.testing import assert_allclose

pm = pytest.importorskip("pymc")

import tensorc.pytensor  # noqa: E402, F401
from benchmarks.pymc_models import MODELS, density  # noqa: E402
from tests.pytensor.test_operations import REFERENCE  # noqa: E402
from tests.scripts import ROOT, python  # noqa: E402


@pytest.mark.parametrize("name", MODELS)
def test_a_model_has_the_density_and_gradient_of_pytensor_with_no_host_call(name):
    build, points = density(name, "TENSORC")
    ours, theirs = build(), density(name, REFERENCE)[0]()
    for point in points:
        for got, want in zip(ours(point), theirs(point), strict=True):
            assert_allclose(got, want, rtol=1e-8, atol=1e-8, equal_nan=False)
    constants = [cell[0] for cell in ours.vm.inputs[1:]]
    assert ours.vm.jit_fn.lower(point, *constants).explain().host_calls == 0


@pytest.mark.filterwarnings("error::tensorc.pytensor.HostCallWarning")
def test_the_scalar_operations_of_pymc_are_compiled():
    with pm.Model() as model:
        pm.Rice("y", pm.HalfNormal("nu"), 1, observed=[0.5, 2.0])
    ours, theirs = (model.compile_fn(model.dlogp(), mode=mode) for mode in ("TENSORC", REFERENCE))
    assert_allclose(ours({"nu_log__": 0.3}), theirs({"nu_log__": 0.3}))


def test_the_example_samples_and_plots(tmp_path, capsys):
    from examples import pymc_cars

    pymc_cars.main(["--draws", "500", "--output", str(tmp_path / "posterior.png")])
    slope, *_, r_hat = map(float, re.search(r"^mean_slope (.*)", capsys.readouterr().out, re.MULTILINE)[1].split())
    assert -1 < slope < -0.85 and r_hat < 1.05  # least squares with an intercept for each year gives -0.91
    assert (tmp_path / "posterior.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_chains_in_other_processes_find_a_known_posterior(start):
    options = dict(chains=2, cores=2, mp_ctx=start, random_seed=0, compile_kwargs={"mode": "TENSORC"})
    with pm.Model():
        pm.Normal("y", pm.Normal("x"), observed=pm.Data("data", [1.0, 2.0, 3.0]))
        trace = pm.sample(1000, tune=300, **options)
        predicted = pm.sample_posterior_predictive(trace, random_seed=0, compile_kwargs={"mode": "TENSORC"})
    assert_allclose([trace.posterior.x.mean(), trace.posterior.x.std()], [1.5, 0.5], atol=0.06)
    assert_allclose(predicted.posterior_predictive.y.var(), 1.25, atol=0.1)


def test_the_code_of_the_manual_runs(tmp_path):
    (code,) = re.findall(r"^```py\n(.*?)^```", (ROOT / "docs/pytensor.md").read_text(), re.DOTALL | re.MULTILINE)
    (tmp_path / "page.py").write_text(code + "print('done')")
    assert python(tmp_path / "page.py").endswith("done\n")
