"""A naive implementation of AutoMoDe-Chocolate's tick on complex vectors, with its own parser and random numbers."""

import cmath
import math

import numpy as np

_DIAGONALS = np.exp(1j * np.radians([45, 135, 225, 315]))
FLOOR_READINGS = 0.0, 0.4, 1.0  # Black, grey and white


def create_observation(proximity=0j, light=0j, floor=1, neighbor_count=0, neighbors=0j):
    """Return the RM1.2 inputs for the given vectors, the index of the `floor` colour, and `neighbor_count`."""
    proximity, light, neighbors = (
        np.maximum((vector / _DIAGONALS).real, 0) for vector in (proximity, light, neighbors)
    )
    return np.r_[proximity, light, FLOOR_READINGS[floor], math.tanh(neighbor_count / 2), neighbors, 1].astype("f4")


class ReferenceMachine:
    def __init__(self, text, rng):
        tokens = text.split()
        self.flags = {flag[2:]: float(value) for flag, value in zip(tokens[::2], tokens[1::2], strict=True)}
        self.rng = rng
        self.enter_state(0)

    def enter_state(self, state):
        self.state, self.is_first_tick, self.spin_ticks = state, True, 0

    def step(self, proximity=0j, light=0j, floor=1, neighbor_count=0, neighbors=0j):
        """Return the wheel commands, as fractions of the maximum speed, and update `state`."""
        commands = self.run_behavior(proximity, light, neighbors)
        if self.is_first_tick:
            self.is_first_tick = False
            return commands
        for index in self.rng.permutation(int(self.flags.get(f"n{self.state}", 0))):
            suffix = f"{self.state}x{index}"
            if self.rng.random() < self.compute_probability(suffix, floor, neighbor_count):
                other_states = [state for state in range(int(self.flags["nstates"])) if state != self.state]
                self.enter_state(other_states[int(self.flags[f"n{suffix}"])])
                break
        return commands

    def run_behavior(self, proximity, light, neighbors):
        match self.flags[f"s{self.state}"]:
            case 0:
                return self.explore(proximity)
            case 1:
                return 0, 0
            case 2:
                vector = light - 5 * proximity
            case 3:
                vector = -light - 5 * proximity
            case 4:
                vector = math.floor(self.flags[f"att{self.state}"]) * neighbors - 6 * proximity
            case 5:
                vector = -(math.floor(self.flags[f"rep{self.state}"]) ** 2) * neighbors - 5 * proximity
        angle = cmath.phase(vector) if abs(vector) >= 0.1 else 0
        return (math.cos(angle), 1) if 0 < angle < math.pi else (1, math.cos(angle))

    def explore(self, proximity):
        if self.spin_ticks:
            self.spin_ticks -= 1
            return self.spin_commands
        if abs(proximity) >= 0.1 and abs(cmath.phase(proximity)) <= math.pi / 2:
            self.spin_ticks = max(1, math.floor(self.rng.uniform(0, self.flags[f"rwm{self.state}"])))
            self.spin_commands = (-1, 1) if cmath.phase(proximity) < 0 else (1, -1)
        return 1, 1

    def compute_probability(self, suffix, floor, neighbor_count):
        condition, p = self.flags[f"c{suffix}"], self.flags[f"p{suffix}"]
        if condition in (3, 4):
            logistic = 1 / (1 + math.exp(self.flags[f"w{suffix}"] * (p - neighbor_count)))
            return logistic if condition == 3 else 1 - logistic
        return p if condition in (5, floor) else 0
