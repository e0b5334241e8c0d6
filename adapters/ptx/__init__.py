"""Adapters that run PTX cases: `cuda` and `gpgpu_sim`."""
