"""Adapters for disassemblers that are libraries."""
