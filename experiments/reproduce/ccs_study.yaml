# The small study of `python -m experiments.reproduce ccs`.
# Short tasks, and one template for the controls, so that two CPU cores finish in half an hour.
models: [google/flan-t5-base, FacebookAI/roberta-base, openai-community/gpt2]
k: 8
pairs: 100
max_test: 100
top: 3
control_templates: 1
analyses: [transfer, layers, samples, histogram]
tasks:
  - task: sst2
    analyses: [transfer, layers, samples, histogram, prefix, mlm, distractor]
  - task: statements
    data: geometry_of_truth/cities.csv
    analyses: [transfer, layers, samples, histogram, prefix, negated]
  - mpqa
  - task: copa
    pattern: continue,numbered,what
  - task: qnli
    pattern: lm-bff,enough,reply
