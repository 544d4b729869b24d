//! Checks a direct codec against its schema: on data made from the schema, it must read and write
//! what serde does, which goes by the field names.

use std::hash::BuildHasher;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_avro_fast::schema::{RegularType, SchemaKey, SchemaMut};

use super::schema::{MAX_DEPTH, Schema};
use super::{Datum, Direct};

/// Two swapped booleans go unnoticed once in 2 to the power of this.
const SAMPLES: usize = 32;
/// A schema can contain itself. Deeper than this, collections are empty and unions null.
const USUAL_DEPTH: usize = 6;

pub(super) fn agrees<T: Serialize + DeserializeOwned>(direct: &Direct<T>, schema: &Schema) -> bool {
    let by_serde = |item: &T| {
        let mut written = Vec::new();
        schema.write(item, &mut written).ok().map(|()| written)
    };
    let (mut sampler, mut has_proof) = (Sampler { nodes: &schema.nodes, draws: 0 }, false);
    for _ in 0..SAMPLES {
        let mut sample = Vec::new();
        let Some(()) = sampler.write(SchemaKey::root(), 0, &mut sample) else { continue };
        // The type may be narrower than its schema.
        let Ok(item) = schema.read::<T>(&sample) else { continue };
        let (expected, mut written) = (by_serde(&item), Vec::new());
        (direct.write)(&item, &mut written);
        let read = (direct.read)(&mut &sample[..]).and_then(|item| by_serde(&item));
        if expected != Some(written) || expected != read {
            return false;
        }
        has_proof = true;
    }
    has_proof
}

struct Sampler<'a> {
    nodes: &'a SchemaMut,
    draws: u64,
}

impl Sampler<'_> {
    fn write(&mut self, node: SchemaKey, depth: usize, out: &mut Vec<u8>) -> Option<()> {
        let (number, deeper) = (self.draw(), Some(depth + 1).filter(|it| *it < MAX_DEPTH)?);
        let choose = |count: usize, out: &mut Vec<u8>| {
            let index = number.checked_rem(count)?;
            (index as i64).write(out);
            Some(index)
        };
        match self.nodes[node].type_.clone() {
            RegularType::Null => {}
            RegularType::Boolean => _ = choose(2, out)?,
            RegularType::Int | RegularType::Long => _ = choose(128, out)?,
            RegularType::Float => out.extend((number as f32).to_le_bytes()),
            RegularType::Double => (number as f64).write(out),
            RegularType::Bytes | RegularType::String => number.to_string().write(out),
            RegularType::Fixed(fixed) => out.resize(out.len() + fixed.size, number as u8),
            RegularType::Enum(it) => _ = choose(it.symbols.len(), out)?,
            RegularType::Union(union) => {
                let is_null = |it: &SchemaKey| matches!(self.nodes[*it].type_, RegularType::Null);
                match union.variants.iter().position(is_null).filter(|_| depth > USUAL_DEPTH) {
                    Some(null) => (null as i64).write(out),
                    None => {
                        self.write(union.variants[choose(union.variants.len(), out)?], deeper, out)?
                    }
                }
            }
            RegularType::Record(record) => {
                record.fields.iter().try_for_each(|field| self.write(field.type_, deeper, out))?
            }
            RegularType::Array(_) | RegularType::Map(_) if depth > USUAL_DEPTH => out.push(0),
            RegularType::Array(array) => {
                1.write(out);
                self.write(array.items, deeper, out)?;
                out.push(0);
            }
            RegularType::Map(map) => {
                1.write(out);
                number.to_string().write(out);
                self.write(map.values, deeper, out)?;
                out.push(0);
            }
        }
        Some(())
    }

    fn draw(&mut self) -> usize {
        self.draws += 1;
        foldhash::quality::FixedState::default().hash_one(self.draws) as usize % 1_000_000
    }
}
