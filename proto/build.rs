//! Compiles the schema with protox, so that building needs no protoc.

use std::{env, error::Error, fs, path::PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=sluice");
    let mut files = Vec::new();
    for package in fs::read_dir("sluice")? {
        for file in fs::read_dir(package?.path().join("v1"))? {
            files.push(file?.path());
        }
    }
    files.sort();

    let mut compiler = protox::Compiler::new(["."])?;
    compiler.include_source_info(true).include_imports(true).open_files(files)?;
    let encoded = compiler.encode_file_descriptor_set();
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("descriptors.bin"), &encoded)?;

    let mut config = prost_build::Config::new();
    config
        // Ordered maps keep plans, and their encoding, deterministic.
        .btree_map(["."])
        .boxed(".sluice.planner.v1.Pod.lifecycle")
        .boxed(".sluice.planner.v1.Node.lifecycle")
        .compile_well_known_types()
        .extern_path(".google.protobuf", "::pbjson_types");
    #[cfg(feature = "grpc")]
    config.service_generator(
        // With default stubs, a server written against an older schema still compiles when an RPC is added.
        tonic_prost_build::configure()
            .generate_default_stubs(true)
            .codec_path("crate::codec::Codec")
            .service_generator(),
    );
    config.compile_fds(compiler.file_descriptor_set())?;

    pbjson_build::Builder::new().register_descriptors(&encoded)?.btree_map(["."]).build(&[".sluice"])?;
    Ok(())
}
