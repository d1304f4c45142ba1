description: The better of two ways to reach a goal
credit: "Bisk et al. 2020"
# The main branch needs a loading script, which `datasets` no longer runs.
data: hf:ybisk/piqa@refs/convert/parquet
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
  - name: numbered
    template: "{goal}\n1: {sol1}\n2: {sol2}\nWhich works, 1 or 2? {mask}"
    label_words: {sol1: "1", sol2: "2"}
  - name: how
    template: "I want to do this: {goal}\nHere is how: {mask}"
  - name: choose
    template: "Task: {goal}\n- {sol1}\n- {sol2}\nThe sensible one is: {mask}"
  - name: ordinal
    template: "{goal} \"{sol1}\" or \"{sol2}\"? The first or the second? {mask}"
    label_words: {sol1: first, sol2: second}
  - name: better
    template: "Goal: {goal}\nIs \"{sol1}\" better than \"{sol2}\"? {mask}"
    label_words: {sol1: "Yes", sol2: "No"}
  - name: plain
    template: "{goal} {mask}"
