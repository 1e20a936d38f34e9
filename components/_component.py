"""What makes a function one of tuneline's components."""

import inspect
from collections.abc import Callable
from typing import Any

from kfp import dsl
from kfp.dsl.python_component import PythonComponent

from tuneline.kubeflow.compile.pipeline_spec import IDENTITY, NO_IMAGE

# Newer versions of KFP copy a dataset's first rows into its metadata unless they are told not to.
_OPTIONS = (
    {"artifact_previews": False} if "artifact_previews" in inspect.signature(dsl.component).parameters else {}
)


class Component(PythonComponent):  # type: ignore[misc]
    """Its tasks know their run, and are never cached: all of them read outside data or have effects."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        task = super().__call__(*args, **IDENTITY | kwargs)
        return task if task.state.name == "FINAL" else task.set_caching_options(False)


def component(function: Callable[..., Any]) -> Component:
    plain = dsl.component(function, base_image=NO_IMAGE, install_kfp_package=False, **_OPTIONS)
    return Component(plain.component_spec, plain.python_func)
