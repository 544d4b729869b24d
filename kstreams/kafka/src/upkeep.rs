//! The supervisor's rare requests, each on a client of its own.

use rdkafka::Offset;

use super::cluster::{Cluster, admin_options, positions_list, read_offsets, request_offsets};
use super::native::Consumer;
use super::{Connection, failure};
use kstreams_core::Result;
use kstreams_core::runtime::{Offsets, Partition};

/// Deletes the records before these offsets. The client reports a refusal only with its partition.
pub(super) fn purge(cluster: &Cluster, offsets: &Offsets) -> Result<()> {
    let (admin, offsets) = (cluster.admin()?, positions_list(offsets)?);
    let reply = futures_executor::block_on(admin.delete_records(&offsets, &admin_options()));
    let reply = reply.map_err(failure::to("purge the repartition topics"))?;
    reply.elements().iter().try_for_each(|it| {
        let Some(code) = it.error().err().and_then(|error| error.rdkafka_error_code()) else {
            return Ok(());
        };
        Err(failure::from_code(format_args!("purge {}-{}", it.topic(), it.partition()), code, code))
    })
}

/// Where the first open transaction of each partition begins, or else where the partition ends.
pub(super) fn stable_ends(connection: &Connection, partitions: &[Partition]) -> Result<Offsets> {
    let mut config = connection.client_config();
    config.remove("group.id").set("isolation.level", "read_committed");
    read_offsets(&request_offsets(&Consumer::new(&config)?, partitions, Offset::End)?, Offset::End)
}
