"""Train Stable-Baselines3's default PPO on the PyBullet foot-bot. It requires `pip install stable-baselines3`."""

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

ENV = "brinkbot:brinkbot/ObstacleAvoidance-v0"

model = PPO("MlpPolicy", make_vec_env(ENV, seed=0), seed=0)
for steps in (0, 50_000):
    if steps:
        model.learn(steps)
    mean, deviation = evaluate_policy(model, make_vec_env(ENV, seed=1), n_eval_episodes=10, deterministic=False)
    print(f"after {steps:,} steps: score {mean:.1f} ± {deviation:.1f}")
