"""A pipeline whose trials and job never end, under a short lease."""

from kfp import dsl

from tuneline.components import train, tune


@dsl.pipeline
def endless(experiment: str, code: str = "") -> None:
    job = {"options": '{"cpu": "10m"}', "code": code}
    trials = tune(experiment=experiment, trainer="sh -c 'sleep 3600' {slope} {units} {tag}", **job)
    for task in (trials, train(trainer="sleep 3600", **job)):
        task.set_env_variable("TUNELINE_LEASE_SECONDS", "60")
