"""ROC-AUC read from `churn_scores`, after init, train and score on each of five folds."""

import shutil
import tomllib

import numpy as np
import pandas as pd
import sqlalchemy as sa
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

from timing import CHURN, DATA, bench, measure, print_row


def main() -> None:
    specs = tomllib.loads((DATA / "datasets.toml").read_text())
    print_row("Data", "SQLite", "PostgreSQL", "Longest `churn train`, s", header=True)
    with bench() as (scratch, postgres):
        for name in ("telco", "bank"):
            id, label = specs[name]["id"], specs[name]["label"]
            rows = pd.read_csv(DATA / specs[name]["file"], dtype=str, keep_default_na=False)
            churned = (rows[label] == specs[name]["positive"]).to_numpy()
            splits = StratifiedKFold(5, shuffle=True, random_state=0).split(churned, churned)
            aucs, trainings = [], []
            for fold, (train, test) in enumerate(splits):
                rows.iloc[train].to_csv(scratch / "train.csv", index=False)
                rows.iloc[test].drop(columns=label).to_csv(scratch / "test.csv", index=False)
                project = ("--project", scratch / "project")
                measure(
                    CHURN, "init", scratch / "train.csv", "--id", id, "--label", label, *project
                )
                urls = [f"sqlite:///{scratch / 'project' / 'churn.db'}", postgres.new_database()]
                # Training is seeded, so the databases take turns at it and share the model.
                trainings.append(measure(CHURN, "train", *project, url=urls[fold % 2]).seconds)
                measure(CHURN, "promote", "v1", *project, url=urls[1 - fold % 2])
                for url in urls:
                    measure(CHURN, "score", scratch / "test.csv", *project, url=url)
                    engine = sa.create_engine(url, poolclass=sa.NullPool)
                    scores = pd.read_sql("SELECT * FROM churn_scores", engine, "customer_id")
                    if sorted(scores.index) != sorted(rows[id].iloc[test]):
                        raise SystemExit(f"Not one row for each customer in {name}, fold {fold}.")
                    probability = scores["churn_probability"][rows[id].iloc[test]]
                    aucs.append(roc_auc_score(churned[test], probability))
                shutil.rmtree(scratch / "project")
            means = np.reshape(aucs, (-1, 2)).mean(axis=0)
            print_row(name, *(f"{auc:.4f}" for auc in means), f"{max(trainings):.0f}")


if __name__ == "__main__":
    main()
