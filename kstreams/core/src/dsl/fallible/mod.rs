//! The operators whose functions can fail.

mod grouped;
mod stateless;
mod table;
