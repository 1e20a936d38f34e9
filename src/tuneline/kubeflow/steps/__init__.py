"""What the components do. Nothing here may import a component: inside a step, KFP hides its decorators."""

from tuneline.kubeflow.steps.context import run_step

__all__ = ["run_step"]
