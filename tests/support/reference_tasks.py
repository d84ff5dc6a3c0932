"""Reference implementations of the episodic tasks, except the inverted pendulum, whose reference is CartPole.

Each simulator is a generator that yields `(inputs, reward)` and receives the outputs through `send`. `inputs` is `None`
after the episode has ended. A simulator reads only randomly sampled values from `episode`, the state record of the
implementation under test. Grid positions are complex numbers.
"""

import collections
import math

import numpy as np

DISPLACEMENTS = [1, 1 + 1j, 1j, -1 + 1j, -1, -1 - 1j, -1j, 1 - 1j]  # [heading]
ROTATIONS = {(1, 0): 1, (0, 1): -1}  # The change of heading, by outputs


def simulate_xor(episode):
    bits = [episode["first"], episode["second"]]
    (output,) = yield bits, 0
    yield None, output == sum(bits) % 2


def simulate_symbolic_regression(episode):
    x1, x2 = float(episode["first"]), float(episode["second"])
    (output,) = yield [x1, x2], 0
    yield None, -((16 * output - x1 * x2 * (x2 - x1)) ** 2)


def simulate_value_judgment(episode):
    for step in range(100):
        outputs = yield [episode["lights"][step] == 0, episode["lights"][step] == 1], 0
        if step >= 80 and sum(outputs) == 1:
            break
    yield None, sum(outputs) == 1 and outputs[episode["favoured"]]


def simulate_block_catching(episode):
    block_columns = episode["offset"] + np.arange(episode["width"])
    paddle_columns = np.arange(6)
    for _ in range(19):
        left, right = yield np.isin(paddle_columns[[0, 1, 4, 5]] % 20, block_columns % 20), 0
        block_columns = block_columns + episode["drift"]
        paddle_columns = paddle_columns + right - left
    is_caught = np.isin(paddle_columns % 20, block_columns % 20).any()
    yield None, is_caught == (len(block_columns) == 2)


def simulate_associative_memory(episode):
    path = [complex(cell % 32, cell // 32) for cell in episode["path"].tolist()]
    markings = dict(zip(path, episode["marks"][episode["path"]], strict=True))
    position = path[0]
    heading = int(episode["heading"])
    reached_count = total = reward = 0
    for _ in range(150):
        outputs = yield np.arange(4) == markings.get(position, 0), reward
        previous_total = total
        heading += ROTATIONS.get(outputs, 0)
        if outputs == (1, 1):
            position += DISPLACEMENTS[heading % 8]
        position = complex(position.real % 32, position.imag % 32)
        if position == path[reached_count + 1]:
            reached_count += 1
            total += reached_count
        if position not in markings:
            total -= 1
        reward = max(total, 0) - max(previous_total, 0)
        if reached_count == 79:
            break
    yield None, reward


def simulate_noisy_foraging(episode):
    def encode_sector(target):
        target_sector = math.floor(math.degrees(np.angle(target - position)) / 45 + 1e-9) - heading
        return [target != position and target_sector % 8 == sector for sector in range(8)]

    position = home = 0j
    heading = int(episode["heading"])
    is_carrying = False
    distance = 3
    departure_step = reward = 0
    for step in range(1, episode["life"] + 1):
        food = complex(episode["food_x"], episode["food_y"])
        assert max(abs(food.real), abs(food.imag)) == distance
        outputs = yield [*encode_sector(food), *encode_sector(home), position == food, position == home], reward
        heading += ROTATIONS.get(outputs, 0)
        if outputs == (1, 1):
            position += DISPLACEMENTS[heading % 8]
        reward = 0
        if position == (home if is_carrying else food):
            reward = 1.05 ** (distance**2 / (step - departure_step))
            if is_carrying:
                distance += 1
            is_carrying = not is_carrying
        if position in (home, food):
            departure_step = step
    yield None, reward


def simulate_maze(episode):
    doors = {row: door for row, door in enumerate(episode["doors"].tolist()) if door >= 0}

    def is_wall(row, column):
        return doors.get(row % 50, column) != column

    def apply_move(row, column, lateral_move):
        if lateral_move:
            return row, column if row in doors else min(max(column + lateral_move, 0), 17)
        return (row, column) if is_wall(row + 1, column) else ((row + 1) % 50, column)

    def compute_exit_distance(start):
        """Return the number of moves from `start` to the next exit, by breadth-first search."""
        queue = collections.deque([(start, 0)])
        visited = set()
        while True:
            position, distance = queue.popleft()
            if distance and position[0] == 49:
                return distance
            successors = {apply_move(*position, lateral_move) for lateral_move in (-1, 0, 1)} - visited - {position}
            queue += [(successor, distance + 1) for successor in successors]
            visited |= successors

    def get_next_door(row):
        wall_rows = [wall_row for wall_row in doors if wall_row > row or row == 49]
        return doors[min(wall_rows)]

    row, column = 49, doors[49]
    exit_count = reward = 0
    lap_length = compute_exit_distance((row, column))
    max_distance = max(lap_length, compute_exit_distance((0, 0)), compute_exit_distance((0, 17)))
    optimal_total = sum(
        (max_distance - (lap_length - step % lap_length)) / max_distance + step // lap_length for step in range(1, 301)
    )
    for _ in range(300):
        walls = [is_wall(row + 1, column + offset) for offset in (-1, 0, 1)]
        cue = row in doors and get_next_door(row) > column
        left, right = yield [*walls, cue, column == 0, column == 17], reward
        previous_row = row
        row, column = apply_move(row, column, right - left)
        exit_count += (previous_row, row) == (48, 49)
        progress = (max_distance - compute_exit_distance((row, column))) / max_distance + exit_count
        reward = 100 / optimal_total * progress
    yield None, reward


def simulate_berry_world(episode):
    field = {complex(x, y): episode["field"][8 * y + x] for x in range(1, 7) for y in range(1, 7)}
    position = complex(episode["cell"] % 8, episode["cell"] // 8)
    heading = int(episode["heading"])
    previous_color = None
    reward = 0
    for _ in range(200):
        next_position = position + DISPLACEMENTS[heading % 8]
        color, next_color = field[position], field.get(next_position)
        inputs = [color == 1, color == 2, next_color == 1, next_color == 2, next_position not in field]
        *move, is_eating = yield inputs, reward
        reward = 0
        if is_eating and color:
            reward = 1 - 1.4 * (previous_color not in (None, color))
            previous_color = color
            field[position] = 0
        elif not is_eating:
            heading += ROTATIONS.get(tuple(move), 0)
            if move == [1, 1] and next_position in field:
                field[position] = color or episode["field"][int(8 * position.imag + position.real)]
                assert field[position] in (1, 2)
                position = next_position
    yield None, reward


SIMULATORS = {
    "xor": simulate_xor,
    "symbolic-regression": simulate_symbolic_regression,
    "value-judgment": simulate_value_judgment,
    "block-catching": simulate_block_catching,
    "associative-memory": simulate_associative_memory,
    "noisy-foraging": simulate_noisy_foraging,
    "maze": simulate_maze,
    "berry-world": simulate_berry_world,
}
