"""Ten PyMC models of everyday kinds and sizes, on simulated data. Each function fills the current `pm.Model`."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt


def hierarchical(rng):
    """Varying intercepts and slopes, at the size of the radon survey."""
    group, x = rng.integers(85, size=919), rng.integers(2, size=919)
    y = rng.normal(1.5, 0.3, 85)[group] - 0.7 * x + rng.normal(0, 0.7, 919)
    a, b = (
        pm.Normal(f"mean_{name}", 0, 10) + pm.HalfNormal(f"spread_{name}", 1) * pm.Normal(name, shape=85)
        for name in "ab"
    )
    pm.Normal("y", a[group] + b[group] * x, pm.Exponential("noise", 1), observed=y)


def logistic(rng):
    x = rng.normal(size=(2000, 20))
    y = rng.random(2000) < 1 / (1 + np.exp(-x @ rng.normal(size=20)))
    pm.Bernoulli("y", logit_p=pm.Normal("a", 0, 5) + x @ pm.Normal("b", 0, 2, shape=20), observed=y)


def negative_binomial(rng):
    x = rng.normal(size=(1000, 5))
    y = rng.poisson(rng.gamma(3, np.exp(1 + x @ rng.normal(0, 0.3, 5)) / 3))
    mean = pt.exp(pm.Normal("a", 0, 5) + x @ pm.Normal("b", shape=5))
    pm.NegativeBinomial("y", mu=mean, alpha=pm.Gamma("alpha", 2, 0.5), observed=y)


def mixture(rng):
    y = rng.normal(rng.choice([-3, 0, 4], 1000))
    means = pm.Normal("means", 0, 5, shape=3, transform=pm.distributions.transforms.ordered, initval=[-1, 0, 1])
    pm.NormalMixture("y", pm.Dirichlet("weights", np.ones(3)), means, pm.HalfNormal("scales", 2, shape=3), observed=y)


def gaussian_process(rng):
    x = np.sort(rng.uniform(0, 10, 100))[:, None]
    kernel = pm.HalfNormal("height", 2) ** 2 * pm.gp.cov.Matern52(1, pm.Gamma("length", 2, 1))
    y = np.sin(x[:, 0]) + rng.normal(0, 0.2, 100)
    pm.gp.Marginal(cov_func=kernel).marginal_likelihood("y", x, y, sigma=pm.HalfNormal("noise", 1))


def arma(rng):
    """ARMA(1, 1), whose errors come from a scan."""
    y = np.convolve(rng.normal(size=500), 0.6 ** np.arange(20))[:500]
    mean, phi, theta = pm.Normal("mean"), pm.Uniform("phi", -1, 1), pm.Uniform("theta", -1, 1)
    errors = pytensor.scan(
        lambda before, now, error, mean, phi, theta: now - (mean + phi * before + theta * error),
        [pt.as_tensor(y[:-1]), pt.as_tensor(y[1:])],
        pt.zeros(()),
        [mean, phi, theta],
        return_updates=False,
    )
    pm.Potential("y", pm.logp(pm.Normal.dist(0, pm.HalfNormal("noise", 2)), errors))


def lkj(rng):
    y = rng.normal(size=(500, 5)) @ rng.normal(size=(5, 5))
    factor, _, _ = pm.LKJCholeskyCov("factor", n=5, eta=2, sd_dist=pm.Exponential.dist(1, shape=5))
    pm.MvNormal("y", pm.Normal("mean", 0, 3, shape=5), chol=factor, observed=y)


def stochastic_volatility(rng):
    y = np.exp(np.cumsum(rng.normal(0, 0.05, 1000))) * rng.standard_t(8, 1000)
    walk = pm.GaussianRandomWalk("walk", sigma=pm.Exponential("step", 10), init_dist=pm.Normal.dist(), shape=1000)
    pm.StudentT("y", nu=pm.Exponential("nu", 0.1), sigma=pt.exp(walk), observed=y)


def item_response(rng):
    right = rng.random((100, 30)) < 1 / (1 + np.exp(rng.normal(size=30) - rng.normal(size=(100, 1))))
    ability, difficulty = pm.Normal("ability", shape=(100, 1)), pm.Normal("difficulty", 0, 2, shape=30)
    pm.Bernoulli("y", logit_p=pm.LogNormal("sharpness", 0, 0.5, shape=30) * (ability - difficulty), observed=right)


def softmax_regression(rng):
    x = rng.normal(size=(600, 8))
    y = np.argmax(x @ rng.normal(size=(8, 4)) + rng.gumbel(size=(600, 4)), axis=1)
    scores = pm.Normal("a", shape=4) + x @ pm.Normal("b", shape=(8, 4))
    pm.Categorical("y", p=pm.math.softmax(scores, axis=1), observed=y)


MODELS = {
    fill.__name__: fill
    for fill in (
        hierarchical, logistic, negative_binomial, mixture, gaussian_process, arma, lkj, stochastic_volatility,
        item_response, softmax_regression,
    )
}  # fmt: skip


def density(name, mode):
    """The function that NUTS calls, from one vector to the log-density and its gradient; and some points for it."""
    rng = np.random.default_rng(0)
    with pm.Model() as model:
        MODELS[name](rng)
    start = model.initial_point(0)
    middle = np.concatenate([np.ravel(start[value.name]) for value in model.continuous_value_vars])
    points = [middle + rng.normal(0, 0.3, middle.size) for _ in range(3)]

    def build():
        function = model.logp_dlogp_function(ravel_inputs=True, initial_point=start, mode=mode)._pytensor_function
        function.trust_input = True  # as NUTS sets it
        return function

    return build, points
