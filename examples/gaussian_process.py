"""Fit a Gaussian process to the fuel economy of 392 cars, by the gradient of its marginal likelihood.

The model is plain NumPy and SciPy, and its inputs are a car's weight and its model year. The data are the UCI Auto MPG
set, as mlxtend ships it. A quarter of the cars is held out.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from mlxtend.data import autompg_data
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.optimize import minimize

import tensorc


def covariance(logs, x, z):
    """`logs` are the logarithms of the length scales, the signal's deviation and the noise's."""
    gaps = (x[:, None] - z) / np.exp(logs[:-2])
    return np.exp(2 * logs[-2] - (gaps**2).sum(-1) / 2)


def factor(logs, x):
    return cho_factor(covariance(logs, x, x) + np.exp(2 * logs[-1]) * np.eye(len(x)), lower=True)


def loss(logs, x, y):
    """The negative logarithm of the marginal likelihood, but for a constant."""
    low = factor(logs, x)
    return y @ cho_solve(low, y) / 2 + np.log(np.diag(low[0])).sum()


@tensorc.compile
def predict(logs, x, y, new):
    """The mean and the deviation of a new measurement."""
    low, between = factor(logs, x), covariance(logs, x, new)
    explained = (solve_triangular(low[0], between, lower=True) ** 2).sum(0)
    return cho_solve(low, y) @ between, np.sqrt(np.exp(2 * logs[-2:]).sum() - explained)


def save_plot(cars, mpg, forecast, path):
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    for year, colour in ((71, "tab:blue"), (81, "tab:orange")):
        weights, near = np.linspace(1600, 5200, 100), abs(cars[:, 1] - year) <= 1
        mean, deviation = forecast(np.column_stack([weights, np.full(100, year)]))
        axes.scatter(cars[near, 0], mpg[near], 10, colour, label=f"cars of 19{year - 1} to 19{year + 1}")
        axes.plot(weights, mean, color=colour, label=f"forecast for 19{year}")
        axes.fill_between(weights, mean - 2 * deviation, mean + 2 * deviation, color=colour, alpha=0.2, linewidth=0)
    axes.set(xlabel="weight in pounds", ylabel="miles per gallon", title="The mean, and two deviations")
    axes.legend()
    figure.savefig(path, dpi=130)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("gaussian_process.png"), help="the plot to save")
    output = parser.parse_args(argv).output
    if not output.parent.is_dir():
        parser.error(f"there is no folder {output.parent}")

    cars, mpg = autompg_data()
    cars, held_out = cars[:, [3, 5]], np.arange(len(mpg)) % 4 == 0
    known, centre = cars[~held_out], mpg[~held_out].mean()
    x, y = (known - known.mean(0)) / known.std(0), mpg[~held_out] - centre

    fit = minimize(tensorc.value_and_grad(loss), np.ones(4), (x, y), jac=True, bounds=[(-3, 5)] * 4)

    def forecast(new):
        mean, deviation = predict(fit.x, x, y, (new - known.mean(0)) / known.std(0))
        return mean + centre, deviation

    mean, deviation = forecast(cars[held_out])
    errors = abs(mean - mpg[held_out])
    print(f"Fitted with {fit.nfev} gradients. On {held_out.sum()} held-out cars:")
    print(f"root mean square error {np.sqrt(np.mean(errors**2)):.2f} mpg, of a spread of {mpg[held_out].std():.2f}")
    print(f"within two deviations  {np.mean(errors < 2 * deviation):.0%}")
    save_plot(cars, mpg, forecast, output)
    print(f"Saved {output}")


if __name__ == "__main__":
    main()
