//! Batches on disk in a form that is quick to write and read, for runs and for the journal.
//!
//! A frame is a format byte, the length and CRC-32 of its body, and the body: the table's name, the
//! fields and the columns, in postcard and compressed. So a later release can read what it finds.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rtd_model::Table;

use crate::rows::{Batch, Field};

const FORMAT: u8 = 1;
const QUICK_COMPRESSION: i32 = -1;

/// What a crash leaves at the end of a journal.
#[derive(Debug)]
pub(crate) struct Torn;

impl std::fmt::Display for Torn {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("it is cut short or damaged")
    }
}

impl std::error::Error for Torn {}

pub(crate) fn write(out: &mut impl Write, table: Table, rows: &Batch) -> Result<()> {
    let plain = postcard::to_stdvec(&(table.name, &*rows.fields, &rows.columns))?;
    let body = zstd::bulk::compress(&plain, QUICK_COMPRESSION)?;
    let (length, sum) = (u32::try_from(body.len())?, crc32fast::hash(&body));
    Ok(out.write_all(&[&[FORMAT], &length.to_be_bytes()[..], &sum.to_be_bytes(), &body].concat())?)
}

/// Each frame's table and rows.
pub(crate) fn read(path: &Path) -> Result<impl Iterator<Item = Result<(String, Batch)>> + use<>> {
    let place = format!("cannot read {}", path.display());
    let mut file = File::open(path).context(place.clone())?;
    Ok(std::iter::from_fn(move || next(&mut file).with_context(|| place.clone()).transpose()))
}

fn next(file: &mut File) -> Result<Option<(String, Batch)>> {
    let format = match take(file, 1) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(None),
        bytes => bytes?[0],
    };
    ensure!(format <= FORMAT || file.stream_position()? > 1, "a later release wrote it");
    ensure!(format == FORMAT, Torn);
    let mut body = || {
        let mut number =
            || take(file, 4).map(|it| u32::from_be_bytes([it[0], it[1], it[2], it[3]]));
        let (length, sum) = (number()?, number()?);
        take(file, length).map(|body| (body, sum))
    };
    let (body, sum) = match body() {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Err(Torn.into()),
        read => read?,
    };
    ensure!(!body.is_empty() && crc32fast::hash(&body) == sum, Torn);
    let plain = zstd::decode_all(&*body)?;
    let (table, fields, columns): (_, Vec<Field>, _) = postcard::from_bytes(&plain)?;
    Ok(Some((table, Batch { fields: fields.into(), columns })))
}

fn take(file: &mut File, length: u32) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length.min(1 << 20) as usize);
    let read = file.take(length.into()).read_to_end(&mut bytes)?;
    if read == length as usize { Ok(bytes) } else { Err(ErrorKind::UnexpectedEof.into()) }
}
