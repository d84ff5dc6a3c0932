"""The stored sample of the tables that format 3 added to evolution."""

import brinkbot

from support.helpers import STORED


def test_evolution_sample_opens_whole():
    results = brinkbot.load(STORED / "format-3/evolution")
    cell = results.cell(0)
    assert cell.key == results.get_stored_cell(0).key
    assert (len(cell.components.task.arena.start_areas), cell.components.task.arena.object_count) == (2, 1)
    assert results.champions["transfer_score"].notna().all()
    assert results.table("conditions")["wheel_noise"].tolist() == [0, 0.1]
    assert len(results.diversity) == 5
    assert results.get_ancestor(0, 4).to_automode() == results.controller(0).to_automode()
    controllers = [results.get_ancestor(0, 0), results.get_pareto_controller(0), *results.get_population(0, 2)]
    assert all(isinstance(controller, brinkbot.StateMachine) for controller in controllers)
    assert results.get_population(0, 0)
