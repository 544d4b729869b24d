//! Decodes a client's message, within a bound on the memory that it can take.

use prost::Message;
use prost::encoding::{DecodeContext, decode_key, skip_field};

use crate::limits;
use crate::wire::Envelope;

const OPERATION_TAG: u32 = 4;

#[derive(Debug, thiserror::Error)]
pub enum BadRequest {
    #[error(transparent)]
    Undecodable(#[from] prost::DecodeError),
    #[error("the operation is too large")]
    OversizedOperation,
}

/// An operation has room for its reply's lists, where two bytes decode into hundreds. A request
/// needs none of them, so the operation is measured first.
pub fn decode(bytes: &[u8]) -> Result<Envelope, BadRequest> {
    let (mut rest, mut operation_bytes) = (bytes, 0);
    while !rest.is_empty() {
        let before = rest.len();
        let (tag, wire_type) = decode_key(&mut rest)?;
        skip_field(wire_type, tag, &mut rest, DecodeContext::default())?;
        // Protobuf merges a field that is given again.
        if tag == OPERATION_TAG {
            operation_bytes += before - rest.len();
        }
    }
    if operation_bytes > limits::OPERATION_BYTES {
        return Err(BadRequest::OversizedOperation);
    }
    Ok(Envelope::decode(bytes)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::{Delete, HistoryInfo, HistoryQuery, LogEntry, Operation, Payload};

    #[test]
    fn a_request_stuffed_with_empty_history_entries_is_refused() {
        let stuffed = |entries| {
            let log = vec![LogEntry::default(); entries];
            let history = Some(HistoryInfo { log, ..HistoryInfo::default() });
            let query = HistoryQuery { history, ..HistoryQuery::default() };
            Envelope::new("id", Operation::ChannelHistory(query)).encode_to_vec()
        };
        for bytes in [stuffed(10_000), stuffed(100).repeat(100)] {
            assert!(matches!(decode(&bytes), Err(BadRequest::OversizedOperation)));
        }
    }

    #[test]
    fn the_longest_names_and_a_large_payload_are_read() {
        let name = "n".repeat(limits::NAME_BYTES);
        let payload_id = "p".repeat(limits::PAYLOAD_ID_BYTES);
        let delete = Operation::ChannelDelete(Delete { name, payload_id, ..Delete::default() });
        let payload = Some(Payload { data: vec![0; 1 << 20].into(), ..Payload::default() });
        let request = Envelope { payload, ..Envelope::new("id", delete) };
        assert!(decode(&request.encode_to_vec()).unwrap() == request);
    }
}
