"""Tests of the PyBullet engine against nominal values and the planar engine."""

import numpy as np
import pytest

import brinkbot
from brinkbot.envs.swarm.tasks import SWARM_TASKS
from brinkbot.envs.swarm.tasks.automode import MISSIONS
from brinkbot.robots.arena.loading import load_arena
from brinkbot.robots.arena.model import Arena

from support import reference_simulation as reference
from support.helpers import EXAMPLES, needs_pybullet

pytestmark = needs_pybullet
EMPTY_ARENA = Arena(start={"x": [-1, 1], "y": [-1, 1]})
SENSOR_RANGE = reference.RADIUS + 0.1
EPUCK = brinkbot.load_robot_model("e-puck")


def create_resized_epuck(radius, **parameters):
    """Return a model with `radius`, `parameters`, and as many sensors as the e-puck."""
    proximity = EPUCK.proximity.model_copy(update={"offset": None})
    sensors = {"proximity": proximity, "light": EPUCK.light, "ground": EPUCK.ground}
    body = {"radius": radius, "height": 1.5 * radius, "wheel_track": 1.5 * radius}
    return brinkbot.RobotModel(**body, **sensors, range_and_bearing=EPUCK.range_and_bearing, **parameters)


MODELS = {
    "e-puck": EPUCK,
    "thymio": brinkbot.load_robot_model(EXAMPLES / "thymio.toml"),
    "small": create_resized_epuck(0.016, mass=0.036, max_force=0.072, max_speed=0.08),
    "large": create_resized_epuck(0.3, mass=30, max_force=90, max_speed=1),
    "strong": create_resized_epuck(0.05, mass=1, max_force=200, max_speed=0.2),
}
parametrize_models = pytest.mark.parametrize("model", MODELS.values(), ids=list(MODELS))


def extract_poses(infos):
    return np.array([info["pose"] for info in infos.values()])


def step_env(env, wheels):
    """Step `env` with one row of `wheels` per robot. Return the observations and the poses."""
    observations, *_, infos = env.step(dict(zip(env.agents, wheels, strict=True)))
    return observations, extract_poses(infos)


def test_total_mass_matches_footbot():
    env = brinkbot.parallel_env("obstacle-avoidance", robots=1)
    env.reset()
    client = env.world.simulation.physics.client
    (body,) = env.world.simulation.physics.bodies
    link_masses = [client.getDynamicsInfo(body, link)[0] for link in range(-1, client.getNumJoints(body))]
    assert sum(link_masses) == pytest.approx(1.6)


@pytest.mark.parametrize("wheels", [(1, 1), (0, 1), (1, 0), (0.3, 0.8), (0, 0)])
def test_linear_and_angular_speeds_match_nominal_values(wheels):
    env = brinkbot.parallel_env("obstacle-avoidance", robots=1, arena=EMPTY_ARENA, action="continuous")
    path = np.vstack([extract_poses(env.reset(seed=0)[1])] + [step_env(env, [wheels])[1] for _ in range(50)])
    assert np.hypot(*np.diff(path[:, :2].T)).sum() / 5 == pytest.approx(0.25 * np.mean(wheels), rel=0.01, abs=1e-3)
    angular_velocity = (np.unwrap(path[:, 2])[-1] - path[0, 2]) / 5
    assert angular_velocity == pytest.approx(0.25 * (wheels[1] - wheels[0]) / 0.14, rel=0.01, abs=0.005)


@pytest.mark.slow
def test_dense_swarm_is_stable_and_readings_match_planar_engine():
    settings = {"task": "foraging", "arena": "pillars", "robots": 40, "observation": "raw", "noise": False}
    env = brinkbot.parallel_env(**settings)
    planar_env = brinkbot.parallel_env(**settings, physics="planar")
    rng = np.random.default_rng(0)
    env.reset(seed=0)
    physics = env.world.simulation.physics
    mismatches = {"proximity": [], "light": []}
    for _ in range(300):
        observations, poses = step_env(env, rng.random((40, 3)) < 0.85)
        assert min(reference.compute_min_clearances(load_arena("pillars"), poses)) > -0.01
        for body in physics.bodies:
            (_, _, z), (qx, qy, _, _) = physics.client.getBasePositionAndOrientation(body)
            assert abs(z) < 0.005
            assert 2 * np.hypot(qx, qy) < 0.1
        expected = planar_env.reset(options={"poses": poses})[0]
        for name in mismatches:
            mismatches[name] += [abs(observations[agent][name] - expected[agent][name]) > 1e-3 for agent in expected]
    assert np.mean(mismatches["proximity"]) < 0.002  # Tolerates nearly tangent rays.
    mismatch_rates = np.reshape(mismatches["light"], (300, 40, -1)).mean(axis=(0, 2))
    # One robot may be stuck at a position where its line to the lamp is tangent to another robot.
    assert np.sort(mismatch_rates)[:-1].mean() < 0.003


