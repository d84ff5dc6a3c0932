"""Export a champion in BoolNet's format, analyse its attractors, and start a study from the BoolNet file."""

import brinkbot

study = {"nodes": 60, "epochs": 100, "replicates": 2}
first_results = brinkbot.run(study, out="runs/small-networks")
first_results.controller(first_results.champions["fresh_score"].idxmax()).to_bnet("runs/champion.bnet")

network = brinkbot.BooleanNetwork.from_bnet("runs/champion.bnet")  # A published model loads the same way.
print(network.attractors(samples=200)[["period", "share"]])

results = brinkbot.run(study | {"start": "runs/champion.bnet", "arena": "pillars"}, out="runs/from-bnet")
print(results.summary[["best_score", "fresh_score", "derrida"]])
