"""Evolve a Markov Brain on a Gymnasium environment, save it, and test it on held-out seeds."""

from pathlib import Path

import gymnasium as gym

import brinkbot

study = {"kind": "evolution", "task": "gym:CartPole-v1", "founders": 2000, "population": 30, "generations": 15}
results = brinkbot.run(study | {"trials": 5, "replicates": 1}, out="runs/cartpole")
Path("runs/cartpole.json").write_text(results.controller(0).to_json())

brain = brinkbot.load_controller("runs/cartpole.json")
env = brinkbot.ControllerView(gym.make("CartPole-v1"))
steps = 0
for seed in range(100):
    observation, _ = env.reset(seed=seed)
    brain.reset(seed)
    done = False
    while not done:
        observation, _, terminated, truncated, _ = env.step(brain.act(observation))
        steps += 1
        done = terminated or truncated
print(f"mean score over 100 episodes: {steps / 100}")
