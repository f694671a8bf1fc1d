"""Diagnosis against published results, planted truth and other tools."""
