use base64::prelude::{BASE64_STANDARD, Engine};
use kstreams_core::RawRecord;
use proptest::prelude::*;
use prost_reflect::prost_types::{FileDescriptorProto, FileDescriptorSet};

use super::*;
use crate::registry::{Parsed, Texts};

const SHOP: &str = r#"syntax = "proto3";
    package shop;
    import "money.proto";
    import "google/protobuf/empty.proto";
    // A comment.
    message Order { int64 total_cents = 1; string note = 2 [json_name = "remark"]; }
    message Refund {
        map<string, string> tags = 2;
        message Line { int64 total_cents = 1; }
        int64 total_cents = 1;
    }"#;

macro_rules! message {
    ($name:ident, $full_name:literal) => {
        #[derive(Clone, PartialEq, Message)]
        struct $name {
            #[prost(int64, tag = "1")]
            total_cents: i64,
        }

        impl Name for $name {
            const NAME: &str = stringify!($name);
            const PACKAGE: &str = "shop";

            fn full_name() -> String {
                $full_name.into()
            }
        }
    };
}
message!(Order, "shop.Order");
message!(Refund, "shop.Refund");
message!(Line, "shop.Refund.Line");

/// Resolved, as a compiler leaves them.
fn descriptors(shop: &str) -> Vec<u8> {
    let texts = [
        ("google/protobuf/empty.proto", "package google.protobuf; message Empty {}"),
        ("money.proto", "message Money {}"),
        ("shop.proto", shop),
    ];
    let file = texts.map(|(name, text)| protox_parse::parse(name, text).unwrap()).into();
    DescriptorPool::from_file_descriptor_set(FileDescriptorSet { file }).unwrap().encode_to_vec()
}

fn serde<T: Name>(registry: &Registry) -> Protobuf<T> {
    Protobuf::new(registry, &descriptors(SHOP)).unwrap()
}

fn record(bytes: impl Into<Vec<u8>>) -> RawRecord {
    RawRecord::new("t", "k", bytes.into(), 0)
}

#[test]
fn each_message_is_written_behind_its_indexes_and_read_only_as_itself() {
    let registry = Registry::in_memory();
    let order = serde(&registry).encode_value("t", &Order { total_cents: 5 }).unwrap();
    let refund = serde(&registry).encode_value("t", &Refund { total_cents: 5 }).unwrap();
    let line = serde(&registry).encode_value("t", &Line { total_cents: 5 }).unwrap();
    assert_eq!(
        [&order[5..], &refund[5..], &line[5..]],
        [&[0, 8, 5][..], &[2, 2, 8, 5], &[4, 2, 2, 8, 5]]
    );

    assert_eq!(serde(&registry).decode_value(&record(line)), Ok(Line { total_cents: 5 }));
    let mut orders = serde::<Order>(&registry);
    assert_eq!(orders.decode_value(&record(&order[..])), Ok(Order { total_cents: 5 }));
    let spelt_out = [&order[..5], &[2, 0, 8, 5]].concat();
    assert_eq!(orders.decode_value(&record(spelt_out)), Ok(Order { total_cents: 5 }));
    let error = orders.decode_value(&record(refund)).unwrap_err();
    assert!(matches!(&error, SerdeError::Invalid(it) if it.ends_with("not Order but Refund")));
}

#[test]
fn a_header_holds_the_indexes_with_the_id() {
    let mut lines = serde(&Registry::in_memory());
    let bytes = lines.encode_value("t", &Line { total_cents: 5 }).unwrap();
    let mut headers = Headers::default();
    headers.add("__value_schema_id", &bytes[..8]);
    let read = lines.deserialize(Place::value("t"), &bytes[8..], &mut headers);
    assert_eq!(read, Ok(Line { total_cents: 5 }));
    assert!(headers.is_empty());
}

#[test]
fn imports_are_references_unless_built_in_and_comments_make_no_new_version() {
    let definition = |text: &str| {
        let serde = Protobuf::<Order>::new(&Registry::in_memory(), &descriptors(text));
        serde.unwrap().own.definition.clone()
    };
    let own = definition(SHOP);
    let subjects: Vec<_> = own.references.iter().map(|it| &it.subject).collect();
    assert_eq!(subjects, ["money.proto"]);
    assert_eq!(own.digest, definition(&SHOP.replace("A comment.", "Another\r\n")).digest);

    let file = FileDescriptorProto::decode(&BASE64_STANDARD.decode(&own.text).unwrap()[..]);
    let fields = file.unwrap().message_type.remove(0).field;
    assert_eq!([&fields[0].json_name, &fields[1].json_name], [&None, &Some("remark".into())]);
}

#[test]
fn a_schema_in_text_is_understood_whether_or_not_its_writer_counts_maps() {
    let parse = |main: &str| Outline::parse(&Texts { main: main.into(), references: Vec::new() });
    let outline = parse(SHOP).unwrap();
    assert_eq!([[1, 0], [1, 1]].map(|it| outline.check(&it, "Line")), [Ok(()), Ok(())]);
    assert!(outline.check(&[1, 2], "Line").is_err_and(|cause| cause.contains("[1, 2]")));
    for endless in ["message M {", "message M { optional group G = 1 {", "option (a) = {a {"] {
        assert!(parse(&endless.repeat(30_000)).is_err());
    }
    let groups = format!("message M {{ {}", "optional group G = 1 {".repeat(30_000));
    assert!(parse(&groups).is_err());
    assert!(parse(&" ".repeat(2 << 20)).is_err_and(|cause| cause.contains("bytes")));
}

#[test]
fn descriptors_that_lack_the_message_are_refused_at_once() {
    for descriptors in [&b""[..], b"message Order {}"] {
        let refused = Protobuf::<Order>::new(&Registry::in_memory(), descriptors);
        assert!(refused.is_err_and(|error| error.to_string().contains("shop.Order")));
    }
}

proptest! {
    #![proptest_config(crate::seeded(64))]

    #[test]
    fn no_bytes_behind_the_id_panic_or_look_like_an_outage(tail: Vec<u8>) {
        let mut orders = serde(&Registry::in_memory());
        let id = orders.encode_value("t", &Order::default()).unwrap();
        let read = orders.decode_value(&record([&id[..5], &tail].concat()));
        prop_assert!(!matches!(read, Err(SerdeError::Unavailable(_))));
    }
}
