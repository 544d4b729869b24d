//! The common ways to choose a key's partition.

use std::ptr;

use rdkafka::bindings as sys;

/// The order is stored, so add to the end.
#[derive(Clone, Copy)]
pub(crate) enum Partitioner {
    /// Java's, and ours.
    Murmur2,
    /// librdkafka's default.
    Crc32,
    /// Sarama's.
    Fnv1a,
}

impl Partitioner {
    pub const ALL: [Self; 3] = [Self::Murmur2, Self::Crc32, Self::Fnv1a];

    pub fn partition(self, key: &[u8], partitions: i32) -> i32 {
        let choose = match self {
            Self::Murmur2 => sys::rd_kafka_msg_partitioner_murmur2,
            Self::Crc32 => sys::rd_kafka_msg_partitioner_consistent,
            Self::Fnv1a => sys::rd_kafka_msg_partitioner_fnv1a,
        };
        let (topic, none) = (ptr::null(), ptr::null_mut());
        // SAFETY: these partitioners read only the key and the count.
        unsafe { choose(topic, key.as_ptr().cast(), key.len(), partitions.max(1), none, none) }
    }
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
