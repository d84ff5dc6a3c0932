"""Train one policy that all robots of a swarm share, with PPO. It requires `pip install stable-baselines3`."""

import gymnasium as gym
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecEnv, VecMonitor, VecNormalize

ENV = "brinkbot:brinkbot/ObstacleAvoidance-v0"
ROBOT_COUNT = 10
TRAINING_STEPS = 400_000  # Summed over the robots


class RobotVecEnv(VecEnv):
    """An adapter that presents each robot of brinkbot's vector env to Stable-Baselines3 as a separate environment."""

    def __init__(self, swarm_count, seed):
        self.swarms = gym.make_vec(ENV, swarm_count, robots=ROBOT_COUNT)
        self.swarms.reset(seed=seed)
        single_robot = gym.make_vec(ENV, 1)
        super().__init__(
            swarm_count * ROBOT_COUNT, single_robot.single_observation_space, single_robot.single_action_space
        )

    def reset(self):
        observations, _ = self.swarms.reset()
        return observations.reshape(self.num_envs, -1)

    def step_async(self, actions):
        self.actions = actions.reshape(self.swarms.action_space.shape)

    def step_wait(self):
        observations, _, _, truncated, info = self.swarms.step(self.actions)
        observations = observations.reshape(self.num_envs, -1)
        rewards = (info["movement"] + info["bonus"]).ravel()  # Each robot's reward, instead of its swarm's mean
        infos = [{} for _ in range(self.num_envs)]
        if truncated.all():  # All swarms end together. Stable-Baselines3 expects the reset within the same step.
            infos = [{"terminal_observation": row, "TimeLimit.truncated": True} for row in observations.copy()]
            observations = self.reset()
        return observations, rewards, np.repeat(truncated, ROBOT_COUNT), infos

    def close(self):
        self.swarms.close()

    def get_attr(self, name, indices=None):
        return [getattr(self.swarms, name) for _ in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class, indices=None):
        return [False for _ in self._get_indices(indices)]

    set_attr = env_method = None  # The robots have no separate env objects.


def evaluate_swarms(model):
    """Return the robots' mean score in 20 swarms, on seeds that training doesn't use."""
    env = VecMonitor(RobotVecEnv(20, seed=1000))
    return evaluate_policy(model, env, n_eval_episodes=env.num_envs, deterministic=False)[0]


if __name__ == "__main__":
    training_env = VecNormalize(RobotVecEnv(16, seed=0), norm_obs=False, gamma=0.95)
    model = PPO("MlpPolicy", training_env, n_steps=64, batch_size=512, gamma=0.95, learning_rate=1e-3, seed=0)
    print(f"before training: score {evaluate_swarms(model):.1f}")
    model.learn(TRAINING_STEPS)
    print(f"after {model.num_timesteps:,} robot-steps: score {evaluate_swarms(model):.1f}")
