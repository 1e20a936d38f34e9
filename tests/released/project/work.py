import os
import time

import tuneline


class Refusal(Exception):
    pass


@tuneline.run(env={"NOTE": "stored"})
def square(n):
    print("squaring", n)
    if n == 3 and "WRITING" in os.environ:
        raise Refusal("not yet")
    return n * n, os.environ["NOTE"]


def bowl(x: float, shape, offset):
    tuneline.report(loss=100, layers=len(shape["layers"]))
    if x == 2 and "WRITING" in os.environ:
        print("held", flush=True)
        time.sleep(600)
    return (x - 2) ** 2 + offset


def fit(data, slope):
    with open(os.path.join(os.environ["TUNELINE_OUTPUT_DIR"], "slope"), "w") as file:
        file.write(str(slope))
    return evaluate(os.environ["TUNELINE_OUTPUT_DIR"], data)


def evaluate(model, data):
    with open(os.path.join(model, "slope")) as ours, open(os.path.join(data, "slope")) as true:
        return {"error": abs(float(ours.read()) - float(true.read()))}
