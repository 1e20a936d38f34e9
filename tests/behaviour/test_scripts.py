"""A function sees what it would see if its script called it. Each test runs a real script."""

import gzip
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path
from textwrap import dedent

import pytest

import tuneline

SHOW = "def show(value):\n    import json\n    print('RESULT', json.dumps(value))\n"


def write(files):
    for name, text in {"pyproject.toml": "", "shown.py": SHOW, **files}.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(dedent(text))


def python(*args, **env):
    """What the script passed to `show`."""
    done = subprocess.run([sys.executable, *args], capture_output=True, text=True, env=os.environ | env)
    assert done.returncode == 0, done.stderr
    return [json.loads(line[7:]) for line in done.stdout.splitlines() if line.startswith("RESULT ")]


OPTIONS = """
    import argparse, dataclasses, os, pathlib
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=1)
    args = parser.parse_args()
    SCALE = 1
    TABLE = {"depth": 1}
    COMPUTED = int("1")
    FROM_FLAGS = int("1")
    MODE = None
    HERE = pathlib.Path(__file__).parent
    IN_TASK = "TUNELINE_TASK_INDEX" in os.environ

    class Defaults:
        width = 1

    @dataclasses.dataclass
    class Config:
        rate: float = 1.0

    config = Config()

    def depth(table=TABLE):
        return table["depth"]

    def activation():
        return "relu"

    def configure(mode):
        global MODE, LATE
        MODE = LATE = mode
"""


def test_modules_are_as_the_script_left_them(backend):
    script = """
        import sys
        import options, early, tuneline
        from shown import show

        def prepare():
            options.SCALE = options.COMPUTED = 10
            options.config.rate = 0.5
        prepare()
        options.TABLE["depth"] = 3
        options.Defaults.width = 4
        options.ADDED = [5]
        options.args.epochs += 1
        options.activation = lambda: "gelu"
        options.configure("fast")
        setattr(options, "FROM_" + "FLAGS", 6)
        import late, model

        job = tuneline.run(model.look).run_async()
        show([model.look(), job.result(), job.status().warnings])
    """
    model = """
        import sys
        import early, late, options as o

        def look():
            return {
                "same": [o.args.epochs, o.SCALE, o.COMPUTED, o.depth(), o.Defaults.width, o.config.rate,
                         o.ADDED, o.activation(), o.MODE, o.LATE, o.FROM_FLAGS, early.TWICE, late.TWICE,
                         sys.argv[1:]],
                "own": [o.IN_TASK, str(o.HERE)],
            }
    """
    derived = "from options import SCALE\nTWICE = 2 * SCALE\n"
    write(
        {"run.py": script, "options.py": OPTIONS, "model.py": model, "early.py": derived, "late.py": derived}
    )
    [[direct, task, warnings]] = python("run.py", "--epochs", "30")
    expected = [31, 10, 10, 3, 4, 0.5, [5], "gelu", "fast", "fast", 6, 2, 20, ["--epochs", "30"]]
    assert task["same"] == direct["same"] == expected
    assert task["own"][0] is True
    assert task["own"][1] != direct["own"][1]
    assert warnings == []


def test_what_cannot_travel_is_named_and_no_secret_is_stored():
    script = """
        import logging, logging.handlers, os, sys, threading
        import options, tuneline
        from shown import show

        def tweak(config):
            config["rate"] = 2
        tweak(options.CONFIG)
        options.ARGS = {"token": sys.argv[2]}
        options.LOCK = threading.Lock()
        options.LOGIN = {"with": os.environ["MY_API_KEY"]}
        logging.root.addHandler(logging.handlers.MemoryHandler(1))
        guard = threading.Lock()

        @tuneline.run
        def look():
            return options.CONFIG["rate"], sys.argv[1:]

        @tuneline.run
        def guarded():
            return guard.locked()

        job = look.run_async()
        show([job.result(), job.status().warnings])
        try:
            guarded()
        except tuneline.InputError as error:
            show(str(error))
    """
    write({"run.py": script, "options.py": "CONFIG = dict(rate=1)\nLOCK = LOGIN = None\n"})
    store = Path("../store").resolve()
    [value, warnings], refusal = python(
        "run.py", "--token", "s3cret-of-argv", MY_API_KEY="s3cret-of-env", TUNELINE_STORE=str(store)
    )
    assert value == [1, ["--token", "***"]]
    names = [
        "options.ARGS",
        "options.LOCK",
        "options.LOGIN",
        "MemoryHandler",
        "sys.argv",
        "options.CONFIG['rate'] is 1",
    ]
    assert [sum(name in warning for warning in warnings) for name in names] == [1] * len(warnings)
    assert "guarded uses it as guard" in refusal
    assert not [path for path in store.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()]