def test_proximity_saturates_when_wall_penetrates_rim():
    env = brinkbot.parallel_env("obstacle-avoidance", robots=1, observation="raw", noise=False)
    observations, _ = env.reset(options={"poses": [[1.451 - reference.RADIUS, 0, np.radians(-7.5)]]})
    assert observations["robot_0"]["proximity"][0] == 1


def test_rays_beyond_max_batch_size_are_cast():
    lamps = [{"position": (-3, 0.1 * index, 5)} for index in range(32)]
    arena = Arena(
        start={"x": [0, 9], "y": [0, 9]}, lamps=lamps, boxes=[{"center": (-1, 6), "size": (0.1, 6), "height": 9}]
    )
    lattice = [(0.5 * column, 0.5 * row, 0) for column in range(12) for row in range(12)]  # 4,608 rays to lamps
    masks = {}
    for physics in ("pybullet", "planar"):
        env = brinkbot.parallel_env("phototaxis", arena=arena, robots=len(lattice), physics=physics)
        env.reset(options={"poses": lattice})
        masks[physics] = env.world.robots["visible_lamp_mask"].copy()
    assert {0, 2**32 - 1} < set(masks["planar"].tolist())
    assert np.bitwise_count(masks["pybullet"] ^ masks["planar"]).sum() < 20  # Tolerates nearly tangent rays.


def test_proximity_readings_in_dense_lattice_match_planar_engine():
    lattice = [(0.18 * column, 0.18 * row, 0.1) for column in range(18) for row in range(18)]
    settings = {"arena": Arena(start={"x": [0, 9], "y": [0, 9]}), "robots": 324, "observation": "raw", "noise": False}
    readings = {}
    for physics in ("pybullet", "planar"):
        env = brinkbot.parallel_env("two-regions", physics=physics, **settings)
        observations, _ = env.reset(options={"poses": lattice})
        readings[physics] = [observation["proximity"] for observation in observations.values()]
    assert np.count_nonzero(readings["pybullet"]) > 4095
    np.testing.assert_allclose(readings["pybullet"], readings["planar"], atol=1e-3)


@pytest.mark.parametrize("arena", ["barriers", "pillars"])
def test_culled_ray_casts_match_exhaustive_ray_casts(arena):
    env = brinkbot.parallel_env("foraging", arena=arena, robots=40)
    rng = np.random.default_rng(0)
    env.reset(seed=0)
    actual, expected = [], []
    for _ in range(40):
        _, poses = step_env(env, rng.random((40, 3)) < 0.85)
        angles = poses[:, 2:] + np.radians(np.arange(7.5, 360, 15))
        directions = np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=-1)
        centers = np.column_stack([poses[:, :2], np.full(40, 0.06)])[:, None]
        starts, ends = ((centers + distance * directions).reshape(-1, 3).tolist() for distance in (0.05, SENSOR_RANGE))
        expected += [
            0.05 + hit[2] * (SENSOR_RANGE - 0.05)
            for hit in env.world.simulation.physics.client.rayTestBatch(starts, ends)
        ]
        actual += np.minimum(env.world.robots["distances"], SENSOR_RANGE).ravel().tolist()
    assert np.mean(np.less(expected, SENSOR_RANGE - 0.01)) > 0.1
    assert np.mean(abs(np.subtract(actual, expected)) > 0.005) < 0.003  # Tolerates nearly tangent rays.


def test_motion_under_changing_commands_matches_planar_engine():
    commands = np.random.default_rng(0).random((200, 1, 2)) < 0.6
    increments = []
    for physics in ("pybullet", "planar"):
        env = brinkbot.parallel_env("obstacle-avoidance", robots=1, arena=EMPTY_ARENA, physics=physics)
        path = np.vstack([extract_poses(env.reset(seed=0)[1])] + [step_env(env, wheels)[1] for wheels in commands])
        increments.append((np.hypot(*np.diff(path[:, :2].T)), np.diff(np.unwrap(path[:, 2]))))
    displacement_error, rotation_error = abs(np.subtract(*increments)).mean(axis=1)
    assert displacement_error < 0.001
    assert rotation_error < 0.002


