//! Reads data whose writer's schema is not the reader's.
//!
//! `apache-avro` decodes the datum and encodes it again in the reader's schema. That builds a tree,
//! so it is left out where matching fields by name gives the same item. Matching by name also takes
//! what the specification refuses, such as a field with only a serde default, and data
//! deeper than the 32 levels that `apache-avro` has the stack for.

mod plan;
#[cfg(test)]
mod tests;

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::writer::datum::GenericDatumWriter;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_avro_fast::schema::{LogicalType, RecordField, RegularType, SchemaKey, SchemaMut};

use crate::schema::Schema;
use plan::{Adds, Plan};

pub(super) struct Resolution {
    writer: apache_avro::Schema,
    reader: apache_avro::Schema,
    plan: Plan,
    /// The writer's schema with no logical types, which can weigh a decimal of any size.
    plain: Schema,
    /// The writer's schema with each dropped field said twice. See [`Self::type_takes_dropped`].
    echoing: Option<Schema>,
}

impl Resolution {
    /// Fails for a schema that `apache-avro` refuses, such as one with a hyphen in a name.
    pub fn new(written: &Schema, reader: &str) -> Result<Self, String> {
        // Other logical types take no part in resolution, and `apache-avro` would hold them to it.
        let is_decimal =
            |it: &LogicalType| matches!(it, LogicalType::Decimal(_) | LogicalType::BigDecimal);
        let writer = written.edited(|nodes| keep_logical_types(nodes, is_decimal))?;
        let parse = |text| apache_avro::Schema::parse_str(text).map_err(|it| it.to_string());
        let (writer, reader) = (parse(writer.json())?, parse(reader)?);
        let plan = Plan::new(&writer, &reader).map_err(|cause| cause.to_string())?;
        let plain = written.edited(|nodes| keep_logical_types(nodes, |_| false))?;
        let echoing = (!plan.dropped.is_empty()).then(|| written.edited(|it| echo(it, &plan)));
        Ok(Self { writer, reader, plan, plain, echoing: echoing.transpose()? })
    }

    /// `by_name` is what matching fields by name made of `datum`, and `own` the reader's schema.
    pub fn read<T: Serialize + DeserializeOwned>(
        &mut self,
        datum: &[u8],
        by_name: Result<T, String>,
        own: &Schema,
    ) -> Result<T, String> {
        let is_enough = by_name.is_ok() && self.plan.adds == Adds::Nothing;
        if is_enough || self.type_takes_dropped(datum, &by_name) {
            return by_name;
        }
        let resolved = match self.resolve(datum) {
            Ok(resolved) => resolved,
            Err(cause) => return by_name.map_err(|_| cause),
        };
        let writes_as_resolved = |item: &T| {
            let mut written = Vec::new();
            own.write(item, &mut written).is_ok() && written == resolved
        };
        // The type's serde defaults are the schema's, so later data need no tree.
        if self.plan.adds == Adds::OuterDefaults && by_name.as_ref().is_ok_and(writes_as_resolved) {
            self.plan.adds = Adds::Nothing;
        }
        own.read(&resolved).or_else(|cause| by_name.map_err(|_| cause))
    }

    /// Whether `T` reads a field that its schema lacks, as with `#[serde(alias)]`, so that resolving
    /// would put a default in that value's place. Serde refuses a field twice only if it reads it.
    fn type_takes_dropped<T: DeserializeOwned>(
        &self,
        datum: &[u8],
        by_name: &Result<T, String>,
    ) -> bool {
        let differs =
            |echoing: &Schema| echoing.read::<T>(datum).as_ref().err() != by_name.as_ref().err();
        self.echoing.as_ref().is_some_and(differs)
    }

    fn resolve(&self, datum: &[u8]) -> Result<Vec<u8>, String> {
        // `apache-avro` allocates whatever length a datum claims.
        self.plain.weigh(datum)?;
        let written = (GenericDatumReader::builder(&self.writer).build())
            .and_then(|reader| reader.read_value(&mut &*datum))
            .map_err(|cause| cause.to_string())?;
        let resolved = self.plan.apply(written)?;
        (GenericDatumWriter::builder(&self.reader).validate(false).build())
            .and_then(|writer| writer.write_value_to_vec(resolved))
            .map_err(|cause| cause.to_string())
    }
}

fn keep_logical_types(schema: &mut SchemaMut, keeps: impl Fn(&LogicalType) -> bool) {
    for node in schema.nodes_mut() {
        node.logical_type.take_if(|it| !keeps(it));
    }
}

/// Follows each dropped field with a null of the same name, which takes no bytes.
fn echo(schema: &mut SchemaMut, plan: &Plan) {
    let nodes = schema.nodes_mut();
    let null = SchemaKey::from_idx(nodes.len());
    nodes.push(RegularType::Null.into());
    for node in nodes {
        let RegularType::Record(record) = &mut node.type_ else { continue };
        for field in std::mem::take(&mut record.fields) {
            let path = (record.name.fully_qualified_name().to_owned(), field.name.clone());
            record.fields.push(field);
            if plan.dropped.contains(&path) {
                record.fields.push(RecordField::new(path.1, null));
            }
        }
    }
}
