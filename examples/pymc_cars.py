"""How a car's weight bears on its fuel economy, year by year: a hierarchical model, sampled by PyMC on tensorc.

Each model year has its own intercept and slope, which are drawn from common distributions. The data are the 392 cars of
the UCI Auto MPG set, as mlxtend ships it.
"""

import argparse
from pathlib import Path

import arviz
import numpy as np
import pymc as pm
from matplotlib.figure import Figure
from mlxtend.data import autompg_data

import tensorc.pytensor  # noqa: F401  (it registers the mode)


def build():
    features, mpg = autompg_data()
    weight, (years, year) = np.log(features[:, 3]), np.unique(features[:, 5].astype(int), return_inverse=True)
    with pm.Model(coords={"year": 1900 + years}) as model:
        level = pm.Normal("level", pm.Normal("mean_level", 3, 1), pm.HalfNormal("level_spread", 0.5), dims="year")
        # The slopes differ little, and NUTS samples such a group better by its standardised offsets.
        offsets = pm.HalfNormal("slope_spread", 0.2) * pm.Normal("offset", dims="year")
        slope = pm.Deterministic("slope", pm.Normal("mean_slope", 0, 2) + offsets, dims="year")
        expected = level[year] + slope[year] * (weight - weight.mean())
        pm.Normal("log_mpg", expected, pm.HalfNormal("noise", 0.5), observed=np.log(mpg))
    return model


def plot(posterior, path):
    figure = Figure(figsize=(10, 4), layout="constrained")
    panels = {
        "Miles per gallon at the mean weight": np.exp(posterior.level),
        "% of mpg per % of weight": posterior.slope,
    }
    for axes, (title, draws) in zip(figure.subplots(1, 2), panels.items()):
        axes.violinplot(draws.values.reshape(-1, len(draws.year)), draws.year.values, showextrema=False, widths=0.8)
        axes.set(title=title, xlabel="Model year")
    figure.savefig(path)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--output", type=Path, default=Path("pymc_cars.png"))
    options = parser.parse_args(arguments)
    with build():
        trace = pm.sample(
            options.draws, chains=2, cores=2, target_accept=0.9, random_seed=0, compile_kwargs={"mode": "TENSORC"}
        )
    print(arviz.summary(trace, ["mean_level", "level_spread", "mean_slope", "slope_spread", "noise"]).to_string())
    plot(trace.posterior, options.output)
    print(f"Saved {options.output}")


if __name__ == "__main__":
    main()
