//! The programs in `kstreams/examples`. Each test file includes its example as a module, so that
//! none needs a binary of its own.

mod queryable_store;
mod windowed_join;
mod word_count;
