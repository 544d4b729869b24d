//! The common ways to choose a key's partition.

/// The order is stored, so add to the end.
#[derive(Clone, Copy)]
pub enum Partitioner {
    /// Java's, and ours.
    Murmur2,
    /// librdkafka's default.
    Crc32,
    /// Sarama's.
    Fnv1a,
}

impl Partitioner {
    /// In their stored order.
    pub const ALL: [Self; 3] = [Self::Murmur2, Self::Crc32, Self::Fnv1a];

    /// The one of `partitions` that `key` goes to.
    pub fn partition(self, key: &[u8], partitions: i32) -> i32 {
        let hash = match self {
            Self::Murmur2 => murmur2::murmur2(key, murmur2::KAFKA_SEED) & 0x7fff_ffff,
            Self::Crc32 => crc32fast::hash(key),
            Self::Fnv1a => {
                let mix =
                    |hash: u32, byte: &u8| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193);
                key.iter().fold(0x811c_9dc5, mix).cast_signed().unsigned_abs()
            }
        };
        (hash % partitions.max(1).cast_unsigned()).cast_signed()
    }
}

/// The partition that a topology or a `Writer` writes a record with this key to.
pub fn partition_of(key: &[u8], partitions: i32) -> i32 {
    Partitioner::Murmur2.partition(key, partitions)
}

#[cfg(test)]
mod tests {
    use super::Partitioner;

    #[test]
    fn keys_are_partitioned_as_in_java() {
        for (key, hash) in [("21", -973_932_308), ("foobar", -790_332_482), ("abc", 479_470_107)] {
            let partition = Partitioner::Murmur2.partition(key.as_bytes(), 1000);
            assert_eq!(partition, (hash & i32::MAX) % 1000);
        }
    }
}
