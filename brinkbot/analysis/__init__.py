"""Evaluation, replay and ablation of controllers outside a study."""
