//! Serdes.
/// A type with an Avro schema.
pub trait AvroRecord { /// The schema.
const SCHEMA: &str; }
