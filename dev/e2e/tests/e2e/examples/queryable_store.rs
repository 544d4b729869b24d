#[path = "../../../../../kstreams/examples/queryable_store.rs"]
mod example;

#[test]
fn the_queries_are_answered() {
    example::main().unwrap();
}
