//! A message of a repartition topic, which holds many records.

use kstreams_core::runtime::{Pack, RecordView, unpack};
use kstreams_core::{RawRecord, Result};

use super::assert_brief;

/// Each record with the debug form of its source, and all of them packed again.
fn read(message: &RawRecord) -> Result<(Vec<(RawRecord, String)>, Pack)> {
    let (mut records, mut pack) = (Vec::new(), Pack::default());
    unpack(&message.view(), |record| {
        records.push((record.to_raw(), format!("{:?}", record.source)));
        pack.add(record);
        Ok(())
    })?;
    Ok((records, pack))
}

fn message_of(mut pack: Pack) -> Option<RawRecord> {
    let mut message = None;
    let keep = |sent: RecordView<'_>| {
        message = Some(sent.to_raw());
        Ok(())
    };
    pack.send(("", 0), None, keep).ok().and(message)
}

fn example() -> RawRecord {
    let (mut record, mut pack) = (RawRecord::new("in", "key", "value", 7), Pack::default());
    record.headers.add("trace", "a1");
    let origin = record.view().origin();
    pack.add(&record.view());
    pack.add(&RecordView { source: Some(&origin), key: None, ..record.view() });
    message_of(pack).unwrap()
}

pub fn run(input: &[u8]) {
    match read(&RawRecord { value: Some(input.to_vec()), ..example() }) {
        Ok((records, pack)) => {
            let again = message_of(pack).map(|message| read(&message).unwrap().0);
            assert_eq!(again.unwrap_or_default(), records);
        }
        Err(error) => assert_brief(error),
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    Vec::from_iter(example().value)
}
