"""The whole pipeline on the skewed images: fine-tune on one part, then fit heads on the rest.

CRT refits a class-balanced head on the fine-tuning rows. DFR averages sparse logistic heads
over balanced subsets of the held-out rows; its penalty is fixed, as tuning it needs groups.
The backbone is trained once, and the seeds vary the heads.
"""

import argparse

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.subgroup_cases import Case
from benchmarks.subgroups_raw import embedded_case, flying_images
from steadfit.subgroups import Embedder, PrototypeEnsembleClassifier

DFR_SUBSETS = 10


def dfr(case: Case, cells: np.ndarray, seed: int) -> np.ndarray:
    rng, scaler = np.random.default_rng(seed), StandardScaler().fit(case.X)
    pools = [np.flatnonzero(cells == cell) for cell in np.unique(cells)]
    margins = np.zeros(len(case.X_test))
    for _ in range(DFR_SUBSETS):
        rows = np.concatenate([rng.choice(pool, min(map(len, pools)), False) for pool in pools])
        head = LogisticRegression(l1_ratio=1, solver="liblinear", random_state=seed)
        head.fit(scaler.transform(case.X[rows]), case.y[rows])
        margins += head.decision_function(scaler.transform(case.X_test))
    return head.classes_[(margins > 0).astype(int)]


def ours(case: Case, seed: int, groups: np.ndarray | None = None) -> np.ndarray:
    head = PrototypeEnsembleClassifier(random_state=seed)
    return head.fit(case.X, case.y, groups).predict(case.X_test)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning-rows", type=int, default=2_100, help="drawn from the train split")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    with flying_images() as labels:
        table = pd.read_csv(labels)
        table["path"] = [labels.parent / path for path in table.path]
        tuning = table[table.split == "train"].sample(options.tuning_rows, random_state=0)
        held_out = table[table.split != "train"]
        classes, codes = np.unique(tuning.label.tolist(), return_inverse=True)
        pretrained = Embedder("images")
        tuned = pretrained.finetune(tuning.path, codes, len(classes), np.random.default_rng(0))
        seen = tuned.embed(tuning.path).vectors
        case = embedded_case(tuned, held_out, ["path"], "subclass")
        frozen = embedded_case(pretrained, held_out, ["path"], "subclass")

    crt = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced", max_iter=999))
    heads = {
        "the backbone's own head": lambda _: classes[tuned.predict_proba(case.X_test).argmax(1)],
        "CRT": lambda _: classes[crt.fit(seen, codes).predict(case.X_test)],
        "DFR, groups hidden": lambda seed: dfr(case, case.y, seed),
        "ours, groups hidden": lambda seed: ours(case, seed),
        "ours, hidden, no fine-tuning": lambda seed: ours(frozen, seed),
        "DFR, groups given": lambda seed: dfr(case, case.groups, seed),
        "ours, groups given": lambda seed: ours(case, seed, case.groups),
    }
    print(f"{len(tuning):,} rows to fine-tune, {len(case.y):,} held out, {len(case.y_test):,} test")
    for name, predict in heads.items():
        runs = [predict(seed) for seed in range(options.seeds)]
        worst = np.mean([case.worst_group(run) for run in runs])
        average = 100 * np.mean([run == case.y_test for run in runs])
        print(f"{name:30} worst group {worst:5.1f}   average {average:5.1f}", flush=True)


if __name__ == "__main__":
    main()
