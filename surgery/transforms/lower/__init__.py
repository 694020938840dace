"""Exact rewrites into simpler ops and plainer spellings, for importers that know less."""
