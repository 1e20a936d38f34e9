components:
  comp-check-model:
    executorLabel: exec-check-model
    inputDefinitions:
      parameters:
        accelerator:
          defaultValue: cpu
          isOptional: true
          parameterType: STRING
        code:
          defaultValue: ''
          description: 'The hash of a code snapshot. Empty: the code is importable where it runs.'
          isOptional: true
          parameterType: STRING
        direction:
          defaultValue: maximize
          isOptional: true
          parameterType: STRING
        evaluator:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        experiment:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        fingerprint:
          description: The load_dataset component's `fingerprint`.
          parameterType: STRING
        fixed:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        force:
          defaultValue: false
          description: Report a change in any case.
          isOptional: true
          parameterType: BOOLEAN
        hosts:
          defaultValue: 0.0
          isOptional: true
          parameterType: NUMBER_INTEGER
        margin:
          defaultValue: 0.0
          isOptional: true
          parameterType: NUMBER_DOUBLE
        max_duration:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        max_trials:
          defaultValue: 0.0
          isOptional: true
          parameterType: NUMBER_INTEGER
        metric:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        name:
          description: The model's name.
          parameterType: STRING
        options:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        overrides:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        run_id:
          defaultValue: ''
          description: Filled in by tuneline.
          isOptional: true
          parameterType: STRING
        step_name:
          defaultValue: ''
          description: Filled in by tuneline.
          isOptional: true
          parameterType: STRING
        trainer:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
    outputDefinitions:
      parameters:
        changed:
          description: Whether there is anything to train.
          parameterType: BOOLEAN
        params:
          description: The current version's parameters as JSON text, or an empty object.
          parameterType: STRING
        recipe:
          description: A hash of the inputs, for the promote component.
          parameterType: STRING
  comp-condition-1:
    dag:
      tasks:
        evaluate:
          cachingOptions: {}
          componentRef:
            name: comp-evaluate
          dependentTasks:
          - train
          inputs:
            artifacts:
              dataset:
                componentInputArtifact: pipelinechannel--load-dataset-dataset
              model:
                taskOutputArtifact:
                  outputArtifactKey: model
                  producerTask: train
            parameters:
              accelerator:
                componentInputParameter: pipelinechannel--accelerator
              code:
                componentInputParameter: pipelinechannel--code
              evaluator:
                componentInputParameter: pipelinechannel--evaluator
              options:
                componentInputParameter: pipelinechannel--options
              run_id:
                runtimeValue:
                  constant: 'retrain-20261226-073841-f3ed81'
              spot:
                componentInputParameter: pipelinechannel--spot
              step_name:
                runtimeValue:
                  constant: '{{$.pipeline_task_name}}'
          taskInfo:
            name: evaluate
        promote:
          cachingOptions: {}
          componentRef:
            name: comp-promote
          dependentTasks:
          - evaluate
          - train
          inputs:
            artifacts:
              dataset:
                componentInputArtifact: pipelinechannel--load-dataset-dataset
              model:
                taskOutputArtifact:
                  outputArtifactKey: model
                  producerTask: train
            parameters:
              accelerator:
                componentInputParameter: pipelinechannel--accelerator
              code:
                componentInputParameter: pipelinechannel--code
              direction:
                componentInputParameter: pipelinechannel--direction
              evaluator:
                componentInputParameter: pipelinechannel--evaluator
              margin:
                componentInputParameter: pipelinechannel--margin
              metric:
                componentInputParameter: pipelinechannel--metric
              name:
                componentInputParameter: pipelinechannel--name
              options:
                componentInputParameter: pipelinechannel--options
              recipe:
                componentInputParameter: pipelinechannel--check-model-recipe
              run_id:
                runtimeValue:
                  constant: 'retrain-20261226-073841-f3ed81'
              scores:
                taskOutputParameter:
                  outputParameterKey: scores
                  producerTask: evaluate
              spot:
                componentInputParameter: pipelinechannel--spot
              step_name:
                runtimeValue:
                  constant: '{{$.pipeline_task_name}}'
          taskInfo:
            name: promote
        train:
          cachingOptions: {}
          componentRef:
            name: comp-train
          dependentTasks:
          - tune
          inputs:
            artifacts:
              dataset:
                componentInputArtifact: pipelinechannel--load-dataset-dataset
            parameters:
              accelerator:
                componentInputParameter: pipelinechannel--accelerator
              code:
                componentInputParameter: pipelinechannel--code
              hosts:
                componentInputParameter: pipelinechannel--hosts
              min_hosts:
                componentInputParameter: pipelinechannel--min_hosts
              options:
                componentInputParameter: pipelinechannel--options
              overrides:
                componentInputParameter: pipelinechannel--overrides
              params:
                taskOutputParameter:
                  outputParameterKey: params
                  producerTask: tune
              run_id:
                runtimeValue:
                  constant: 'retrain-20261226-073841-f3ed81'
              spot:
                componentInputParameter: pipelinechannel--spot
              step_name:
                runtimeValue:
                  constant: '{{$.pipeline_task_name}}'
              trainer:
                componentInputParameter: pipelinechannel--trainer
          taskInfo:
            name: train
        tune:
          cachingOptions: {}
          componentRef:
            name: comp-tune
          inputs:
            artifacts:
              dataset:
                componentInputArtifact: pipelinechannel--load-dataset-dataset
            parameters:
              accelerator:
                componentInputParameter: pipelinechannel--accelerator
              code:
                componentInputParameter: pipelinechannel--code
              experiment:
                componentInputParameter: pipelinechannel--experiment
              fixed:
                componentInputParameter: pipelinechannel--fixed
              initial:
                componentInputParameter: pipelinechannel--check-model-params
              max_duration:
                componentInputParameter: pipelinechannel--max_duration
              max_trials:
                componentInputParameter: pipelinechannel--max_trials
              options:
                componentInputParameter: pipelinechannel--options
              run_id:
                runtimeValue:
                  constant: 'retrain-20261226-073841-f3ed81'
              spot:
                componentInputParameter: pipelinechannel--spot
              step_name:
                runtimeValue:
                  constant: '{{$.pipeline_task_name}}'
              trainer:
                componentInputParameter: pipelinechannel--trainer
          taskInfo:
            name: tune
    inputDefinitions:
      artifacts:
        pipelinechannel--load-dataset-dataset:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: '0.0.1'
      parameters:
        pipelinechannel--accelerator:
          parameterType: STRING
        pipelinechannel--check-model-changed:
          parameterType: BOOLEAN
        pipelinechannel--check-model-params:
          parameterType: STRING
        pipelinechannel--check-model-recipe:
          parameterType: STRING
        pipelinechannel--code:
          parameterType: STRING
        pipelinechannel--direction:
          parameterType: STRING
        pipelinechannel--evaluator:
          parameterType: STRING
        pipelinechannel--experiment:
          parameterType: STRING
        pipelinechannel--fixed:
          parameterType: STRING
        pipelinechannel--hosts:
          parameterType: NUMBER_INTEGER
        pipelinechannel--margin:
          parameterType: NUMBER_DOUBLE
        pipelinechannel--max_duration:
          parameterType: STRING
        pipelinechannel--max_trials:
          parameterType: NUMBER_INTEGER
        pipelinechannel--metric:
          parameterType: STRING
        pipelinechannel--min_hosts:
          parameterType: NUMBER_INTEGER
        pipelinechannel--name:
          parameterType: STRING
        pipelinechannel--options:
          parameterType: STRING
        pipelinechannel--overrides:
          parameterType: STRING
        pipelinechannel--spot:
          parameterType: BOOLEAN
        pipelinechannel--trainer:
          parameterType: STRING
  comp-evaluate:
    executorLabel: exec-evaluate
    inputDefinitions:
      artifacts:
        dataset:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: '0.0.1'
          description: Reaches the evaluator as the local path `data`.
          isOptional: true
        model:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: '0.0.1'
          description: Reaches the evaluator as the local folder `model`.
      parameters:
        accelerator:
          defaultValue: cpu
          description: A name such as gpu-l4. The job holds it; this step does not.
          isOptional: true
          parameterType: STRING
        code:
          defaultValue: ''
          description: 'The hash of a code snapshot. Empty: the code is importable where it runs.'
          isOptional: true
          parameterType: STRING
        evaluator:
          description: A `module:function` or a command, which returns, reports or prints metrics.
          parameterType: STRING
        options:
          defaultValue: ''
          description: A JSON object of other options of `tuneline.run`, such as env, memory or retries.
          isOptional: true
          parameterType: STRING
        run_id:
          defaultValue: ''
          description: Filled in by tuneline.
          isOptional: true
          parameterType: STRING
        spot:
          defaultValue: false
          description: Whether to use spot capacity.
          isOptional: true
          parameterType: BOOLEAN
        step_name:
          defaultValue: ''
          description: Filled in by tuneline.
          isOptional: true
          parameterType: STRING
    outputDefinitions:
      artifacts:
        metrics:
          artifactType:
            schemaTitle: system.Metrics
            schemaVersion: '0.0.1'
      parameters:
        scores:
          description: The same scores as JSON text. One that is not finite is null.
          parameterType: STRING
  comp-load-dataset:
    executorLabel: exec-load-dataset
    inputDefinitions:
      parameters:
        code:
          defaultValue: ''
          description: 'The hash of a code snapshot. Empty: the code is importable where it runs.'
          isOptional: true
          parameterType: STRING
        run_id:
          defaultValue: ''
          description: Filled in by tuneline.
          isOptional: true
          parameterType: STRING
        source:
          description: A file, a folder, a bucket URL, or a `module:function` that fills the folder it is given.
          parameterType: STRING
        step_name:
          defaultValue: ''
          description: Filled in by tuneline.
          isOptional: true
          parameterType: STRING
    outputDefinitions:
      artifacts:
        dataset:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: '0.0.1'
      parameters:
        fingerprint:
          description: A hash of the data's names and contents.
          parameterType: STRING
  comp-promote:
    executorLabel: exec-promote
    inputDefinitions:
      artifacts:
        dataset:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: '0.0.1'
          description: The data on which the new model was scored.
          isOptional: true
        model:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: '0.0.1'
          description: The new model.
      parameters:
        accelerator:
          defaultValue: cpu
          description: A name such as gpu-l4. The evaluator's job holds it; this step does not.
          isOptional: true
          parameterType: STRING
        code:
          defaultValue: ''
          description: 'The hash of a code snapshot. Empty: the code is importable where it runs.'
          isOptional: true
          parameterType: STRING
        direction:
          defaultValue: maximize
          description: maximize or minimize.
          isOptional: true
          parameterType: STRING
        evaluator:
          defaultValue: ''
          description: 'Scores the current model on `dataset`. Empty: its stored scores count.'
          isOptional: true
          parameterType: STRING
        margin:
          defaultValue: 0.0
          description: By how much the new model must be better, in the metric's own unit.
          isOptional: true
          parameterType: NUMBER_DOUBLE
        metric:
          defaultValue: ''
          description: 'The score that decides. Empty: promote in any case.'
          isOptional: true
          parameterType: STRING
        name:
          description: The name under which `tuneline models list` shows it.
          parameterType: STRING
        options:
          defaultValue: ''
          description: A JSON object of other options of `tuneline.run`, such as env, memory or retries.
          isOptional: true
          parameterType: STRING
        recipe:
          defaultValue: ''
          description: The check_model component's `recipe`, which is stored with the decision.
          isOptional: true
          parameterType: STRING
        run_id:
          defaultValue: ''
          description: Filled in by tuneline.
          isOptional: true
          parameterType: STRING
        scores:
          defaultValue: ''
          description: The new model's scores, from the evaluate component.
          isOptional: true
          parameterType: STRING
        spot:
          defaultValue: false
          description: Whether to use spot capacity.
          isOptional: true
          parameterType: BOOLEAN
        step_name:
          defaultValue: ''
          description: Filled in by tuneline.
          isOptional: true
          parameterType: STRING
    outputDefinitions:
      parameters:
        message:
          description: The decision and its figures, as a sentence.
          parameterType: STRING
        promoted:
          description: Whether the new model became current.
          parameterType: BOOLEAN
        version:
          description: The new model's version number.
          parameterType: NUMBER_INTEGER
  comp-train:
    executorLabel: exec-train
    inputDefinitions:
      artifacts:
        dataset:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: '0.0.1'
          description: Reaches the trainer as the local path `data`.
          isOptional: true
      parameters:
        accelerator:
          defaultValue: cpu
          description: A name such as gpu-l4. The job holds it; this step does not.
          isOptional: true
          parameterType: STRING
        code:
          defaultValue: ''
          description: 'The hash of a code snapshot. Empty: the code is importable where it runs.'
          isOptional: true
          parameterType: STRING
        hosts:
          defaultValue: 0.0
          description: 'How many hosts train together. 0: as many as the accelerator has.'
          isOptional: true
          parameterType: NUMBER_INTEGER
        min_hosts:
          defaultValue: 0.0
          description: 'How few hosts the job may shrink to when it loses some. 0: it waits for all.'
          isOptional: true
          parameterType: NUMBER_INTEGER
        options:
          defaultValue: ''
          description: A JSON object of other options of `tuneline.run`, such as env, memory or retries.
          isOptional: true
          parameterType: STRING
        overrides:
          defaultValue: ''
          description: A JSON object of parameters that replace those in `params`, such as more epochs.
          isOptional: true
          parameterType: STRING
        params:
          defaultValue: ''
          description: A JSON object of parameters, such as the tune component's `params`.
          isOptional: true
          parameterType: STRING
        run_id:
          defaultValue: ''
          description: Filled in by tuneline.
          isOptional: true
          parameterType: STRING
        spot:
          defaultValue: false
          description: Whether to use spot capacity.
          isOptional: true
          parameterType: BOOLEAN
        step_name:
          defaultValue: ''
          description: Filled in by tuneline.
          isOptional: true
          parameterType: STRING
        trainer:
          description: A `module:function`, or a command with `{name}` places.
          parameterType: STRING
    outputDefinitions:
      artifacts:
        metrics:
          artifactType:
            schemaTitle: system.Metrics
            schemaVersion: '0.0.1'
        model:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: '0.0.1'
      parameters:
        job_id:
          description: The id for `tuneline status`.
          parameterType: STRING
  comp-tune:
    executorLabel: exec-tune
    inputDefinitions:
      artifacts:
        dataset:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: '0.0.1'
          description: Reaches every trial as the local path `data`.
          isOptional: true
      parameters:
        accelerator:
          defaultValue: cpu
          description: A name such as gpu-l4. The trials hold it; this step does not.
          isOptional: true
          parameterType: STRING
        code:
          defaultValue: ''
          description: 'The hash of a code snapshot. Empty: the code is importable where it runs.'
          isOptional: true
          parameterType: STRING
        experiment:
          description: An Experiment's YAML, or the name of a shipped one.
          parameterType: STRING
        fixed:
          defaultValue: ''
          description: A JSON object of parameters that every trial gets.
          isOptional: true
          parameterType: STRING
        initial:
          defaultValue: ''
          description: A JSON object of parameters to try first. Ignored unless they lie in the search space.
          isOptional: true
          parameterType: STRING
        max_duration:
          defaultValue: ''
          description: A time such as 2h, after which the best so far is taken.
          isOptional: true
          parameterType: STRING
        max_trials:
          defaultValue: 0.0
          description: Replaces the Experiment's maxTrialCount, unless it is 0.
          isOptional: true
          parameterType: NUMBER_INTEGER
        options:
          defaultValue: ''
          description: A JSON object of other options of `tuneline.run`, such as env, memory or retries.
          isOptional: true
          parameterType: STRING
        run_id:
          defaultValue: ''
          description: Filled in by tuneline.
          isOptional: true
          parameterType: STRING
        spot:
          defaultValue: false
          description: Whether to use spot capacity.
          isOptional: true
          parameterType: BOOLEAN
        step_name:
          defaultValue: ''
          description: Filled in by tuneline.
          isOptional: true
          parameterType: STRING
        trainer:
          defaultValue: ''
          description: 'The `module:function` or command that each trial runs. Empty: the Experiment''s own trial.'
          isOptional: true
          parameterType: STRING
    outputDefinitions:
      artifacts:
        metrics:
          artifactType:
            schemaTitle: system.Metrics
            schemaVersion: '0.0.1'
        report:
          artifactType:
            schemaTitle: system.HTML
            schemaVersion: '0.0.1'
      parameters:
        experiment_id:
          description: The id for `tuneline status`.
          parameterType: STRING
        objective:
          description: The best trial's objective.
          parameterType: NUMBER_DOUBLE
        params:
          description: The best and the fixed parameters, typed, as JSON text.
          parameterType: STRING
