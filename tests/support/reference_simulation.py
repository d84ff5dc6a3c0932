"""Unoptimized reference implementations of Boolean networks and sensors, which share no code with brinkbot.

Points in the plane are complex numbers.
"""

import math

import numpy as np

RADIUS = 0.085036758
HEIGHT = 0.1469


def unpack_tables(tables):
    """Return the bit-packed truth `tables` with one element per entry."""
    return np.unpackbits(tables, axis=1, bitorder="little")


def compute_table_rows(wiring, state):
    """Return, for each node, the truth-table row that its inputs `wiring` select in `state`."""
    return state[wiring].astype(int) @ 2 ** np.arange(wiring.shape[1])


def compute_next_state(network, state):
    return unpack_tables(network.tables)[np.arange(len(state)), compute_table_rows(network.wiring, state)]


def run_network(network, observations):
    """Run `network` on `observations`. Return the actions, the state before each update, and the final state."""
    state = network.state.copy()
    actions, states = [], []
    for observation in observations:
        state[network.sensors] = [observation >> bit & 1 for bit in range(len(network.sensors))]
        states.append(state)
        actuator_rows = compute_table_rows(network.wiring, state)[network.actuators]
        outputs = [table[row] for table, row in zip(unpack_tables(network.actuator_tables), actuator_rows, strict=True)]
        actions.append(sum(int(output) << bit for bit, output in enumerate(outputs)))
        state = compute_next_state(network, state)
    return actions, states, state


def compute_derrida(network, states):
    """Return the mean Hamming distance after a one-node flip and one update of `network`, over nodes and `states`."""
    distances = []
    for state in states:
        for node in range(len(state)):
            flipped = state.copy()
            flipped[node] ^= 1
            distances.append((compute_next_state(network, state) != compute_next_state(network, flipped)).sum())
    return np.mean(distances)


def compute_box_corners(box):
    rotation = np.exp(1j * math.radians(box.rotation))
    signs = [(1, 1), (-1, 1), (-1, -1), (1, -1)]
    return [complex(*box.center) + rotation * complex(a * box.size[0], b * box.size[1]) / 2 for a, b in signs]


def compute_box_edges(box):
    points = compute_box_corners(box)
    return zip(points, points[1:] + points[:1], strict=True)


def iter_ray_hits(arena, others, origin, direction):
    """Yield (distance, height) for each hit of a ray from `origin` along `direction` in `arena` or on `others`."""
    for box in arena.boxes:
        for edge in compute_box_edges(box):
            a, b = ((point - origin) / direction for point in edge)
            if a.imag * b.imag < 0 and (distance := a.real + (b.real - a.real) * a.imag / (a.imag - b.imag)) > 0:
                yield distance, box.height
    discs = [(complex(*cylinder.center), cylinder.radius, cylinder.height) for cylinder in arena.cylinders]
    for center, radius, height in discs + [(other, RADIUS, HEIGHT) for other in others]:
        local_center = (center - origin) / direction
        if local_center.real > 0 and abs(local_center.imag) < radius:
            yield local_center.real - math.sqrt(radius**2 - local_center.imag**2), height


def compute_readings(arena, poses, robot):
    """Return the noise-free proximity and light readings of the robot at `poses[robot]`."""
    others = [complex(x, y) for x, y, _ in poses]
    origin = others.pop(robot)
    directions = np.exp(1j * (poses[robot][2] + np.radians(np.arange(7.5, 360, 15))))
    proximity, light = np.zeros(24), np.zeros(24)
    for ray, direction in enumerate(directions):
        distance = min((hit for hit, _ in iter_ray_hits(arena, others, origin, direction)), default=math.inf) - RADIUS
        proximity[ray] = min(1, 0.0100527 / (max(0, distance) + 0.000163144)) if distance < 0.1 else 0
    for lamp in arena.lamps:
        line, z = complex(*lamp.position[:2]) - origin, lamp.position[2]
        hits = iter_ray_hits(arena, others, origin, line / abs(line))
        if not any(hit < abs(line) and z * hit / abs(line) < height for hit, height in hits):
            angular_gain = np.maximum(0, 1 - abs(np.angle(line / directions)) / (math.pi / 2))
            light += math.exp(-2 * math.hypot(abs(line), z) / lamp.intensity) * angular_gain
    return proximity, light.clip(max=1)


def compute_packets(arena, poses, robot, communication_range):
    """Return (range, bearing) by sender, for the packets that the robot at `poses[robot]` receives."""
    points = [complex(x, y) for x, y, _ in poses]
    received = {}
    for sender, point in enumerate(points):
        line = point - points[robot]
        others = [other for index, other in enumerate(points) if index not in (robot, sender)]
        if 0 < abs(line) < communication_range and all(
            hit > abs(line) for hit, _ in iter_ray_hits(arena, others, points[robot], line / abs(line))
        ):
            received[sender] = abs(line), np.angle(line / np.exp(1j * poses[robot][2]))
    return received


def compute_ground_readings(arena, pose):
    """Return the four ground readings of a robot at `pose` in `arena`."""
    readings = []
    for offset in (0.063 + 0.0116j, -0.063 + 0.0116j, -0.063 - 0.0116j, 0.063 - 0.0116j):
        point = complex(*pose[:2]) + offset * np.exp(1j * pose[2])
        grey = arena.floor
        for patch in arena.patches:
            if patch.radius:
                is_inside = abs(point - complex(*patch.center)) < patch.radius
            else:
                is_inside = all(((point - a) / (b - a)).imag > 0 for a, b in compute_box_edges(patch))
            if is_inside:
                grey = patch.grey
        readings.append(grey)
    return readings


def create_wedge_arena(degrees, robot_count):
    """Return the keys of an arena whose two walls meet at the origin at `degrees` and open towards +x.

    The start area is near the apex, and large enough for `robot_count` robots.
    """
    half_angle = math.radians(degrees / 2)
    min_x = max(0.6, 0.2 / math.tan(half_angle))
    half_width = min(min_x * math.tan(half_angle), 0.8)
    wall_centers = [np.exp(1j * sign * half_angle) * complex(4, sign * 0.05) for sign in (1, -1)]
    boxes = [
        {"center": [center.real, center.imag], "size": [8.2, 0.1], "rotation": math.copysign(degrees / 2, center.imag)}
        for center in wall_centers
    ]
    return {
        "start": {"x": [min_x, min_x + 0.04 * robot_count / half_width], "y": [-half_width, half_width]},
        "boxes": boxes,
    }


def compute_min_clearances(arena, poses):
    """Return the minimum robot-obstacle and robot-robot clearances of the robots at `poses` in `arena`."""
    points = poses[:, 0] + 1j * poses[:, 1]
    distances = [abs(points - complex(*cylinder.center)) - cylinder.radius for cylinder in arena.cylinders]
    for a, b in (edge for box in arena.boxes for edge in compute_box_edges(box)):
        distances.append(abs(points - (a + ((points - a) / (b - a)).real.clip(0, 1) * (b - a))))
    pair_distances = abs(points[:, None] - points) + np.diag(np.full(len(points), np.inf))
    return np.min(distances, initial=np.inf) - RADIUS, pair_distances.min() - 2 * RADIUS
