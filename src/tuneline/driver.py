"""The process that carries out a run: `python -m tuneline.driver RUN_ID`."""

import sys

from tuneline.jobs.driver.loop import main

if __name__ == "__main__":
    sys.exit(main())
