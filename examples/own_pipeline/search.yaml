# With a trainer, the tune component needs no trialTemplate.
apiVersion: kubeflow.org/v1beta1
kind: Experiment
metadata:
  name: houses
spec:
  objective: {type: minimize, objectiveMetricName: val_error}
  algorithm: {algorithmName: grid}
  maxTrialCount: 3
  parameters:
    - name: penalty
      parameterType: discrete
      feasibleSpace: {list: ["0.1", "3.0", "100.0"]}
