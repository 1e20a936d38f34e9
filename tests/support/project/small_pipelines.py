"""Pipelines of plain KFP steps, cheap enough to run many times."""

import os

from kfp import dsl

step = dsl.component(
    base_image=os.environ.get("TUNELINE_TEST_IMAGE", "python:3.12"), install_kfp_package=False
)


@step
def write(text: str, times: int) -> str:
    print("writing", text)
    return text * times


@dsl.pipeline(name="echo")
def echo(text: str, times: int = 1) -> str:
    return write(text=text, times=times).output


@step
def visit(folder: str) -> None:
    """Note its start and end in `visits`; wait while `hold` exists; fail if `fail` does."""
    import os
    import pathlib
    import time

    def note(word):
        with pathlib.Path(folder, "visits").open("a") as file:
            print(word, file=file)

    print("visiting with", os.environ.get("SOME_API_KEY"))
    note("start")
    try:
        while pathlib.Path(folder, "hold").exists():
            time.sleep(0.05)
        if pathlib.Path(folder, "fail").exists():
            raise RuntimeError("told to fail")
    finally:
        note("end")


@dsl.pipeline(name="visitor")
def visitor(folder: str) -> None:
    visit(folder=folder)


@step
def rest(seconds: int) -> None:
    import time

    time.sleep(seconds)


@dsl.pipeline(name="resting")
def resting(seconds: int) -> None:
    rest(seconds=seconds).set_caching_options(False)