def test_a_package_run_with_dash_m_keeps_its_imports_files_and_source_lines(backend):
    script = """
        import argparse, inspect, pathlib
        import tuneline
        from shown import show

        def divide(x):
            return x / 0

        @tuneline.run
        def train(fail):
            from . import sibling
            parser = argparse.ArgumentParser()
            parser.add_argument("--epochs", type=int)
            beside = pathlib.Path(__file__).with_name("note.txt").read_text()
            source = inspect.getsource(divide)
            return divide(1) if fail else [parser.parse_args().epochs, sibling.N, beside, source]

        from . import sibling
        sibling.N = 7
        batch = train.run_async_map([False, True], tasks_per_pod=2)
        pathlib.Path("pkg/note.txt").write_text("edited")
        value, error = batch.results(return_exceptions=True)
        show([value, error.__notes__[0]])
    """
    write({"pkg/__init__.py": "", "pkg/train.py": script, "pkg/sibling.py": "N = 1", "pkg/note.txt": "sent"})
    [[value, trace]] = python("-m", "pkg.train", "--epochs", "3")
    assert value == [3, 7, "sent", "def divide(x):\n    return x / 0\n"]
    assert 'pkg/train.py", line 7, in divide\n    return x / 0\n' in trace
    assert "tuneline/jobs" not in trace


POOLS = """
    import concurrent.futures, dataclasses, functools, multiprocessing
    import tuneline
    from shown import show

    OFFSET = 100

    @functools.cache
    def square(n):
        return n * n + OFFSET

    @dataclasses.dataclass
    class Row:
        n: int

    class Rows:
        def __getitem__(self, n):
            return Row(square(n))

    def negate(n):
        return -n

    @tuneline.run
    def train(method, given):
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
            calls = [(square, 2), (Rows().__getitem__, 3), (given, 4)]
            return [pool.submit(*call).result() for call in calls]

    methods = ["fork", "spawn", "forkserver"]
    results = train.run_async_map([(each, negate) for each in methods], tasks_per_pod=3).results()
    show([each == [104, Row(109), -4] for each in results])
"""


def test_process_pools_get_the_helpers_of_a_script_with_no_guard(backend):
    write({"run.py": POOLS})
    assert python("run.py") == [[True] * 3]
    assert len(tuneline.list_runs()) == 1


def test_a_notebook_has_pools_and_source_lines_and_its_kernels_arguments_stay_behind():
    failing = """
        import sys
        @tuneline.run
        def fails():
            raise ValueError(sys.argv[1:])
        try:
            fails()
        except ValueError as error:
            show([str(error), error.__notes__[0]])
    """
    # As IPython does it: each cell is compiled under a name that only `linecache` knows.
    kernel = """
        import linecache, os, sys, types
        sys.modules["kernel"] = sys.modules["__main__"]
        main = sys.modules["__main__"] = types.ModuleType("__main__")
        main.In, main.get_ipython = [], None
        for number in "12":
            text, name = open(f"{number}.cell").read(), f"/tmp/ipykernel_{os.getpid()}/{number}.py"
            linecache.cache[name] = (len(text), None, text.splitlines(True), name)
            main.In.append(text)
            exec(compile(text, name, "exec"), vars(main))
    """
    write(
        {
            "kernel.py": kernel,
            "1.cell": POOLS.replace('"fork", ', "").replace(', "forkserver"', ""),
            "2.cell": failing,
        }
    )
    pools, [text, trace] = python("kernel.py", "-f", "connection.json")
    assert (pools, text) == ([True], "[]")
    assert 'File "2.py", line 5, in fails\n    raise ValueError(sys.argv[1:])' in trace


def test_a_module_that_submits_as_it_is_imported_is_refused_in_the_task():
    script = """
        import tuneline
        def train(x):
            return x
        tuneline.tune("run:train", {"x": tuneline.Choice([1])}, minimize="loss", algorithm="grid")
    """
    write({"run.py": script})
    assert (
        "under if __name__"
        in subprocess.run([sys.executable, "run.py"], capture_output=True, text=True).stderr
    )
    assert len(tuneline.list_runs()) == 1


