//! Pairs the parts of a writer's schema with those of the reader's, once for both.
//!
//! `apache-avro` decides which types match, promotes values and makes defaults. It sees no aliases,
//! and it picks a union's branch by shape where the specification says by name, so the pairing is
//! done here.

use std::collections::{HashMap, HashSet};

use apache_avro::Schema;
use apache_avro::schema::{Name, RecordField, RecordSchema, ResolvedSchema, SchemaKind};
use apache_avro::schema_compatibility::SchemaCompatibility;
use apache_avro::types::Value;

pub(super) struct Plan {
    root: Step,
    records: Vec<Vec<(String, Source)>>,
    pub adds: Adds,
    /// The writer's fields that the reader's schema lacks, each after its record's full name.
    pub dropped: HashSet<(String, String)>,
}

/// What the reader's schema says that matching by field name could miss without an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Adds {
    Nothing,
    /// Defaults in the outermost record, which every datum gets alike.
    OuterDefaults,
    AliasesOrInnerDefaults,
}

enum Step {
    Leaf(Box<Schema>),
    Array(Box<Step>),
    Map(Box<Step>),
    /// An index into the plan's records, since a record can contain itself.
    Record(usize),
    FromUnion(Vec<Step>),
    IntoUnion(u32, Box<Step>),
    /// An error only for a datum that gets here.
    Mismatch(String),
}

enum Source {
    Written(usize, Step),
    Absent(Option<Value>),
}

impl Plan {
    pub fn new(writer: &Schema, reader: &Schema) -> Result<Self, apache_avro::Error> {
        let mut planner = Planner {
            writer: &ResolvedSchema::new(writer)?,
            reader: &ResolvedSchema::new(reader)?,
            outermost: writer.name(),
            paired: HashMap::new(),
            records: Vec::new(),
            adds: Adds::Nothing,
            dropped: HashSet::new(),
        };
        let root = planner.step(writer, reader);
        let Planner { records, adds, dropped, .. } = planner;
        Ok(Self { root, records, adds, dropped })
    }

    /// Turns a value of the writer's schema into one of the reader's.
    pub fn apply(&self, value: Value) -> Result<Value, String> {
        self.take(&self.root, value)
    }

    fn take(&self, step: &Step, value: Value) -> Result<Value, String> {
        Ok(match (step, value) {
            (Step::Leaf(schema), value) => value.resolve(schema).map_err(|it| it.to_string())?,
            (Step::Array(step), Value::Array(items)) => {
                let items = items.into_iter().map(|item| self.take(step, item));
                Value::Array(items.collect::<Result<_, _>>()?)
            }
            (Step::Map(step), Value::Map(entries)) => {
                let entries = entries.into_iter().map(|(key, it)| Ok((key, self.take(step, it)?)));
                Value::Map(entries.collect::<Result<_, String>>()?)
            }
            (Step::Record(index), Value::Record(written)) => self.take_record(*index, written)?,
            (Step::FromUnion(steps), Value::Union(index, value)) => {
                self.take(&steps[index as usize], *value)?
            }
            (Step::IntoUnion(index, step), value) => {
                Value::Union(*index, Box::new(self.take(step, value)?))
            }
            (Step::Mismatch(cause), _) => return Err(cause.clone()),
            _ => return Err("a value does not follow its schema".into()),
        })
    }

    fn take_record(
        &self,
        index: usize,
        mut written: Vec<(String, Value)>,
    ) -> Result<Value, String> {
        let fields = self.records[index].iter().map(|(name, source)| {
            let value = match source {
                Source::Written(position, step) => {
                    self.take(step, std::mem::replace(&mut written[*position].1, Value::Null))
                }
                Source::Absent(default) => {
                    default.clone().ok_or_else(|| "it is missing, and has no default".into())
                }
            };
            Ok((name.clone(), value.map_err(|cause| format!("field `{name}`: {cause}"))?))
        });
        fields.collect::<Result<_, String>>().map(Value::Record)
    }
}

struct Planner<'s> {
    writer: &'s ResolvedSchema<'s>,
    reader: &'s ResolvedSchema<'s>,
    outermost: Option<&'s Name>,
    paired: HashMap<(&'s Name, &'s Name), usize>,
    records: Vec<Vec<(String, Source)>>,
    adds: Adds,
    dropped: HashSet<(String, String)>,
}

