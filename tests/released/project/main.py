import os

import tuneline


@tuneline.run()
def cube(n):
    tuneline.report(n=n)
    if n == 3 and "WRITING" in os.environ:
        raise ValueError("not yet")
    return n**3


if __name__ == "__main__":
    cube.run_async_map([2, 3], id="of-main").wait()
