//! The programs in `kstreams/examples`. Each test file includes its example as a module, so that
//! none needs a binary of its own.

mod async_enrichment;
mod foreign_key_join;
mod order_validation;
mod queryable_store;
mod rest_service;
mod sessions;
mod top_n;
mod tutorial;
mod windowed_join;
mod word_count;
