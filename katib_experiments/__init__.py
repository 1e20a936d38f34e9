"""Ready Experiments, and the trainers that they tune."""