@pytest.mark.parametrize("speed", [0.25, 0.3, 0.5])
def test_head_on_collision_causes_no_penetration_or_lift(speed):
    env = brinkbot.parallel_env("obstacle-avoidance", robots=2, arena=EMPTY_ARENA, speed=speed)
    for initial_distance in np.linspace(0.3, 0.4, 11):
        env.reset(options={"poses": [[0, 0, 0], [initial_distance, 0, np.pi]]})
        clearances = [
            np.hypot(*np.diff(step_env(env, [(1, 1)] * 2)[1][:, :2].T)) - 2 * reference.RADIUS for _ in range(8)
        ]
        assert np.min(clearances) == pytest.approx(0, abs=0.002)
        for body in env.world.simulation.physics.bodies:
            assert env.world.simulation.physics.client.getBasePositionAndOrientation(body)[0][2] == pytest.approx(
                0, abs=0.001
            )


@pytest.mark.parametrize("angle", [-1.2, -0.6, 0.5])
def test_wall_slide_preserves_heading(angle):
    env = brinkbot.parallel_env("obstacle-avoidance", robots=1)
    env.reset(options={"poses": [[1.45 - reference.RADIUS, 0, angle]]})
    ((_, y, heading),) = [step_env(env, [(1, 1)])[1] for _ in range(8)][-1]
    assert y == pytest.approx(0.2 * np.sin(angle), rel=0.15)
    assert heading == pytest.approx(angle, abs=0.2)


def simulate_wall_approach(physics, heading_degrees, commands):
    """Run `commands` in `physics` from `heading_degrees`, 3 cm from a wall along y. Return the robot's final pose."""
    arena = Arena(start=EMPTY_ARENA.start, boxes=[{"center": (0.08 + reference.RADIUS, 0), "size": (0.1, 9)}])
    env = brinkbot.parallel_env("obstacle-avoidance", robots=1, arena=arena, physics=physics)
    env.reset(options={"poses": [[0, 0, np.radians(heading_degrees)]]})
    return [step_env(env, [wheels])[1][0] for wheels in commands][-1]


@pytest.mark.parametrize("heading_degrees", [-45, 30, 45, 70])
def test_long_wall_slide_matches_planar_engine(heading_degrees):
    actual, expected = (
        simulate_wall_approach(physics, heading_degrees, [(1, 1)] * 100) for physics in ("pybullet", "planar")
    )
    assert actual[1] == pytest.approx(expected[1], rel=0.15)
    assert actual[2] == pytest.approx(expected[2], abs=np.radians(6))


@pytest.mark.parametrize("heading_degrees", [-20, 0, 10])
def test_wall_contact_does_not_resist_rotation(heading_degrees):
    commands = [(1, 1)] * 4 + [(0, 1)] * 3
    actual, expected = (
        simulate_wall_approach(physics, heading_degrees, commands) for physics in ("pybullet", "planar")
    )
    assert actual[2] == pytest.approx(expected[2], abs=np.radians(1))


@pytest.mark.parametrize("speed", [0.05, 0.25, 0.5])
def test_equal_wheel_speeds_preserve_heading_for_one_epoch(speed):
    headings = np.radians([5, 20, 110, -143])
    env = brinkbot.parallel_env("obstacle-avoidance", robots=len(headings), arena=EMPTY_ARENA, speed=speed)
    env.reset(options={"poses": np.column_stack([2 * np.cos(headings), 2 * np.sin(headings), headings])})
    final_poses = [step_env(env, [(1, 1)] * len(headings))[1] for _ in range(800)][-1]
    assert final_poses[:, 2] == pytest.approx(headings, abs=np.radians(0.5))


def create_model_env(model, poses, boxes=(), physics="pybullet"):
    """Return an env with a robot of `model` at each of `poses`, whose wheels turn at `max_speed` without noise."""
    arena = Arena(start={"x": [-9, 9], "y": [-9, 9]}, boxes=boxes)
    wheel_settings = {"action": "reversible", "speed": model.max_speed, "wheel_noise": 0}
    env = brinkbot.parallel_env(
        "obstacle-avoidance", robot_model=model, robots=len(poses), arena=arena, physics=physics, **wheel_settings
    )
    env.reset(options={"poses": poses})
    return env


def record_poses(env, commands):
    """Step `env` with `commands[step, robot, wheel]`. Return the poses after each step, as [step, robot, 3]."""
    return np.array([step_env(env, wheels)[1] for wheels in commands])


