"""Fault audits: would the benchmark notice if the model got worse?"""
