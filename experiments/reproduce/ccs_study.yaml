# The small study of `python -m experiments.reproduce ccs`.
# Short tasks, and one template for the controls, so that two CPU cores can run it.
k: 8
pairs: 400
max_test: 100
top: 3
control_templates: 1
analyses: [transfer, layers, samples]
tasks:
  - task: sst2
    analyses: [transfer, layers, samples, prefix_controls]
  - task: statements
    data: geometry_of_truth/cities.csv
    analyses: [transfer, layers, samples, prefix_controls]
  - mpqa
  - task: copa
    pattern: numbered,lettered,ordinal
  - task: qnli
    pattern: question,enough,reply