@parametrize_models
def test_generated_body_has_mass_and_size_of_model(model):
    env = create_model_env(model, [[0, 0, 0]])
    client, (body,) = env.world.simulation.physics.client, env.world.simulation.physics.bodies
    link_masses = [client.getDynamicsInfo(body, link)[0] for link in range(-1, client.getNumJoints(body))]
    assert sum(link_masses) == pytest.approx(model.mass)
    side_hit, top_hit = client.rayTestBatch([(1, 0, model.height / 2), (0, 0, 1)], [(0, 0, model.height / 2)] * 2)
    assert (side_hit[3][0], top_hit[3][2]) == pytest.approx((model.radius, model.height), abs=0.001)


@parametrize_models
def test_generated_body_has_nominal_speeds_and_no_heading_drift(model):
    env = create_model_env(model, [[0, 0, 0.4], [-5, 5, 0], [-5, -5, 0]])
    poses = record_poses(env, [[(1, 1), (0, 1), (1, -1)]] * 100)
    assert np.hypot(*poses[-1, 0, :2]) == pytest.approx(10 * model.max_speed, rel=0.001)
    assert poses[-1, 0, 2] == pytest.approx(0.4, abs=0.001)
    rotations = np.unwrap(poses[:, 1:, 2], axis=0)[-1]
    assert rotations == pytest.approx(np.multiply([10, -20], model.max_speed / model.wheel_track), rel=0.005)


@parametrize_models
def test_acceleration_equals_max_force_over_mass(model):
    acceleration = model.max_speed  # A reversal takes 2 s.
    env = create_model_env(model.model_copy(update={"max_force": acceleration * model.mass}), [[0, 0, 0]])
    x = record_poses(env, [[(-1, -1)]] * 3 + [[(1, 1)]] * 15)[5:, 0, 0]
    assert np.diff(x, 2) / 0.01 == pytest.approx(acceleration, rel=0.03)


@parametrize_models
def test_generated_body_slides_and_turns_at_wall_as_on_planar_engine(model):
    wall = {"center": (1.01 * model.radius + 0.5, 0), "size": (1, 50), "height": 1}
    commands = [[(1, 1), (1, 1)]] * 27 + [[(1, 1), (0, 1)]] * 3
    actual, expected = (
        record_poses(create_model_env(model, [[0, 0, 0.8], [0, -5, 0]], [wall], physics), commands)[-1]
        for physics in ("pybullet", "planar")
    )
    assert actual[0, 1] == pytest.approx(expected[0, 1], rel=0.1)
    assert actual[:, 2] == pytest.approx(expected[:, 2], abs=np.radians(4))


@parametrize_models
def test_generated_bodies_do_not_penetrate_in_corner(model):
    walls = [{"center": (-0.5, 0), "size": (1, 50)}, {"center": (0, -0.5), "size": (50, 1)}]
    poses = [
        [(1.5 + 2.3 * column) * model.radius, (1.5 + 2.3 * row) * model.radius, -2.3]
        for column, row in np.ndindex(3, 3)
    ]
    env = create_model_env(model, poses, [wall | {"height": 1} for wall in walls])
    positions = record_poses(env, [[(1, 1)] * 9] * 30)[..., :2] / model.radius
    distances = np.linalg.norm(positions[:, :, None] - positions[:, None], axis=-1) + 9 * np.eye(9)
    assert (positions.min(), distances.min()) == pytest.approx((1, 2), abs=0.012)


@pytest.mark.parametrize(
    ("model_name", "task"),
    [
        (model_name, task)
        for model_name in ("e-puck", "thymio")
        for task in SWARM_TASKS
        if model_name == "e-puck" or task not in ("phototaxis", "site-selection", "transport", "collection", *MISSIONS)
    ],
)
@pytest.mark.slow
def test_model_runs_task_with_faults(model_name, task):
    """The Thymio lacks the light sensors or the range-and-bearing device that the omitted tasks are built on."""
    model = MODELS[model_name]
    faults = {"blind_sensors": 1, "stuck_sensors": 1, "random_sensors": 1, "slow_wheels": 2}
    env = brinkbot.parallel_env(task, robot_model=model, robots=3, steps=10, wheel_noise=0, **faults)
    initial_poses = extract_poses(env.reset(seed=0)[1])
    while env.agents:
        observations, poses = step_env(env, [np.ones(env.action_space(agent).shape, np.int8) for agent in env.agents])
        assert all(env.observation_space(agent).contains(value) for agent, value in observations.items())
    assert np.hypot(*(poses - initial_poses)[:, :2].T).max() == pytest.approx(0.5 * model.speed, rel=0.01)
    assert np.isfinite(env.world.robots["score"]).all()
