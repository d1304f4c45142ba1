description: The team that a support message is for, bundled for trying a search
credit: "Model-written and model-labelled for promptkit. Not a benchmark."
data: demo/tickets
fields: [text]
labels: [account, billing, product, shipping]
metrics: [accuracy]
label_words: {account: account, billing: billing, product: product, shipping: shipping}
pvps:
  - name: about
    template: "{text} This message is about {mask}."
  - name: team
    template: "{text} Send this to the {mask} team."
