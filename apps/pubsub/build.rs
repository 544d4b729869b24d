//! Generates the gRPC code from `proto/`, without `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let files =
        ["pubsub.proto", "publisher.proto", "sample_publisher.proto", "service_registry.proto"];
    let descriptors = protox::compile(files, ["proto"])?;
    Ok(tonic_prost_build::configure().compile_fds(descriptors)?)
}
