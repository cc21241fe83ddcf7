scenario: wiretap.yaml
env: {slots: 1}
budget: {steps: 10_000}