deploymentSpec:
  executors:
    exec-check-model:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - check_model
        - --disable_artifact_previews
        command:
        - sh
        - '-c'
        - |
          step="$TUNELINE_STEP_LOGS/$0"
          : >"$step.$$.unfinished"
          "$@" >>"$step.log" 2>&1 && rm "$step.$$.unfinished"
        - '{{$.pipeline_task_name}}'
        - sh
        - '-ec'
        - |
          program_path=$(mktemp -d)

          printf "%s" "$0" > "$program_path/ephemeral_component.py"
          _KFP_RUNTIME=true "$TUNELINE_PYTHON" -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"
        - |2+

          import kfp
          from kfp import dsl
          from kfp.dsl import *
          from typing import *

          def check_model(
              name: str,
              fingerprint: str,
              trainer: str = "",
              evaluator: str = "",
              experiment: str = "",
              fixed: str = "",
              overrides: str = "",
              max_trials: int = 0,
              max_duration: str = "",
              metric: str = "",
              direction: str = "maximize",
              margin: float = 0.0,
              hosts: int = 0,
              accelerator: str = "cpu",
              options: str = "",
              force: bool = False,
              code: str = "",
              run_id: str = "",
              step_name: str = "",
          ) -> NamedTuple("Outputs", [("changed", bool), ("params", str), ("recipe", str)]):  # type: ignore[valid-type]
              """Tell whether a model's data, code or settings differ from those of the version that was judged last.

              Every input counts as a setting, and so does the image. Pass what the later steps get.

              Args:
                  name: The model's name.
                  fingerprint: The load_dataset component's `fingerprint`.
                  force: Report a change in any case.
                  code: The hash of a code snapshot. Empty: the code is importable where it runs.
                  run_id: Filled in by tuneline.
                  step_name: Filled in by tuneline.

              Returns:
                  changed: Whether there is anything to train.
                  params: The current version's parameters as JSON text, or an empty object.
                  recipe: A hash of the inputs, for the promote component.
              """
              inputs = dict(locals())
              from tuneline.kubeflow.steps import promotion, run_step

              return run_step(promotion.check_model, inputs)

        env:
        - name: PYTHONUNBUFFERED
          value: '1'
        image: set-an-image.invalid/tuneline
    exec-evaluate:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - evaluate
        - --disable_artifact_previews
        command:
        - sh
        - '-c'
        - |
          step="$TUNELINE_STEP_LOGS/$0"
          : >"$step.$$.unfinished"
          "$@" >>"$step.log" 2>&1 && rm "$step.$$.unfinished"
        - '{{$.pipeline_task_name}}'
        - sh
        - '-ec'
        - |
          program_path=$(mktemp -d)

          printf "%s" "$0" > "$program_path/ephemeral_component.py"
          _KFP_RUNTIME=true "$TUNELINE_PYTHON" -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"
        - |2+

          import kfp
          from kfp import dsl
          from kfp.dsl import *
          from typing import *

          def evaluate(
              evaluator: str,
              model: Input[Model],
              metrics: Output[Metrics],
              dataset: Input[Dataset] = None,
              accelerator: str = "cpu",
              spot: bool = False,
              options: str = "",
              code: str = "",
              run_id: str = "",
              step_name: str = "",
          ) -> NamedTuple("Outputs", [("scores", str)]):  # type: ignore[valid-type]
              """Score a model, in a job of its own.

              Args:
                  evaluator: A `module:function` or a command, which returns, reports or prints metrics.
                  model: Reaches the evaluator as the local folder `model`.
                  metrics: The scores, for the KFP UI.
                  dataset: Reaches the evaluator as the local path `data`.
                  accelerator: A name such as gpu-l4. The job holds it; this step does not.
                  spot: Whether to use spot capacity.
                  options: A JSON object of other options of `tuneline.run`, such as env, memory or retries.
                  code: The hash of a code snapshot. Empty: the code is importable where it runs.
                  run_id: Filled in by tuneline.
                  step_name: Filled in by tuneline.

              Returns:
                  scores: The same scores as JSON text. One that is not finite is null.
              """
              inputs = dict(locals())
              from tuneline.kubeflow.steps import run_step, training

              return run_step(training.evaluate, inputs, reads=["model", "dataset"])

        env:
        - name: PYTHONUNBUFFERED
          value: '1'
        image: set-an-image.invalid/tuneline
    exec-load-dataset:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - load_dataset
        - --disable_artifact_previews
        command:
        - sh
        - '-c'
        - |
          step="$TUNELINE_STEP_LOGS/$0"
          : >"$step.$$.unfinished"
          "$@" >>"$step.log" 2>&1 && rm "$step.$$.unfinished"
        - '{{$.pipeline_task_name}}'
        - sh
        - '-ec'
        - |
          program_path=$(mktemp -d)

          printf "%s" "$0" > "$program_path/ephemeral_component.py"
          _KFP_RUNTIME=true "$TUNELINE_PYTHON" -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"
        - |2+

          import kfp
          from kfp import dsl
          from kfp.dsl import *
          from typing import *

          def load_dataset(
              source: str,
              dataset: Output[Dataset],
              code: str = "",
              run_id: str = "",
              step_name: str = "",
          ) -> NamedTuple("Outputs", [("fingerprint", str)]):  # type: ignore[valid-type]
              """Copy data into a Dataset, so that every later step of the run sees the same bytes.

              Args:
                  source: A file, a folder, a bucket URL, or a `module:function` that fills the folder it is given.
                  dataset: The copy.
                  code: The hash of a code snapshot. Empty: the code is importable where it runs.
                  run_id: Filled in by tuneline.
                  step_name: Filled in by tuneline.

              Returns:
                  fingerprint: A hash of the data's names and contents.
              """
              inputs = dict(locals())
              from tuneline.kubeflow.steps import datasets, run_step

              return run_step(datasets.load_dataset, inputs)

        env:
        - name: PYTHONUNBUFFERED
          value: '1'
        image: set-an-image.invalid/tuneline
    exec-promote:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - promote
        - --disable_artifact_previews
        command:
        - sh
        - '-c'
        - |
          step="$TUNELINE_STEP_LOGS/$0"
          : >"$step.$$.unfinished"
          "$@" >>"$step.log" 2>&1 && rm "$step.$$.unfinished"
        - '{{$.pipeline_task_name}}'
        - sh
        - '-ec'
        - |
          program_path=$(mktemp -d)

          printf "%s" "$0" > "$program_path/ephemeral_component.py"
          _KFP_RUNTIME=true "$TUNELINE_PYTHON" -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"
        - |2+

          import kfp
          from kfp import dsl
          from kfp.dsl import *
          from typing import *

          def promote(
              name: str,
              model: Input[Model],
              scores: str = "",
              metric: str = "",
              direction: str = "maximize",
              margin: float = 0.0,
              evaluator: str = "",
              dataset: Input[Dataset] = None,
              recipe: str = "",
              accelerator: str = "cpu",
              spot: bool = False,
              options: str = "",
              code: str = "",
              run_id: str = "",
              step_name: str = "",
          ) -> NamedTuple("Outputs", [("promoted", bool), ("version", int), ("message", str)]):  # type: ignore[valid-type]
              """Keep a model as a new version, and make it current if it beats the current one.

              Args:
                  name: The name under which `tuneline models list` shows it.
                  model: The new model.
                  scores: The new model's scores, from the evaluate component.
                  metric: The score that decides. Empty: promote in any case.
                  direction: maximize or minimize.
                  margin: By how much the new model must be better, in the metric's own unit.
                  evaluator: Scores the current model on `dataset`. Empty: its stored scores count.
                  dataset: The data on which the new model was scored.
                  recipe: The check_model component's `recipe`, which is stored with the decision.
                  accelerator: A name such as gpu-l4. The evaluator's job holds it; this step does not.
                  spot: Whether to use spot capacity.
                  options: A JSON object of other options of `tuneline.run`, such as env, memory or retries.
                  code: The hash of a code snapshot. Empty: the code is importable where it runs.
                  run_id: Filled in by tuneline.
                  step_name: Filled in by tuneline.

              Returns:
                  promoted: Whether the new model became current.
                  version: The new model's version number.
                  message: The decision and its figures, as a sentence.
              """
              inputs = dict(locals())
              from tuneline.kubeflow.steps import promotion, run_step

              return run_step(promotion.promote, inputs, reads=["model", "dataset"])

        env:
        - name: PYTHONUNBUFFERED
          value: '1'
        image: set-an-image.invalid/tuneline
    exec-train:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - train
        - --disable_artifact_previews
        command:
        - sh
        - '-c'
        - |
          step="$TUNELINE_STEP_LOGS/$0"
          : >"$step.$$.unfinished"
          "$@" >>"$step.log" 2>&1 && rm "$step.$$.unfinished"
        - '{{$.pipeline_task_name}}'
        - sh
        - '-ec'
        - |
          program_path=$(mktemp -d)

          printf "%s" "$0" > "$program_path/ephemeral_component.py"
          _KFP_RUNTIME=true "$TUNELINE_PYTHON" -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"
        - |2+

          import kfp
          from kfp import dsl
          from kfp.dsl import *
          from typing import *

          def train(
              trainer: str,
              model: Output[Model],
              metrics: Output[Metrics],
              params: str = "",
              overrides: str = "",
              dataset: Input[Dataset] = None,
              hosts: int = 0,
              min_hosts: int = 0,
              accelerator: str = "cpu",
              spot: bool = False,
              options: str = "",
              code: str = "",
              run_id: str = "",
              step_name: str = "",
          ) -> NamedTuple("Outputs", [("job_id", str)]):  # type: ignore[valid-type]
              """Train in a job of its own, following its log.

              Args:
                  trainer: A `module:function`, or a command with `{name}` places.
                  model: The folder that the trainer filled, TUNELINE_OUTPUT_DIR.
                  metrics: What the trainer reported or returned.
                  params: A JSON object of parameters, such as the tune component's `params`.
                  overrides: A JSON object of parameters that replace those in `params`, such as more epochs.
                  dataset: Reaches the trainer as the local path `data`.
                  hosts: How many hosts train together. 0: as many as the accelerator has.
                  min_hosts: How few hosts the job may shrink to when it loses some. 0: it waits for all.
                  accelerator: A name such as gpu-l4. The job holds it; this step does not.
                  spot: Whether to use spot capacity.
                  options: A JSON object of other options of `tuneline.run`, such as env, memory or retries.
                  code: The hash of a code snapshot. Empty: the code is importable where it runs.
                  run_id: Filled in by tuneline.
                  step_name: Filled in by tuneline.

              Returns:
                  job_id: The id for `tuneline status`.
              """
              inputs = dict(locals())
              from tuneline.kubeflow.steps import run_step, training

              return run_step(training.train, inputs, reads=["dataset"])

        env:
        - name: PYTHONUNBUFFERED
          value: '1'
        image: set-an-image.invalid/tuneline
    exec-tune:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - tune
        - --disable_artifact_previews
        command:
        - sh
        - '-c'
        - |
          step="$TUNELINE_STEP_LOGS/$0"
          : >"$step.$$.unfinished"
          "$@" >>"$step.log" 2>&1 && rm "$step.$$.unfinished"
        - '{{$.pipeline_task_name}}'
        - sh
        - '-ec'
        - |
          program_path=$(mktemp -d)

          printf "%s" "$0" > "$program_path/ephemeral_component.py"
          _KFP_RUNTIME=true "$TUNELINE_PYTHON" -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"
        - |2+

          import kfp
          from kfp import dsl
          from kfp.dsl import *
          from typing import *

          def tune(
              experiment: str,
              metrics: Output[Metrics],
              report: Output[HTML],
              trainer: str = "",
              dataset: Input[Dataset] = None,
              fixed: str = "",
              initial: str = "",
              max_trials: int = 0,
              max_duration: str = "",
              accelerator: str = "cpu",
              spot: bool = False,
              options: str = "",
              code: str = "",
              run_id: str = "",
              step_name: str = "",
          ) -> NamedTuple("Outputs", [("params", str), ("objective", float), ("experiment_id", str)]):  # type: ignore[valid-type]
              """Run a Katib Experiment, on Katib or the embedded engine, and give its best parameters.

              Args:
                  experiment: An Experiment's YAML, or the name of a shipped one.
                  metrics: The best trial's metrics.
                  report: The search as one HTML page.
                  trainer: The `module:function` or command that each trial runs. Empty: the Experiment's own trial.
                  dataset: Reaches every trial as the local path `data`.
                  fixed: A JSON object of parameters that every trial gets.
                  initial: A JSON object of parameters to try first. Ignored unless they lie in the search space.
                  max_trials: Replaces the Experiment's maxTrialCount, unless it is 0.
                  max_duration: A time such as 2h, after which the best so far is taken.
                  accelerator: A name such as gpu-l4. The trials hold it; this step does not.
                  spot: Whether to use spot capacity.
                  options: A JSON object of other options of `tuneline.run`, such as env, memory or retries.
                  code: The hash of a code snapshot. Empty: the code is importable where it runs.
                  run_id: Filled in by tuneline.
                  step_name: Filled in by tuneline.

              Returns:
                  params: The best and the fixed parameters, typed, as JSON text.
                  objective: The best trial's objective.
                  experiment_id: The id for `tuneline status`.
              """
              inputs = dict(locals())
              from tuneline.kubeflow.steps import run_step, searches

              return run_step(searches.tune, inputs, reads=["dataset"])

        env:
        - name: PYTHONUNBUFFERED
          value: '1'
        image: set-an-image.invalid/tuneline
