"""A sampler of the project's own, which a driver cannot import."""

import optuna


class Climbing(optuna.samplers.RandomSampler):
    """Counts its suggestions, and the trials that end. `ballast` makes it too large to store often."""

    def __init__(self, ballast=b"", stop_at=None, fail_at=None):
        super().__init__(seed=0)
        self.asked, self.ended = 0, []
        self.ballast, self.stop_at, self.fail_at = ballast, stop_at, fail_at

    def sample_independent(self, study, trial, param_name, param_distribution):
        if param_name != "x":
            return super().sample_independent(study, trial, param_name, param_distribution)
        if trial.number == self.fail_at:
            raise RuntimeError("out of ideas")
        if trial.number == self.stop_at:
            study.stop()
        self.asked += 1
        study.set_user_attr("calls", study.user_attrs.get("calls", 0) + 1)
        return (self.asked + study.user_attrs["calls"] + len(self.ended)) / 1000

    def after_trial(self, study, trial, state, values):
        self.ended.append(state)
