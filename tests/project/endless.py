"""A pipeline whose trials and job never end, under a short lease."""

from kfp import dsl

from tuneline.components import train, tune


@dsl.pipeline
def endless(experiment: str, code: str = "") -> None:
    job = {"trainer": "sh -c 'sleep 3600'", "options": '{"cpu": "10m"}', "code": code}
    for task in (tune(experiment=experiment, **job), train(**job)):
        task.set_env_variable("TUNELINE_LEASE_SECONDS", "60")
