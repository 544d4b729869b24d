//! The programs in `kstreams/examples`. Each test file includes its example as a module, so that
//! none needs a binary of its own.

mod foreign_key_join;
mod queryable_store;
mod rest_service;
mod sessions;
mod top_n;
mod windowed_join;
mod word_count;
