//! What every driver has in common: its trait and descriptor, batches, and isolating a bad row.
