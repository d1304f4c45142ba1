description: The better of two ways to reach a goal
credit: "Bisk et al. 2020"
data: hf:ybisk/piqa
test_split: validation
fields: [goal, sol1, sol2]
labels: [sol1, sol2]
metrics: [accuracy]
label_words: {sol1: "{sol1}", sol2: "{sol2}"}
pvps:
  - name: answer
    template: "Question: {goal}\nAnswer: {mask}"
  - name: question
    template: "Goal: {goal}\nA: {sol1}\nB: {sol2}\nWhich is better, A or B? {mask}"
    label_words: {sol1: A, sol2: B}
