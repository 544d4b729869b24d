//! What happens to one record of each input. These are the parts that may wait.

pub mod api;
pub mod bus;
pub mod collector;
pub mod v2x;
