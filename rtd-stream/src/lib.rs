//! Adds speed and an H3 cell to vehicle positions.
