//! The MEC depositor.
