# The learners other than `irslab train` as it comes, with two seeds each.
name: learners
scenario: d2d
sweep:
  seeds: [0, 1]
  methods:
    - {name: "PPO, shared", learner: {algorithm: ppo}}
    - {name: "DQN, shared", learner: {algorithm: dqn}, budget: {steps: 80_000}}
    - name: DDPG, independent
      learner: {policies: independent}
      budget: {steps: 100_000}
    - name: DQN, independent
      learner: {algorithm: dqn, policies: independent}
      budget: {steps: 100_000}
    - {name: "DDPG, shared, solver", env: {allocation: solver}, budget: {steps: 50_000}}
    - name: Q-learning
      env: {allocation: solver}
      learner: {algorithm: q-learning}
      budget: {steps: 50_000}
