//! Links the library as the one that programs from clang expect.

fn main() {
    let versions = concat!(env!("CARGO_MANIFEST_DIR"), "/versions.map");
    // Devices and their threads outlive any one library that uses them, hence `nodelete`.
    for argument in [
        "-soname=libomptarget.so.19.1",
        "-znodelete",
        // libomp defines some of our names and forwards them to us, so our own calls must stay here.
        "-Bsymbolic-functions",
        &format!("--version-script={versions}"),
    ] {
        println!("cargo::rustc-cdylib-link-arg=-Xlinker");
        println!("cargo::rustc-cdylib-link-arg={argument}");
    }
    println!("cargo::rerun-if-changed=versions.map");
}
