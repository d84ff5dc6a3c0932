"""One foot-bot learns obstacle avoidance by remapping its sensors and actuators to nodes of its Boolean network."""

import gymnasium as gym

import brinkbot

env = gym.make("brinkbot/ObstacleAvoidance-v0", physics="planar")  # Without `physics`, it runs on PyBullet.
controller = brinkbot.BooleanNetwork.random(sensors=8, actuators=2, nodes=1000, bias=0.21, seed=0)
adapter = brinkbot.Adapter(controller, "in-out", seed=0)

observation, info = env.reset(seed=0)
for epoch in range(1, 301):
    done = False
    while not done:
        observation, reward, _, done, info = env.step(controller.act(observation))
    adapter.adapt(info["score"])
    observation, info = env.reset(options={"keep_poses": True})
    if epoch % 50 == 0:
        print(f"epoch {epoch}: best score {adapter.best_score:.1f}")
