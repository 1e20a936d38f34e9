apiVersion: kubeflow.org/v1beta1
kind: Experiment
metadata: {name: by-hand}
spec:
  objective:
    type: maximize
    objectiveMetricName: accuracy
    additionalMetricNames: [loss]
    metricStrategies: [{name: accuracy, value: latest}]
  algorithm: {algorithmName: grid}
  maxTrialCount: 3
  parallelTrialCount: 1
  parameters:
    - {name: --batch_size, parameterType: discrete, feasibleSpace: {list: ["16", "64", "32"]}}
  trialTemplate:
    primaryContainerName: main
    trialParameters: [{name: size, reference: --batch_size}]
    trialSpec:
      apiVersion: batch/v1
      kind: Job
      spec:
        template:
          spec:
            restartPolicy: Never
            containers:
              - name: main
                image: busybox:1.37
                env: [{name: SIZE, value: "${trialParameters.size}"}]
                command:
                  - sh
                  - -c
                  - |-
                    echo accuracy=0.99 loss=2
                    [ "$SIZE$WRITING" != 64yes ] || { echo held; sleep 600; }
                    echo accuracy=0.$SIZE loss=1
