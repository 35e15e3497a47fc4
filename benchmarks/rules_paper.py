"""The authors' preset under their protocol: 60% of rows to train, 20% to validate, 20% to test."""

import argparse
import time

import numpy as np
from sklearn.model_selection import KFold

import steadfit
from benchmarks.tables import load_table

PUBLISHED = {
    "Housing": "0.485 to 0.497",
    "Electrical": "0.006",
    "Wine": "0.652 to 0.676",
    "Power plant": "3.573 to 3.675",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", default=["Wine", "Power plant"], choices=PUBLISHED)
    parser.add_argument("--folds", type=int, default=5, help="run only the first so many folds")
    parser.add_argument("--max-epochs", type=int, help="stop sooner than the authors' 10,000")
    options = parser.parse_args()
    for name in options.tables:
        features, target = load_table(name)
        folds = list(KFold(5, shuffle=True, random_state=0).split(features))[: options.folds]
        scores = []
        for train, test in folds:
            # The preset validates on a quarter of its rows, and the budget counts the others.
            n_rules = int(0.75 * len(train)) // (10 * features.shape[1] + 10)
            model = steadfit.ClusterwiseRegressor(
                n_rules, preset="paper", max_epochs=options.max_epochs
            )
            began = time.process_time()
            model.fit(features.iloc[train], target.iloc[train])
            errors = model.predict(features.iloc[test]) - target.iloc[test].to_numpy()
            scores.append(np.sqrt(np.mean(errors**2)))
            print(
                f"{name}: K = {n_rules}, {len(model.loss_curve_)} epochs, RMSE {scores[-1]:.4g}, "
                f"{time.process_time() - began:.0f} CPU s"
            )
        print(f"{name}: {np.mean(scores):.4g} over {len(folds)} folds; published {PUBLISHED[name]}")


if __name__ == "__main__":
    main()