def test_logging_and_library_switches_are_set_up_once(backend):
    script = """
        import logging, sys
        import numpy, helper, tarfile, tuneline
        from shown import show

        logging.basicConfig(level=logging.INFO, format="<%(name)s> %(message)s",
                            handlers=[logging.StreamHandler(), logging.FileHandler("train.log")])
        logging.getLogger("chatty").setLevel(logging.ERROR)
        numpy.seterr(divide="raise")
        tarfile.ENCODING = "latin-1"

        @tuneline.run(reuse_workers=True)
        def train():
            logging.getLogger("trainer").info("loss=0.5")
            logging.getLogger("chatty").warning("hidden")
            helper.log.info("once")
            return numpy.geterr()["divide"], tarfile.ENCODING

        batch = train.run_async_map([(), ()], max_concurrent=1, tasks_per_pod=2)
        show(batch.results())
        show([[job.logs(), (job.download() / "train.log").read_text()] for job in batch.jobs])
    """
    helper = """
        import logging
        log = logging.getLogger(__name__)
        log.addHandler(logging.StreamHandler())
        log.propagate = False
    """
    write({"run.py": script, "helper.py": helper})
    assert python("run.py") == [
        [["raise", "latin-1"]] * 2,
        [["<trainer> loss=0.5\nonce\n", "<trainer> loss=0.5\n"]] * 2,
    ]


DRAWS = """
    import random, sys
    from random import gauss
    import numpy as np
    from numpy.random import rand
    import helper, tuneline
    from shown import show

    own, legacy, plain = np.random.default_rng(), np.random.RandomState(0), random.Random(0)

    def train(x):
        draws = [gauss(0, 1), rand(), np.random.rand(), own.random(), legacy.rand(), plain.random()]
        return {"loss": helper.rng.random(), "split": helper.SPLIT} | dict(zip("abcdef", draws))

    def search(**options):
        space = {"x": tuneline.Choice([1, 2, 3])}
        result = tuneline.tune(train, space, minimize="loss", algorithm="grid", **options)
        show({name: [trial.metrics[name] for trial in result.trials] for name in train(0)})
"""
HELPER = "import numpy as np\nSPLIT = np.random.rand()\nnp.random.seed(0)\nrng = np.random.default_rng(0)\n"


def test_each_trial_draws_its_own_numbers_and_a_seed_repeats_them_in_every_mode(backend):
    calls = "search(seed=1, tasks_per_pod=3)\n"
    calls += "search(seed=1, tasks_per_pod=3, reuse_workers=True, max_concurrent=1)"
    write({"run.py": dedent(DRAWS) + calls, "helper.py": HELPER})
    first, again = python("run.py")
    assert first == again
    assert len(set(first.pop("split"))) == 1
    assert len({draw for draws in first.values() for draw in draws}) == 7 * 3


def test_without_a_seed_only_what_the_script_seeded_repeats():
    write({"run.py": dedent(DRAWS) + "search()\nif sys.argv[1:]: search()", "helper.py": HELPER})
    (first, second), [rerun] = python("run.py", "twice"), python("run.py")
    assert {name for name in first if first[name] == rerun[name]} >= {"b", "c", "loss"}
    assert first["a"] != rerun["a"]
    assert first["d"] != rerun["d"]
    assert all(len({*first[name], *second[name]}) == 6 for name in ["loss", *"abcdef"])


@pytest.mark.parametrize("reuse", [False, True])
def test_files_left_open_are_saved_and_exit_zero_is_success(reuse):
    trainer = """
        import gzip, os, sys, zipfile
        LOG = open(os.environ["TUNELINE_OUTPUT_DIR"] + "/history.csv", "w")
        def train(x):
            global kept
            LOG.write("1,0.5")
            os.chdir(os.environ["TUNELINE_OUTPUT_DIR"])
            kept = gzip.open("rows.gz", "wt"), zipfile.ZipFile("all.zip", "w")
            kept[0].write("rows")
            kept[1].writestr("a", "b")
            print("loss=0.5")
            sys.exit(x)
    """
    write({"history.py": trainer})
    space = {"x": tuneline.Choice([0, 3])}
    result = tuneline.tune(
        "history:train", space, minimize="loss", algorithm="grid", reuse_workers=reuse, max_concurrent=2
    )
    assert {trial.params["x"]: trial.state for trial in result.trials} == {0: "SUCCEEDED", 3: "FAILED"}
    assert (result.download() / "history.csv").read_text().startswith("1,0.5")
    if not reuse:
        assert gzip.decompress((result.download() / "rows.gz").read_bytes()) == b"rows"
        assert zipfile.ZipFile(result.download() / "all.zip").read("a") == b"b"


