fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libhsa-runtime64.so.1");
    // The simulator's threads and its exit hook may outlive a client's dlclose.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
