"""Ready Experiments, and the trainers that they tune."""

# As the shipped pipelines name them. Importing this package loads no Keras.
DATA = "tuneline.katib_experiments.digits_data:write_dataset"
TRAINER = "tuneline.katib_experiments.digits:train"
EVALUATOR = "tuneline.katib_experiments.digits:evaluate"