def test_a_reused_worker_starts_keras_afresh_with_the_scripts_settings():
    script = """
        import jax, keras, tuneline
        from shown import show

        keras.config.set_dtype_policy("mixed_bfloat16")
        jax.config.update("jax_enable_x64", True)

        @tuneline.run(reuse_workers=True)
        def build():
            seen = [keras.metrics.AUC().name, keras.layers.Dense(1).dtype_policy.name, keras.config.epsilon()]
            keras.config.set_epsilon(0.1)
            keras.config.set_dtype_policy("float16")
            return [*seen, jax.config.jax_enable_x64]

        show(build.run_async_map([(), ()], max_concurrent=1).results())
    """
    write({"run.py": script})
    assert python("run.py") == [[["auc", "mixed_bfloat16", 1e-7, True]] * 2]


def test_an_exception_comes_back_with_its_class_and_text(backend):
    script = """
        import json, subprocess, threading
        import tuneline
        from shown import show

        LIMIT = 1

        class Diverged(Exception):
            def __init__(self, step, loss):
                super().__init__(f"loss {loss} at step {step}")
                self.step, self.lock = step, threading.Lock()
            def limit(self):
                return LIMIT

        class Wrapped(OSError):
            def __init__(self, name):
                super().__init__(2, f"no {name}", "a.txt")

        ERRORS = [
            lambda: Diverged(3, 9.5), lambda: Wrapped("data"), lambda: KeyError("k"),
            lambda: subprocess.CalledProcessError(returncode=2, cmd="ls"),
            lambda: ValueError(open(__file__, "rb")),
        ]

        @tuneline.run
        def fail(index):
            raise ERRORS[index]()

        errors = fail.run_async_map(range(5), tasks_per_pod=5).results(return_exceptions=True)
        LIMIT = 2
        show([type(got) is type(make()) for got, make in zip(errors, ERRORS)])
        show([[str(got), str(make())] for got, make in zip(errors[:4], ERRORS)])
        show([errors[0].step, errors[0].limit()])
    """
    write({"run.py": script})
    classes, texts, fields = python("run.py")
    assert classes == [True] * 5
    assert [got for got, _ in texts] == [made for _, made in texts]
    assert fields == [3, 2]


def test_pickles_are_equal_between_processes_and_a_changed_setting_is_other_work():
    script = """
        import dataclasses, enum, hashlib, sys
        import numpy, options, tuneline
        from shown import show

        class Kind(enum.Enum):
            A = 1

        @dataclasses.dataclass
        class Point:
            kind: Kind

        rng = numpy.random.default_rng()
        options.SCALE = int(sys.argv[1])

        @tuneline.run(id="same")
        def train(point):
            return options.SCALE if rng else point

        try:
            job = train.options(store=sys.argv[2]).run_async(Point(Kind.A))
        except tuneline.InputError as error:
            show(str(error))
        else:
            keys = job.folder.function_key, job.folder.arguments_key
            show([job.result(), *(job.folder.store.get(key).hex() for key in keys)])
    """
    write({"run.py": script, "options.py": "SCALE = 1"})
    assert (
        python("run.py", "2", "../one") == python("run.py", "2", "../two") == python("run.py", "2", "../one")
    )
    assert "What differs: global options.SCALE." in python("run.py", "3", "../one")[0]


@pytest.mark.parametrize("layout", ["src", "src, editable", "flat, editable"])
def test_a_command_imports_the_snapshots_package(layout, monkeypatch, tmp_path):
    package = Path("src/package/__init__.py" if "src" in layout else "package/__init__.py")
    write(
        {
            str(package): "VERSION = 1",
            "scripts/train.py": "import package\nprint(f'version={package.VERSION}')",
        }
    )
    if "editable" in layout:  # What pip leaves, and the path that Python then has.
        info = tmp_path / "site-packages" / "package-1.dist-info"
        info.mkdir(parents=True)
        origin = {"url": Path.cwd().as_uri(), "dir_info": {"editable": True}}
        (info / "direct_url.json").write_text(json.dumps(origin))
        (info.parent / "sitecustomize.py").write_text(
            f"import sys; sys.path.append({str(package.resolve().parents[1])!r})"
        )
        monkeypatch.syspath_prepend(info.parent)
        monkeypatch.setenv("PYTHONPATH", str(info.parent), prepend=os.pathsep)
    batch = tuneline.map("python3 scripts/train.py {x}", args={"x": [1, 2]}, max_concurrent=1)
    package.write_text("VERSION = 222")
    assert [task.metrics for task in batch.wait().tasks] == [{"version": 1}] * 2
