//! The two protobuf messages: `GeoHashRoutedMsg` from Kafka and `GeoRoutedMsg` for ETX.

use bytes::Bytes;
use prost::Message;

use crate::cell::{Cell, Position};
use crate::deposit::{Deposit, MAX_AGE_MILLIS, Reach, Refusal, check_record_size, check_size};
use crate::frame;

#[derive(Clone, PartialEq, Message)]
pub struct GeoRoutedMsg {
    #[prost(bytes = "bytes", tag = "1")]
    pub msg_bytes: Bytes,
    #[prost(message, optional, tag = "2")]
    pub time: Option<Timestamp>,
    #[prost(message, optional, tag = "3")]
    pub position: Option<Degrees>,
}

#[derive(Clone, PartialEq, Message)]
pub struct GeoHashRoutedMsg {
    #[prost(bytes = "bytes", tag = "1")]
    pub msg_bytes: Bytes,
    #[prost(message, optional, tag = "2")]
    pub time: Option<Timestamp>,
    #[prost(string, tag = "3")]
    pub geohash: String,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Timestamp {
    #[prost(int64, tag = "1")]
    pub seconds: i64,
    #[prost(int32, tag = "2")]
    pub nanos: i32,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Degrees {
    #[prost(double, tag = "1")]
    pub latitude: f64,
    #[prost(double, tag = "2")]
    pub longitude: f64,
}

/// The `j2735_gr` payload of a deposit made at `now`, in epoch milliseconds.
pub(crate) fn wrap(msg_bytes: Bytes, position: Option<Position>, now: i64) -> Bytes {
    let time = Timestamp { seconds: now / 1000, nanos: (now % 1000) as i32 * 1_000_000 };
    let position = position.map(|at| Degrees { latitude: at.lat(), longitude: at.lon() });
    GeoRoutedMsg { msg_bytes, time: Some(time), position }.encode_to_vec().into()
}

/// Reads a `GeoHashRoutedMsg` that reached Kafka at `written_at`.
#[doc(hidden)]
pub fn unwrap(value: &[u8], written_at: i64, now: i64) -> Result<Deposit, Refusal> {
    check_record_size(value)?;
    let message = GeoHashRoutedMsg::decode(value).map_err(Refusal::invalid)?;
    let cell: Cell = message.geohash.parse().map_err(Refusal::invalid)?;
    let kind = frame::detect(&message.msg_bytes).map_err(Refusal::Invalid)?;
    // The stale threshold runs from now. Only a backlog, as after a restart, is judged by its age.
    if !kind.is_long_lived() && written_at > 0 && now - written_at > MAX_AGE_MILLIS {
        return Err(Refusal::Stale);
    }
    Ok(Deposit {
        kind,
        payload: check_size(message.msg_bytes)?,
        reach: Reach::Cells(vec![cell]),
        position: Some(cell.centre()),
        received_at: now,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_envelope_has_the_known_encoding() {
        let encode = |at| hex::encode(wrap(vec![1, 2].into(), at, 1_704_110_400_000));
        assert_eq!(encode(None), "0a020102120608c0d2caac06");
        let position = "1a12090000000000004440110000000000c052c0";
        assert_eq!(encode(Position::new(40.0, -75.0)), encode(None) + position);
    }

    #[test]
    fn an_empty_geohash_is_refused_and_only_short_lived_backlog_is_stale() {
        let read = |id: u8, geohash: &str, age: i64| {
            let msg_bytes = vec![0, id, 1, 0].into();
            let message = GeoHashRoutedMsg { msg_bytes, time: None, geohash: geohash.into() };
            unwrap(&message.encode_to_vec(), 1, 1 + age).map(|deposit| deposit.kind.name)
        };
        assert!(matches!(read(20, "", 0), Err(Refusal::Invalid(_))));
        assert_eq!(read(20, "9x", 60_000), Ok("BSM"));
        assert_eq!(read(20, "9x", 60_001), Err(Refusal::Stale));
        assert_eq!(read(31, "9x", 60_001), Ok("TIM"));
    }
}
