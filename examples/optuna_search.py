"""Tunes two settings with Optuna, and stops the runs that fall behind.

python examples/optuna_search.py
"""

import optuna

import ppo_db

TRIALS, STEPS = 20, 30_000


def objective(trial: optuna.Trial) -> float:
    scores: list[float] = []

    def report(update: ppo_db.Update) -> None:
        if update.row["eprew"] is not None:  # It is None until an episode has ended.
            scores.append(update.row["eprew"])
            trial.report(scores[-1], update.row["n_updates"])
            if trial.should_prune():
                update.stop()

    run = ppo_db.train(
        f"runs/{trial.study.study_name}/{trial.number}",
        env="CartPole-v1",
        lr=trial.suggest_float("lr", 1e-5, 1e-2, log=True),
        ent_coeff=trial.suggest_float("ent_coeff", 0, 0.05),
        num_timesteps=STEPS,
        callback=report,
        quiet=True,
    )
    if run.interrupted:
        raise KeyboardInterrupt
    if run.state == "stopped":
        raise optuna.TrialPruned
    return scores[-1]


if __name__ == "__main__":
    pruner = optuna.pruners.MedianPruner(n_startup_trials=2, n_warmup_steps=3)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0), pruner=pruner)
    study.optimize(objective, TRIALS)
    print(study.best_params)
