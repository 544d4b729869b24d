use serde_json::json;

use super::*;
use crate::Datum;

fn read(schema: Value, datum: &[u8]) -> Result<Value, String> {
    Schema::new(&schema.to_string(), &[])?.read(datum)
}

fn array(items: Value) -> Value {
    json!({"type": "array", "items": items})
}

fn record(name: &str, fields: &[(&str, Value)]) -> Value {
    let fields: Vec<_> =
        fields.iter().map(|(name, kind)| json!({"name": name, "type": kind})).collect();
    json!({"type": "record", "name": name, "fields": fields})
}

fn list(count: i64, item: &[u8]) -> Vec<u8> {
    let mut datum = Vec::new();
    count.write(&mut datum);
    [datum, item.repeat(count as usize), vec![0]].concat()
}

#[test]
fn a_few_bytes_cannot_stand_for_millions_of_values() {
    let long_name = record("R", &[(&"n".repeat(10_000), json!("null"))]);
    for (schema, datum) in [
        (array(array(json!("null"))), list(5, &list(1_000_000, b""))),
        (array(long_name), list(1000, b"")),
    ] {
        assert!(read(schema, &datum).is_err_and(|cause| cause.contains("too many values")));
    }
}

#[test]
fn long_lists_of_sparse_records_and_short_lists_of_nulls_are_read() {
    let name = "estimatedArrivalTimeAtTheNextStopInMilliseconds";
    let sparse = array(record("R", &[(name, json!(["null", "long"]))]));
    let length = |value: Value| value.as_array().unwrap().len();
    assert_eq!(read(sparse, &list(50_000, &[0])).map(length), Ok(50_000));
    assert_eq!(read(array(json!("null")), &list(1000, b"")).map(length), Ok(1000));
}

#[test]
fn a_schema_that_doubles_at_each_level_is_refused() {
    let doubling = |levels: usize| {
        let level = |n: usize| {
            let inner = json!(if n == 0 { "null".into() } else { format!("x.R{}", n - 1) });
            ("f", record(&format!("x.R{n}"), &[("a", inner.clone()), ("b", inner)]))
        };
        let fields: Vec<_> = (0..levels).map(level).collect();
        read(record("All", &fields), b"")
    };
    assert!(doubling(5).is_ok());
    assert!(doubling(100).is_err_and(|cause| cause.contains("over 100000 parts")));
}

/// Records `R0` to `R<count>`, each defined after the one whose `fields` use it.
fn forward(count: usize, fields: fn(Value) -> Vec<(&'static str, Value)>) -> Result<(), String> {
    let next = |n| json!(if n == count { "int".into() } else { format!("R{}", n + 1) });
    let all: Vec<_> = (0..=count).map(|n| record(&format!("R{n}"), &fields(next(n)))).collect();
    Schema::new(&json!(all).to_string(), &[]).map(drop)
}

#[test]
fn names_that_are_used_before_their_definition_keep_the_limits() {
    let doubling = |count| forward(count, |next| vec![("a", next.clone()), ("b", next)]);
    assert_eq!(doubling(5), Ok(()));
    assert!(doubling(100).is_err_and(|cause| cause.contains("over 100000 parts")));
    let chain = |count| forward(count, |next| vec![("a", next)]);
    let optional_chain = |count| forward(count, |next| vec![("a", json!(["null", next]))]);
    assert_eq!([chain(20), optional_chain(20)], [Ok(()), Ok(())]);
    assert!(chain(3000).is_err_and(|cause| cause.starts_with("written out, it has over")));
    assert!(optional_chain(3000).is_err_and(|cause| cause.contains("over 128 levels")));
}

#[test]
fn a_schema_cannot_multiply_through_the_records_around_it() {
    let level = |inner: Value, n: usize| {
        let outer = json!(if n == 0 { "int".into() } else { format!("R{}", n - 1) });
        let mut fields = vec![("next", json!(["null", inner]))];
        fields.extend(["a", "b", "c", "d"].map(|name| (name, outer.clone())));
        record(&format!("R{n}"), &fields)
    };
    let nested =
        |levels| Schema::new(&(0..levels).rev().fold(json!("int"), level).to_string(), &[]);
    assert!(nested(4).is_ok());
    assert!(nested(25).is_err_and(|cause| cause.contains("over 100000 parts")));
}

#[test]
fn a_schema_cannot_double_through_its_references() {
    let level = |n: usize| {
        let inner = json!(if n == 0 { "null".into() } else { format!("R{}", n - 1) });
        record(&format!("R{n}"), &[("a", inner.clone()), ("b", inner)]).to_string()
    };
    let doubling = |n| Schema::new(&level(n), &(0..n).map(level).collect::<Vec<_>>());
    assert!(doubling(5).is_ok());
    assert!(doubling(90).is_err_and(|cause| cause.contains("over 100000 parts")));
}

#[test]
fn references_cannot_nest_a_schema_to_any_depth() {
    let link = |n: usize| {
        let inner = json!(if n == 0 { "int".into() } else { format!("R{}x39", n - 1) });
        (0..40).fold(inner, |it, x| record(&format!("R{n}x{x}"), &[("a", it)])).to_string()
    };
    let chain = |n| Schema::new(&link(n), &(0..n).map(link).collect::<Vec<_>>());
    assert!(chain(2).is_ok());
    assert!(chain(4).is_err_and(|cause| cause.contains("over 128 levels")));
    assert!(chain(100).is_err_and(|cause| cause.starts_with("written out, it has over")));
}

#[test]
fn a_recursive_schema_is_read_but_not_to_any_depth() {
    let chain = record("Link", &[("next", json!(["null", "Link"]))]);
    assert_eq!(read(chain.clone(), &[2, 0]), Ok(json!({"next": {"next": null}})));
    assert!(read(chain, &[2; 100_000]).is_err_and(|cause| cause.contains("limit")));
}
