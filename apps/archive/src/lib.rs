//! Keeps the pipeline's tables as Parquet.