pipelineInfo:
  description: 'If the data, code or settings have changed: tune, train, and promote the model if it is better.'
  name: retrain
root:
  dag:
    tasks:
      check-model:
        cachingOptions: {}
        componentRef:
          name: comp-check-model
        dependentTasks:
        - load-dataset
        inputs:
          parameters:
            accelerator:
              componentInputParameter: accelerator
            code:
              componentInputParameter: code
            direction:
              componentInputParameter: direction
            evaluator:
              componentInputParameter: evaluator
            experiment:
              componentInputParameter: experiment
            fingerprint:
              taskOutputParameter:
                outputParameterKey: fingerprint
                producerTask: load-dataset
            fixed:
              componentInputParameter: fixed
            force:
              componentInputParameter: force
            hosts:
              componentInputParameter: hosts
            margin:
              componentInputParameter: margin
            max_duration:
              componentInputParameter: max_duration
            max_trials:
              componentInputParameter: max_trials
            metric:
              componentInputParameter: metric
            name:
              componentInputParameter: name
            options:
              componentInputParameter: options
            overrides:
              componentInputParameter: overrides
            run_id:
              runtimeValue:
                constant: 'retrain-20261226-073841-f3ed81'
            step_name:
              runtimeValue:
                constant: '{{$.pipeline_task_name}}'
            trainer:
              componentInputParameter: trainer
        taskInfo:
          name: check-model
      condition-1:
        componentRef:
          name: comp-condition-1
        dependentTasks:
        - check-model
        - load-dataset
        inputs:
          artifacts:
            pipelinechannel--load-dataset-dataset:
              taskOutputArtifact:
                outputArtifactKey: dataset
                producerTask: load-dataset
          parameters:
            pipelinechannel--accelerator:
              componentInputParameter: accelerator
            pipelinechannel--check-model-changed:
              taskOutputParameter:
                outputParameterKey: changed
                producerTask: check-model
            pipelinechannel--check-model-params:
              taskOutputParameter:
                outputParameterKey: params
                producerTask: check-model
            pipelinechannel--check-model-recipe:
              taskOutputParameter:
                outputParameterKey: recipe
                producerTask: check-model
            pipelinechannel--code:
              componentInputParameter: code
            pipelinechannel--direction:
              componentInputParameter: direction
            pipelinechannel--evaluator:
              componentInputParameter: evaluator
            pipelinechannel--experiment:
              componentInputParameter: experiment
            pipelinechannel--fixed:
              componentInputParameter: fixed
            pipelinechannel--hosts:
              componentInputParameter: hosts
            pipelinechannel--margin:
              componentInputParameter: margin
            pipelinechannel--max_duration:
              componentInputParameter: max_duration
            pipelinechannel--max_trials:
              componentInputParameter: max_trials
            pipelinechannel--metric:
              componentInputParameter: metric
            pipelinechannel--min_hosts:
              componentInputParameter: min_hosts
            pipelinechannel--name:
              componentInputParameter: name
            pipelinechannel--options:
              componentInputParameter: options
            pipelinechannel--overrides:
              componentInputParameter: overrides
            pipelinechannel--spot:
              componentInputParameter: spot
            pipelinechannel--trainer:
              componentInputParameter: trainer
        taskInfo:
          name: changed
        triggerPolicy:
          condition: inputs.parameter_values['pipelinechannel--check-model--changed'] == true
      load-dataset:
        cachingOptions: {}
        componentRef:
          name: comp-load-dataset
        inputs:
          parameters:
            code:
              componentInputParameter: code
            run_id:
              runtimeValue:
                constant: 'retrain-20261226-073841-f3ed81'
            source:
              componentInputParameter: data
            step_name:
              runtimeValue:
                constant: '{{$.pipeline_task_name}}'
        taskInfo:
          name: load-dataset
  inputDefinitions:
    parameters:
      accelerator:
        defaultValue: cpu
        isOptional: true
        parameterType: STRING
      code:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      data:
        defaultValue: tuneline.katib_experiments.digits_data:write_dataset
        isOptional: true
        parameterType: STRING
      direction:
        defaultValue: maximize
        isOptional: true
        parameterType: STRING
      evaluator:
        defaultValue: tuneline.katib_experiments.digits:evaluate
        isOptional: true
        parameterType: STRING
      experiment:
        defaultValue: digits-random
        isOptional: true
        parameterType: STRING
      fixed:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      force:
        defaultValue: false
        isOptional: true
        parameterType: BOOLEAN
      hosts:
        defaultValue: 0.0
        isOptional: true
        parameterType: NUMBER_INTEGER
      margin:
        defaultValue: 0.0
        isOptional: true
        parameterType: NUMBER_DOUBLE
      max_duration:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      max_trials:
        defaultValue: 0.0
        isOptional: true
        parameterType: NUMBER_INTEGER
      metric:
        defaultValue: accuracy
        isOptional: true
        parameterType: STRING
      min_hosts:
        defaultValue: 0.0
        isOptional: true
        parameterType: NUMBER_INTEGER
      name:
        defaultValue: digits
        isOptional: true
        parameterType: STRING
      options:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      overrides:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      spot:
        defaultValue: false
        isOptional: true
        parameterType: BOOLEAN
      trainer:
        defaultValue: tuneline.katib_experiments.digits:train
        isOptional: true
        parameterType: STRING
schemaVersion: '2.1.0'
sdkVersion: kfp-2.18.2