impl<'s> Planner<'s> {
    fn step(&mut self, written: &'s Schema, wanted: &'s Schema) -> Step {
        let (written, wanted) = (definition(written, self.writer), definition(wanted, self.reader));
        let mismatch = || {
            let [written, wanted] = [written, wanted].map(SchemaKind::from);
            Step::Mismatch(format!("the writer's {written:?} does not fit the reader's {wanted:?}"))
        };
        match (written, wanted) {
            (Schema::Union(union), _) => {
                Step::FromUnion(union.variants().iter().map(|it| self.step(it, wanted)).collect())
            }
            (_, Schema::Union(union)) => match self.branch(written, union.variants()) {
                Some((index, branch)) => {
                    Step::IntoUnion(index, Box::new(self.step(written, branch)))
                }
                None => mismatch(),
            },
            (Schema::Record(from), Schema::Record(to)) => Step::Record(self.record(from, to)),
            (Schema::Array(from), Schema::Array(to)) => {
                Step::Array(Box::new(self.step(&from.items, &to.items)))
            }
            (Schema::Map(from), Schema::Map(to)) => {
                Step::Map(Box::new(self.step(&from.types, &to.types)))
            }
            _ if fits(written, wanted) => Step::Leaf(Box::new(wanted.clone())),
            _ => mismatch(),
        }
    }

    fn branch(&self, written: &Schema, branches: &'s [Schema]) -> Option<(u32, &'s Schema)> {
        let branches = (0..).zip(branches.iter().map(|it| definition(it, self.reader)));
        let fitting: Vec<_> = branches.filter(|(_, it)| fits(written, it)).collect();
        let first = |test: &dyn Fn(&Schema) -> bool| fitting.iter().find(|it| test(it.1)).copied();
        let Some(name) = written.name() else {
            return first(&|it| SchemaKind::from(it) == SchemaKind::from(written))
                .or(fitting.first().copied());
        };
        first(&|it| it.name() == Some(name))
            .or_else(|| first(&|it| it.name().is_some_and(|it| it.name() == name.name())))
            .or_else(|| {
                first(&|it| it.aliases().into_iter().flatten().any(|it| it.name() == name.name()))
            })
            .or_else(|| first(&|_| fitting.len() == 1))
    }

    fn record(&mut self, written: &'s RecordSchema, wanted: &'s RecordSchema) -> usize {
        let next = self.records.len();
        let index = *self.paired.entry((&written.name, &wanted.name)).or_insert(next);
        if index != next {
            return index;
        }
        self.records.push(Vec::new());
        let is_outermost = self.outermost == Some(&written.name) && index == 0;
        let mut unused: HashMap<_, _> = written.fields.iter().map(|it| &it.name).zip(0..).collect();
        // A field's own name comes before another's alias.
        let namesakes: Vec<_> = wanted.fields.iter().map(|it| unused.remove(&it.name)).collect();
        for (field, namesake) in wanted.fields.iter().zip(namesakes) {
            let position =
                namesake.or_else(|| field.aliases.iter().find_map(|it| unused.remove(it)));
            let has_default = field.default.as_ref().is_some_and(|it| !it.is_null());
            self.adds = self.adds.max(match (namesake, position) {
                (None, Some(_)) => Adds::AliasesOrInnerDefaults,
                (None, None) if has_default && is_outermost => Adds::OuterDefaults,
                (None, None) if has_default => Adds::AliasesOrInnerDefaults,
                _ => Adds::Nothing,
            });
            let source = match position {
                Some(at) => {
                    Source::Written(at, self.step(&written.fields[at].schema, &field.schema))
                }
                None => Source::Absent(self.default(field)),
            };
            self.records[index].push((field.name.clone(), source));
        }
        self.dropped.extend(unused.into_keys().map(|it| (written.name.fullname(None), it.clone())));
        index
    }

    /// With no default, a field that can be null is null.
    fn default(&self, field: &RecordField) -> Option<Value> {
        let first_branch = match &field.schema {
            Schema::Union(union) => union.variants().first()?,
            only => only,
        };
        let value = match (field.default.clone().unwrap_or_default(), first_branch) {
            // Each character stands for one byte, where `apache-avro` would take its UTF-8.
            (serde_json::Value::String(text), Schema::Bytes) => {
                Value::Bytes(text.chars().map(|it| it.try_into().ok()).collect::<Option<_>>()?)
            }
            (json, _) => Value::try_from(json).ok()?,
        };
        value.resolve_with_names(&field.schema, self.reader.get_names()).ok()
    }
}

fn definition<'s>(part: &'s Schema, whole: &'s ResolvedSchema<'s>) -> &'s Schema {
    match part {
        Schema::Ref { name } => whole.get_names().get(name).copied().unwrap_or(part),
        _ => part,
    }
}

/// The specification's match, except that a named type may have any name.
fn fits(written: &Schema, wanted: &Schema) -> bool {
    let is_same_kind = SchemaKind::from(written) == SchemaKind::from(wanted);
    match (written, wanted) {
        (Schema::Record(_) | Schema::Enum(_) | Schema::Array(_) | Schema::Map(_), _) => {
            is_same_kind
        }
        (Schema::Fixed(from), Schema::Fixed(to)) => from.size == to.size,
        // A decimal's bytes are not its text.
        (Schema::Decimal(_) | Schema::BigDecimal, _) if !is_same_kind => false,
        _ => SchemaCompatibility::can_read(written, wanted).is_ok(),
    }
}
