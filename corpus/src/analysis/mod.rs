//! Work that gives no outcomes: exploration, harvesting, inventories and recording.
