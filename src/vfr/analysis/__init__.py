"""Analyses for choosing a metric, threshold or policy, from metric code and from recorded runs."""
